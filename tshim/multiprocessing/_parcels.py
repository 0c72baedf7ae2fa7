"""Pickling for another process, with large arrays in one segment of shared memory beside the pickle."""

from __future__ import annotations

import collections
import functools
import io
import os
import pickle
import struct
import sys
import threading
from collections.abc import Sequence
from multiprocessing import context, reduction
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from tshim._core import shared_memory
from tshim._core.shared_memory import Array, Descriptor
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor
from tshim._tensor.storages import UntypedStorage, untyped
from tshim.multiprocessing import _arrays, _inheritance, _semaphores
from tshim.multiprocessing._arrays import Call, Reduction

# Up to this many bytes, a socket is quicker than a new segment.
_INLINE = 1 << 16
# A bequest has a segment anyway, and may hold a great many small arrays.
_INLINE_IN_BEQUEST = 256
# XLA reads a buffer in place when it is aligned to this.
_ALIGNMENT = 64
# Whether the last file is the segment, and the start and length of the pickle if it is in there too.
_HEADER = struct.Struct("<?QQ")
_THREAD_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}


class Parcel:
    """A pickled object, and the open files that it refers to."""

    def __init__(self, data: bytes, files: list[Descriptor]) -> None:
        self.data, self.files = data, files


def _from_unpacker(method: str, *arguments: Any) -> Any:
    """Only a name in the pickle, which `_Unpacker` binds to itself."""
    raise pickle.UnpicklingError("this pickle can only be read as part of its parcel")


def _thread_lock(name: str) -> Any:
    return getattr(threading, name)()


class _Inherited:
    """A descriptor in the form that the standard library's queues, pipes and shared values expect."""

    def __init__(self, file: Any) -> None:
        self.file = file

    def detach(self) -> int:
        return os.dup(self.file.number)


