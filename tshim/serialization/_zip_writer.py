"""Writing the zip container as PyTorch lays it out: uncompressed records, each aligned to 64 bytes."""

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from tshim.serialization._files import write

ALIGNMENT = 64
# A size or offset from this on goes into a zip64 field, and the 32-bit one holds `_OVERFLOW`.
_LARGE = _OVERFLOW = 0xFFFFFFFF
_UTF8_NAME, _SIZES_FOLLOW = 0x800, 0x8
# From this size on, the checksum is worth a second thread.
_THREADED = 1 << 20


def _zip64_field(size: int, offset: int, stored: int) -> bytes:
    values = [size, stored] * (size >= _LARGE) + [offset] * (offset >= _LARGE)
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""


def _narrow(value: int) -> int:
    return _OVERFLOW if value >= _LARGE else value


class ZipWriter:
    """Writes in one pass, so the file need not be seekable. `checksums` is a pool to compute them in, or None."""

    def __init__(self, file: IO[bytes], folder: str, checksums: ThreadPoolExecutor | None) -> None:
        self._file, self._folder, self._checksums = file, folder, checksums
        self._position = 0
        self._directory: list[bytes] = []

    def _write(self, data: bytes | memoryview) -> None:
        write(self._file, data)
        self._position += len(data)

    def _write_with_checksum(self, data: bytes | memoryview) -> int:
        if self._checksums is None or len(data) < _THREADED:
            self._write(data)
            return 0 if self._checksums is None else zlib.crc32(data)
        try:
            checksum = self._checksums.submit(zlib.crc32, data).result
        except RuntimeError:  # a save in an `atexit` handler can start no thread
            checksum = None
        self._write(data)
        return checksum() if checksum else zlib.crc32(data)

    def add(self, name: str, data: bytes | memoryview) -> None:
        path, size, offset = f"{self._folder}/{name}".encode(), len(data), self._position
        flags = _UTF8_NAME | (_SIZES_FOLLOW if size else 0)
        wide = _zip64_field(size, offset, 0)
        padding = -(offset + 30 + len(path) + len(wide) + 4) % ALIGNMENT
        extra = wide + struct.pack("<2sH", b"FB", padding) + b"Z" * padding
        self._write(struct.pack("<4s2xH18xHH", b"PK\3\4", flags, len(path), len(extra)) + path + extra)
        checksum = self._write_with_checksum(data)
        if size:
            self._write(struct.pack("<4sIQQ" if wide else "<4sIII", b"PK\7\x08", checksum, size, size))
        wide = _zip64_field(size, offset, size)
        fields = flags, checksum, _narrow(size), _narrow(size), len(path), len(wide), _narrow(offset)
        self._directory.append(struct.pack("<4s4xH6xIIIHH10xI", b"PK\1\2", *fields) + path + wide)

    def finish(self) -> None:
        """Write the table of contents. A file that was cut off before this is seen to be incomplete."""
        directory, count, start = b"".join(self._directory), len(self._directory), self._position
        size, few = len(directory), min(count, 0xFFFF)
        self._write(
            directory
            + struct.pack("<4sQHH8xQQQQ", b"PK\6\6", 44, 0x31E, 45, count, count, size, start)
            + struct.pack("<4s4xQI", b"PK\6\7", start + size, 1)
            + struct.pack("<4s4xHHII2x", b"PK\5\6", few, few, _narrow(size), _narrow(start))
        )
