"""Memory that several processes map. It has no name, so it goes with its last user, however that one ends."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


class Descriptor:
    """A file descriptor that is closed when nothing refers to it."""

    def __init__(self, number: int) -> None:
        self.number = number
        weakref.finalize(self, os.close, number).atexit = False


def new_segment(size: int) -> Descriptor:
    if hasattr(os, "memfd_create"):
        segment = Descriptor(os.memfd_create("tshim"))
    else:
        with tempfile.TemporaryFile() as file:
            segment = Descriptor(os.dup(file.fileno()))
    os.ftruncate(segment.number, max(size, 1))
    return segment


def write(segment: Descriptor, offset: int, data: Any) -> None:
    """Unlike a store through a mapping, this takes no page faults, and raises when memory runs out."""
    rest = memoryview(data)
    while rest:
        count = os.pwrite(segment.number, rest, offset)
        rest, offset = rest[count:], offset + count


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


class _Mapping:
    """Python's `mmap` holds a descriptor open, so a program could keep only about a thousand batches."""

    def __init__(self, segment: Descriptor, shared: bool) -> None:
        size, sharing = os.fstat(segment.number).st_size, mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE
        address = _libc().mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, sharing, segment.number, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), f"cannot map {size} bytes of shared memory")
        weakref.finalize(self, _libc().munmap, address, size).atexit = False
        self.segment = segment if shared else None
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}


def mapped(segment: Descriptor, shared: bool) -> Array:
    """A segment's bytes. Unless `shared`, a write copies its page, and no other process sees it."""
    return np.asarray(_Mapping(segment, shared))


def root_of(array: Array) -> Array:
    """The outermost array that this one is a view of."""
    owner: Any = array
    while (owner := getattr(owner, "base", None)) is not None:
        if isinstance(owner, np.ndarray):
            array = owner
    return array


def segment_of(data: Any) -> Descriptor | None:
    """The segment that an array writes through to, if there is one."""
    owner = root_of(data).base if isinstance(data, np.ndarray) else None
    return owner.segment if isinstance(owner, _Mapping) else None