class _Packer(cloudpickle.Pickler):
    """A message copies what it shows. A bequest is what a fork would have left: whole buffers, with their aliases."""

    dispatch_table = collections.ChainMap(
        cloudpickle.Pickler.dispatch_table,
        reduction.ForkingPickler._extra_reducers,  # type: ignore[attr-defined]
    )
    DupFd = _Inherited

    def __init__(self, known: Sequence[Any], bequest: bool) -> None:
        self.stream = io.BytesIO()
        super().__init__(self.stream, pickle.HIGHEST_PROTOCOL)
        self.known = {id(definition): index for index, definition in enumerate(known)}
        self.bequest, self.inline = bequest, _INLINE_IN_BEQUEST if bequest else _INLINE
        self.by_value: list[Any] = []
        self.modules: dict[str, None] = {}
        self.files: list[Descriptor] = []
        self.blocks: list[tuple[int, Any]] = []
        self.size = 0
        self.roots: dict[int, tuple[Array, Call]] = {}

    def reducer_override(self, obj: Any) -> Any:
        cls = type(obj)
        if cls is np.ndarray or cls is np.memmap:
            return self._array(obj, obj.flags.writeable)
        if cls is Storage:
            return self._storage(obj)
        if cls is UntypedStorage:
            return untyped, (obj._storage,)
        if cls is Descriptor:
            self.files.append(obj)
            return _from_unpacker, ("file", len(self.files) - 1)
        if issubclass(cls, Tensor) and cls.__reduce_ex__.__module__.startswith("tshim."):
            if not self.bequest:
                _arrays.require_leaf(obj)
            if obj._spec.kind is not None:
                return _arrays.reduce_by_parts(obj)
            if not self.bequest:
                obj = _arrays.trimmed(obj)
            return _arrays.reduce_tensor(obj, obj._storage)
        if cls is FunctionType or issubclass(cls, type):
            return self._definition(obj)
        if issubclass(cls, ModuleType):
            self.modules[vars(obj)["__name__"]] = None
        return self._lock(obj) if self.bequest else NotImplemented

    @functools.cached_property
    def lender(self) -> _semaphores.Lender:
        return _semaphores.Lender()

    def _lock(self, obj: Any) -> Any:
        """As after a fork, a lock between processes is shared, and each process has its own lock between threads."""
        if _semaphores.is_nameless(obj):
            return self.lender.reduce(obj)
        if isinstance(obj, threading.Condition):
            raise TypeError("a threading.Condition, Event or queue.Queue cannot be signalled from another process")
        return (_thread_lock, (_THREAD_LOCKS[type(obj)],)) if type(obj) in _THREAD_LOCKS else NotImplemented

    def _definition(self, definition: Any) -> Any:
        # Sent by value a second time, a class would have its methods replaced by copies with stale globals.
        if id(definition) in self.known:
            return _from_unpacker, ("definition", self.known[id(definition)])
        reduced = super().reducer_override(definition)
        if reduced is NotImplemented:
            self.modules[definition.__module__] = None
        else:
            self.by_value.append(definition)
        return reduced

    def _storage(self, storage: Storage) -> Reduction:
        values: Any = _arrays.host_values(storage)
        if values is not None:
            # Unless they are pinned, storages that hold the same array are not aliases: they copy it on a write.
            reduced = self._array(values, values.flags.writeable) if storage.buffer.pinned else self._copy(values, True)
            values = values if reduced is NotImplemented else Call(reduced[0], *reduced[1])
        # A large one stays where it is mapped, or a write or `.numpy()` would copy all of it in each process.
        pin = self.bequest and (storage.buffer.pinned or storage.nbytes > _INLINE)
        return _arrays.rebuild_storage, (values, _arrays.layout_of(storage.spec), pin)

    def _copy(self, array: Array, writeable: bool) -> Any:
        if array.nbytes <= self.inline:
            return NotImplemented
        dense = array if array.flags.forc else array.copy()
        return _arrays.reduce_view(dense, dense, self._block(_arrays.raw_bytes(dense)), writeable)

    def _array(self, array: Array, writeable: bool) -> Any:
        if array.dtype.hasobject or not array.nbytes:
            return NotImplemented
        aliased = self.bequest or shared_memory.segment_of(array) is not None
        root = _arrays.covering_root(array) if aliased else None
        if root is None:
            return self._copy(array, writeable)
        if id(root) not in self.roots:
            self.roots[id(root)] = root, self._memory(root)
        return _arrays.reduce_view(array, root, self.roots[id(root)][1], writeable)

    def _memory(self, root: Array) -> Call:
        segment = shared_memory.segment_of(root)
        if segment is not None:
            return Call(shared_memory.mapped, segment, True)
        # The file does not show what was written in mode "c".
        if isinstance(root, np.memmap) and root.mode != "c" and root.filename and os.path.exists(root.filename):
            return Call(_arrays.reopen, root.filename, "r" if root.mode == "r" else "r+", root.offset, root.nbytes)
        if (shared := _arrays.shared_by_multiprocessing(root)) is not None:
            return shared
        data = _arrays.raw_bytes(root)
        return self._block(data) if root.nbytes > self.inline else Call(bytearray, data.tobytes())

    def _block(self, data: Any) -> Call:
        start = self.size
        self.blocks.append((start, data))
        self.size += -(-len(data) // _ALIGNMENT) * _ALIGNMENT
        return Call(_from_unpacker, "block", start, len(data))

    def duplicate_for_child(self, number: int) -> Descriptor:
        return Descriptor(os.dup(number))

    def dump_inheritable(self, obj: Any) -> None:
        """Locks, queues and shared values only let themselves be pickled while a process is being started."""
        outer = context.get_spawning_popen()
        context.set_spawning_popen(self)  # type: ignore[arg-type]
        try:
            self.dump(obj)
        finally:
            context.set_spawning_popen(outer)

    def seal(self) -> Parcel:
        inline, start, length = self.stream.getvalue(), self.size, 0
        if len(inline) > _INLINE:
            self._block(inline)
            inline, length = b"", len(inline)
        if self.blocks:
            self.files.append(shared_memory.new_segment(self.size))
            for offset, data in self.blocks:
                shared_memory.write(self.files[-1], offset, data)
        return Parcel(_HEADER.pack(bool(self.blocks), start, length) + inline, self.files)


class _Parts:
    """What a parcel's pickle refers to. Apart from the unpickler, whose memo would keep a cycle and its memory."""

    def __init__(self, files: list[Descriptor], memory: Any, known: Sequence[Any]) -> None:
        self.files, self.memory, self.known = files, memory, known

    def __call__(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)

    def file(self, index: int) -> Descriptor:
        return self.files[index]

    def block(self, start: int, length: int) -> Any:
        # Through a memoryview, so that the block and not the whole segment is the root of the arrays on it.
        return np.frombuffer(memoryview(self.memory)[start : start + length], np.uint8)

    def definition(self, index: int) -> Any:
        return self.known[index]


class _Unpacker(pickle.Unpickler):
    def __init__(self, parcel: Parcel, known: Sequence[Any]) -> None:
        has_segment, start, length = _HEADER.unpack_from(parcel.data)
        memory = shared_memory.mapped(parcel.files[-1], shared=False) if has_segment else None
        self.parts = _Parts(parcel.files, memory, known)
        super().__init__(io.BytesIO(self.parts.block(start, length) if length else parcel.data[_HEADER.size :]))

    def find_class(self, module: str, name: str) -> Any:
        return self.parts if (module, name) == (__name__, "_from_unpacker") else super().find_class(module, name)


def pack(obj: Any, known: Sequence[Any] = ()) -> Parcel:
    """A message. `known` lists the classes and functions that both sides have from a bequest."""
    packer = _Packer(known, bequest=False)
    packer.dump(obj)
    return packer.seal()


def unpack(parcel: Parcel, known: Sequence[Any] = ()) -> Any:
    return _Unpacker(parcel, known).load()


class Bequest:
    """An object for new processes, with the definitions and module globals that a fork would have given them."""

    def __init__(self, obj: Any) -> None:
        packer = _Packer((), bequest=True)
        packer.dump_inheritable(obj)
        self.modules = _inheritance.reachable(packer.modules)
        packer.dump_inheritable(_inheritance.module_state(self.modules))
        self.known = list(packer.by_value)
        packer.dump(self.known)
        self.parcel = packer.seal()


def can_bequeath(obj: Any) -> bool:
    try:
        _Packer((), bequest=True).dump_inheritable(obj)
    except Exception:
        return False
    return True


def inherit(parcel: Parcel) -> tuple[Any, list[Any]]:
    """The object of a bequest, and this process's counterpart of its `known`."""
    unpacker = _Unpacker(parcel, ())
    obj = unpacker.load()
    _inheritance.restore_module_state(unpacker.load())
    known = unpacker.load()
    for definition in known:  # for plain pickles, which name them
        if definition.__module__ == "__main__" and definition.__qualname__.isidentifier():
            setattr(sys.modules["__main__"], definition.__qualname__, definition)
    return obj, known
