"""The memory under a tensor, as Python sees it."""

from __future__ import annotations

import mmap
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from tshim._core import dtypes
from tshim._core.buffer import HostBuffer, Parts, PinnedBuffer
from tshim._core.device import CPU, META, resolve
from tshim._core.device import device as Device
from tshim._core.formats import strided
from tshim._core.naming import TorchNamed
from tshim._core.packages import upward
from tshim._core.spec import spec_of
from tshim._core.state import forbid_tracing
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, access, extends_tensor, from_host, point_at, require_dense, wrap
from tshim._registry import composite
from tshim._registry.pinning import can_pin
from tshim._tensor.construction import legacy_new

__all__ = ["TypedStorage", "UntypedStorage", "is_storage"]

Array = np.ndarray[Any, Any]


def bytes_of(values: Array) -> Array:
    """A flat uint8 view of a dense array."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def swap_bytes(values: Array, dtype: dtypes.dtype) -> None:
    """Reverse the byte order in place. The two parts of a complex number stay where they are."""
    bytes_of(values).view(f"u{dtype.to_real().itemsize}").byteswap(inplace=True)


class _StorageBase(metaclass=TorchNamed):
    _storage: Storage
    dtype = dtypes.uint8
    is_sparse = False

    def _tensor(self, dtype: dtypes.dtype | None = None) -> Tensor:
        """All the elements, as a flat tensor on this memory."""
        dtype = dtype or self.dtype
        spec = spec_of(dtype, self.device, (self.nbytes() // dtype.itemsize,))
        return point_at(wrap(None, spec), self._storage, spec, 0)

    def _like(self, storage: Storage) -> Any:
        """A handle of this one's kind on other memory."""
        raise NotImplementedError

    @property
    def device(self) -> Device:
        return self._storage.spec.device

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def filename(self) -> str | None:
        """The file that writes reach, after `from_file(shared=True)`."""
        return getattr(self._storage, "filename", None)

    @property
    def _cdata(self) -> int:
        return id(self._storage)

    def _new_shared(self: Any, size: int, *, device: Any = None) -> Any:
        """Another storage of this kind in shared memory. Collate functions build a worker's batch in one."""
        itemsize = self.element_size()
        made = UntypedStorage(size * itemsize, device=device)
        return self._like(made._storage).share_memory_()

    def get_device(self) -> int | None:
        return self.device.index

    def nbytes(self) -> int:
        return self._storage.nbytes

    def element_size(self) -> int:
        return self.dtype.itemsize

    def size(self) -> int:
        return self._storage.nbytes // self.dtype.itemsize

    __len__ = size

    def data_ptr(self) -> int:
        """The address of the memory. On the CPU it is real, and stays valid; elsewhere it only tells storages apart."""
        forbid_tracing("it takes the address of a tensor")
        if self.device is META or not self.nbytes():
            return 0
        return self._storage.pin().ctypes.data if self.device is CPU else id(self._storage) << 40

    def tolist(self) -> list[Any]:
        return self._tensor().tolist()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise RuntimeError("slices are only supported in UntypedStorage.__getitem__")
        return self._tensor()[index].item()

    def __setitem__(self, index: Any, value: Any) -> None:
        self._tensor()[index] = value

    def fill_(self, value: Any) -> Self:
        self._tensor().fill_(value)
        return self

    def copy_(self, source: _StorageBase, non_blocking: bool | None = None) -> Self:
        """Copy the bytes of a storage of the same length."""
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"size does not match: {source.nbytes()} bytes cannot be copied into {self.nbytes()}")
        self._tensor(dtypes.uint8).copy_(source._tensor(dtypes.uint8))
        return self

    def clone(self) -> Self:
        held = self._storage
        twin = wrap(held.buffer.shared(), held.spec)._storage
        twin.sharding = held.sharding
        return self._like(twin)

    __copy__ = clone

    def to(self, *, device: Any, non_blocking: bool = False) -> Self:
        """This storage on a device: itself if it is there already."""
        held, place = self._storage, resolve(device)
        if place is self.device:
            return self
        values = None if place is META else held.buffer.shared().host(held.spec)
        return self._like(wrap(values, spec_of(held.spec.dtype, place, held.spec.physical))._storage)

    def cpu(self) -> Self:
        return self.to(device=CPU)

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Self:
        place = Device("cuda", device) if device is None or isinstance(device, int) else device
        return self if device is None and self.is_cuda else self.to(device=place)

    def pin_memory(self, device: Any = "cuda") -> Self:
        """A pinned copy, or this storage if it is pinned."""
        if self.device is not CPU and can_pin():
            raise TypeError(f"cannot pin '{self.device}' only CPU memory can be pinned")
        if self.is_pinned():
            return self
        pinned = self.clone()
        pinned._storage.page_locked = can_pin()
        return pinned

    def is_pinned(self, device: Any = "cuda") -> bool:
        return self._storage.page_locked

    def resizable(self) -> bool:
        return not self._storage.buffer.pinned

    def resize_(self, size: int) -> Self:
        """Change the length, for every tensor on this storage. New bytes are zero."""
        held, wanted = self._storage, size * self.dtype.itemsize
        if not self.resizable():
            raise RuntimeError("Trying to resize storage that is not resizable: its memory is shared with NumPy")
        if size < 0:
            raise RuntimeError(f"a storage cannot have the negative size {size}")
        dtype = dtypes.uint8 if wanted % held.spec.dtype.itemsize else held.spec.dtype
        spec = spec_of(dtype, self.device, (wanted // dtype.itemsize,))
        if self.device is not META:
            kept, resized = bytes_of(held.host())[:wanted], np.zeros(spec.shape, spec.numpy)
            bytes_of(resized)[: kept.size] = kept
            held.buffer = HostBuffer(resized)
        held.spec = spec
        return self

    def untyped(self) -> UntypedStorage:
        return untyped(self._storage)

    def __repr__(self) -> str:
        lines = "..." if self.device is META else " " + "\n ".join(map(str, self.tolist()))
        typed = f"dtype={self.dtype}, " if isinstance(self, TypedStorage) else ""
        return f"{lines}\n[torch.storage.{type(self).__name__}({typed}device={self.device}) of size {self.size()}]"


def _cast_to(dtype: dtypes.dtype) -> Callable[[_StorageBase], TypedStorage]:
    return lambda self: self._tensor().to(dtype, copy=True).storage()


_CASTS = {"byte": "uint8", "char": "int8", "complex_float": "complex64", "complex_double": "complex128"}
_CASTS |= {name: dtypes.ALIASES[name].name for name in ("short", "int", "long", "half", "float", "double")}
_CASTS |= {dtype.name: dtype.name for dtype in (dtypes.bool, dtypes.bfloat16, *dtypes.FLOAT8)}
for _method, _name in _CASTS.items():
    setattr(_StorageBase, _method, _cast_to(dtypes.BY_NAME[_name]))


class UntypedStorage(_StorageBase):
    """The bytes that tensors share."""

    def __init__(self, *args: Any, device: Any = None) -> None:
        self._storage = legacy_new(dtypes.uint8, CPU if device is None else device, args, {})._storage
        _HANDLES[id(self._storage)] = self

    def _like(self, storage: Storage) -> UntypedStorage:
        return untyped(storage)

    def new(self) -> UntypedStorage:
        return UntypedStorage(device=self.device)

    def type(self) -> str:
        return "torch.storage.UntypedStorage"

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        held, (start, stop, step) = self._storage, index.indices(self.nbytes())
        if step != 1:
            raise RuntimeError(f"a slice of a storage must have the step 1, not {step}")
        if self.device is not CPU:
            raise NotImplementedError(f"slices of a storage on {self.device} are not implemented")
        # Weights are cut from privately mapped files. Pinned, they would be copied again by every kernel.
        copy_on_write = getattr(held, "mapped", False) and not held.buffer.pinned
        return over_array(bytes_of(held.host() if copy_on_write else held.pin())[start:stop], pinned=not copy_on_write)

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes()

    def __deepcopy__(self, memo: dict[int, Any]) -> UntypedStorage:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        held = self._storage
        data = None if self.device is META else held.host().tobytes()
        return upward.pickling._rebuild_storage, (
            data,
            held.spec.dtype.name,
            held.spec.numel,
            str(self.device),
            sys.byteorder,
        )

    def byteswap(self, dtype: dtypes.dtype) -> None:
        """Reverse the byte order of each element, in place."""
        swap_bytes(self._storage.writable_host(), dtype)

    @staticmethod
    def from_buffer(
        buffer: Any, byte_order: str = "native", count: int = -1, offset: int = 0, dtype: dtypes.dtype = dtypes.uint8
    ) -> UntypedStorage:
        """A copy of `count` elements of an object with the buffer protocol."""
        if byte_order not in ("native", "little", "big"):
            raise ValueError(f"invalid byte_order {byte_order!r}: it is 'big', 'little' or 'native'")
        values = np.frombuffer(buffer, dtype.numpy, count, offset).copy()
        if byte_order not in ("native", sys.byteorder):
            swap_bytes(values, dtype)
        return over_array(values)

    @staticmethod
    def from_file(filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file, mapped. With `shared`, writes reach the file, which is made or extended."""
        if nbytes == 0:
            return UntypedStorage()
        try:
            descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o600)
        except OSError as error:
            raise RuntimeError(f"unable to open file <{filename}>: {error.strerror}") from error
        with open(descriptor, "r+b" if shared else "rb") as file:
            if (length := os.fstat(descriptor).st_size) < nbytes:
                if not shared:
                    raise RuntimeError(f"file <{filename}> has {length} bytes, fewer than the {nbytes} to be mapped")
                file.truncate(nbytes)
            mapping = mmap.mmap(descriptor, nbytes, access=mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY)
        handle = over_array(np.frombuffer(mapping, np.uint8), pinned=shared)
        vars(handle._storage).update(mapped=True, filename=os.fspath(filename) if shared else None)
        return handle


StorageBase = UntypedStorage


class TypedStorage(_StorageBase):
    """A storage read as elements of one dtype."""

    def __init__(
        self, *args: Any, wrap_storage: Any = None, dtype: Any = None, device: Any = None, _internal: bool = False
    ) -> None:
        self.dtype = dtype or dtypes.get_default_dtype()
        if wrap_storage is None:
            wrap_storage = legacy_new(self.dtype, CPU if device is None else device, args, {})
        elif args or device is not None or not isinstance(wrap_storage, UntypedStorage):
            raise RuntimeError("wrap_storage takes an UntypedStorage, and no other argument but dtype")
        self._storage = wrap_storage._storage

    _untyped_storage = property(_StorageBase.untyped)

    def _like(self, storage: Storage) -> TypedStorage:
        return TypedStorage(wrap_storage=untyped(storage), dtype=self.dtype)

    def type(self) -> str:
        return f"torch.{'cuda.' if self.is_cuda else ''}{self.dtype.label}Storage"

    def __reduce__(self) -> tuple[Any, ...]:
        return upward.pickling._rebuild_typed_storage, (self.untyped(), self.dtype.name)


# One handle for each storage, so that `deepcopy` and `pickle` see which tensors share it.
_HANDLES: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


def untyped(storage: Storage) -> UntypedStorage:
    handle = _HANDLES.get(id(storage))
    if handle is None:
        handle = _HANDLES[id(storage)] = object.__new__(UntypedStorage)
        handle._storage = storage
    return handle


def over_array(values: Array, pinned: bool = False) -> UntypedStorage:
    """A CPU storage that takes over an array. Unless it is `pinned`, no one else may write to the array."""
    storage = from_host(values)._storage
    if pinned:
        storage.buffer = PinnedBuffer(storage.buffer.array)
    return untyped(storage)


def is_storage(obj: Any, /) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, _StorageBase)


@composite("from_file")
def from_file(filename: str, shared: Any, size: Any, dtype: Any, layout: Any, device: Any, pin_memory: Any) -> Tensor:
    if layout not in (None, strided):
        raise NotImplementedError(f"from_file gives a strided tensor, and is not implemented for {layout}")
    if device is not None and resolve(device) is not CPU:
        raise NotImplementedError(f"from_file maps a file into CPU memory, and is not implemented for {device}")
    dtype = dtype or dtypes.get_default_dtype()
    return UntypedStorage.from_file(filename, bool(shared), (size or 0) * dtype.itemsize)._tensor(dtype)


@extends_tensor
class _Storages:
    def untyped_storage(self: Any) -> UntypedStorage:
        forbid_tracing("it uses the storage of a tensor")
        if isinstance(access(self)._storage.buffer, Parts):
            require_dense(self, "untyped_storage")
        return untyped(self._storage)

    def storage(self: Any) -> TypedStorage:
        return TypedStorage(wrap_storage=self.untyped_storage(), dtype=self.dtype)

    _typed_storage = storage

    @property
    def _cdata(self) -> int:
        """A number that tells this tensor from every other that is alive."""
        return id(self)

    def data_ptr(self: Any) -> int:
        """The address of the first element."""
        start = self.untyped_storage().data_ptr()
        return start + self._offset * self.itemsize if start and self.numel() else 0
