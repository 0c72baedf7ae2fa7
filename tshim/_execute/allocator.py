"""glibc's allocator, which returns each large buffer to the system, which must then map and zero it again."""

import ctypes
import os
import sys
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# A kept buffer can leave a hole of its own size in the heap, so larger ones than these still go back.
_MOST_KEPT, _LARGEST_KEPT = 1 << 30, 1 << 28

_libc: Any = None


def _is_ours_to_tune() -> bool:
    return sys.platform == "linux" and not any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)


def as_environment() -> dict[str, str]:
    """The variables that give any other process these settings."""
    settings = {"MALLOC_TRIM_THRESHOLD_": _MOST_KEPT, "MALLOC_MMAP_THRESHOLD_": _LARGEST_KEPT, "MALLOC_ARENA_MAX": 1}
    return {name: str(value) for name, value in settings.items()} if _is_ours_to_tune() else {}


def keep_freed_memory() -> None:
    """For a process that is tshim's to tune, unless the user has tuned it."""
    global _libc
    if _is_ours_to_tune() and hasattr(found := ctypes.CDLL(None), "malloc_trim"):
        _libc = found
        _libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
        _libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        _libc.mallopt(_M_ARENA_MAX, 1)


def make_room_for_programs() -> None:
    """A compiled function has one buffer for all its intermediates, which the holes between tensors cannot hold."""
    if _libc is not None:
        _libc.malloc_trim(0)
