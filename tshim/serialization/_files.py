"""Reading and writing large arrays without copies, and replacing a file in one step."""

import contextlib
import ctypes
import io
import mmap
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from typing import IO, Any

from tshim._tensor.storages import Array, bytes_of

# File objects that copy what they are given then need no more memory than this, and Ctrl-C is noticed in between.
CHUNK = 1 << 24


def damaged(cause: str) -> RuntimeError:
    return RuntimeError(f"the checkpoint is truncated or damaged: {cause}")


class Source:
    """A seekable file from its present position on. It never asks for more bytes than the file has."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.start = file, file.tell()
        file.seek(0, os.SEEK_END)
        self.end = file.tell()
        file.seek(self.start)

    @property
    def size(self) -> int:
        return self.end - self.start

    def tell(self) -> int:
        return self.file.tell()

    def readline(self) -> bytes:
        return self.file.readline()

    def read(self, count: int) -> bytes:
        return self.file.read(min(count, self.size))

    def read_at(self, position: int, count: int) -> bytes:
        self.seek(position, count)
        return self.file.read(count)

    def seek(self, position: int, count: int = 0) -> None:
        """Go to a place from which `count` bytes are to be read."""
        if not self.start <= position <= self.end - count:
            raise damaged(f"it has {self.size:,} bytes, and refers to {count:,} at offset {position - self.start:,}")
        self.file.seek(position)


def _use_small_pages(array: Array) -> None:
    """NumPy asks Linux for huge pages, and in a virtual machine finding fresh ones can take longer than the read."""
    if sys.platform == "linux" and array.nbytes >= 1 << 22:
        start = array.ctypes.data + -array.ctypes.data % mmap.PAGESIZE
        length = array.ctypes.data + array.nbytes - start
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_NOHUGEPAGE)


def fill(values: Array, file: Any) -> Array:
    """Read a new array's contents from the file's present position."""
    _use_small_pages(values)
    rest = bytes_of(values).data
    while rest:
        if isinstance(file, (io.BufferedIOBase, io.FileIO)):
            count = file.readinto(rest[:CHUNK])
        else:
            count = len(piece := file.read(min(len(rest), CHUNK)))
            rest[:count] = piece
        if not count:
            raise damaged("it ends in the middle of a tensor")
        rest = rest[count:]
    return values


def write(file: IO[bytes], data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        count = file.write(rest[:CHUNK])
        # Only an unbuffered file may take less than it is given, and other objects return what they like.
        rest = rest[count or 0 if isinstance(file, io.RawIOBase) else CHUNK :]


def _unnamed_file(folder: str) -> IO[bytes] | None:
    """A file that vanishes with the process unless it is given a name. Linux has them, on most file systems."""
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    except (AttributeError, OSError):
        return None


def _copy_mode(source: os.stat_result, target: str | int) -> None:
    with contextlib.suppress(OSError):  # some file systems have no modes
        os.chmod(target, stat.S_IMODE(source.st_mode))


def _give_name(file: IO[bytes], path: str) -> None:
    try:
        # Only with a descriptor does Python ask the system to follow the link in /proc.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
    except OSError:
        file.seek(0)
        with open(path, "xb") as named:
            _copy_mode(os.fstat(file.fileno()), path)
            shutil.copyfileobj(file, named, CHUNK)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block ends without an error. Until then `path` is untouched."""
    before = os.stat(path) if os.path.exists(path) else None
    if before is not None and not stat.S_ISREG(before.st_mode):
        with open(path, "wb") as device:
            yield device
        return
    path = os.path.realpath(path)
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        raise RuntimeError(f"Parent directory {folder} does not exist.")
    if before is not None:
        os.close(os.open(path, os.O_WRONLY))  # a rename would replace a write-protected file too
    temporary = os.path.join(folder, f".tshim-{secrets.token_hex(8)}.tmp")
    unnamed = _unnamed_file(folder)
    try:
        with unnamed or open(temporary, "xb") as file:
            if before is not None:
                _copy_mode(before, file.fileno() if unnamed else temporary)
            yield file
            file.flush()
            if unnamed:
                _give_name(file, temporary)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
        raise
