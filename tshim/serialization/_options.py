"""Settings of `save` and `load` that hold for the whole process."""

import enum
import mmap


class LoadEndianness(enum.Enum):
    """The byte order to assume for a file that does not record its own."""

    NATIVE = 1
    LITTLE = 2
    BIG = 3


# Windows has neither constant.
MAP_PRIVATE, MAP_SHARED = getattr(mmap, "MAP_PRIVATE", 2), getattr(mmap, "MAP_SHARED", 1)

_compute_crc32 = True
_endianness: LoadEndianness | None = None
_mmap_flags = MAP_PRIVATE


def get_crc32_options() -> bool:
    """Whether `save` writes checksums."""
    return _compute_crc32


def set_crc32_options(compute_crc32: bool) -> None:
    """Without checksums `save` does less work and `load` is unaffected, but unzip tools call the file damaged."""
    global _compute_crc32
    _compute_crc32 = compute_crc32


def get_default_load_endianness() -> LoadEndianness | None:
    """The byte order assumed for a file that records none. None means little-endian."""
    return _endianness


def set_default_load_endianness(endianness: LoadEndianness | None) -> None:
    """Choose the byte order to assume for a file that records none."""
    global _endianness
    if endianness is not None and not isinstance(endianness, LoadEndianness):
        raise TypeError(f"the byte order must be a LoadEndianness or None, not {type(endianness).__name__}")
    _endianness = endianness


def get_default_mmap_options() -> int:
    """How `load(mmap=True)` maps a file: `mmap.MAP_PRIVATE` or `mmap.MAP_SHARED`."""
    return _mmap_flags


class set_default_mmap_options:
    """With `mmap.MAP_SHARED`, writes to mapped tensors reach the file. Call it, or use it in a `with` statement."""

    def __init__(self, flags: int) -> None:
        global _mmap_flags
        if flags not in (MAP_PRIVATE, MAP_SHARED):
            raise ValueError(f"the flags must be mmap.MAP_PRIVATE or mmap.MAP_SHARED, not {flags!r}")
        self._before, _mmap_flags = _mmap_flags, flags

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_default_mmap_options(self._before)
