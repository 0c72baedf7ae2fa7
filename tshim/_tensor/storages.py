"""The memory under a tensor as Python sees it, and copying and pickling of tensors."""

import copy
import weakref
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU, META
from tshim._core.device import device as Device
from tshim._core.naming import TorchNamed
from tshim._core.spec import spec_of
from tshim._core.state import forbid_tracing
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, extends_tensor, point_at, wrap
from tshim._registry import aten
from tshim._runtime import memory
from tshim._tensor.construction import legacy_new

__all__ = ["TypedStorage", "UntypedStorage", "is_storage"]


def _flat(storage: Storage, dtype: dtypes.dtype) -> Tensor:
    place = storage.spec.device
    spec = spec_of(dtype, place, (storage.nbytes // dtype.itemsize,))
    return point_at(aten.empty(0, dtype=dtype, device=place), storage, spec, 0)


class _StorageBase(metaclass=TorchNamed):
    _storage: Storage
    dtype = dtypes.uint8

    def _tensor(self) -> Tensor:
        return _flat(self._storage, self.dtype)

    @property
    def device(self) -> Device:
        return self._storage.spec.device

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

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def __getitem__(self, index: int) -> Any:
        return self._tensor()[index].item()

    def __setitem__(self, index: Any, value: Any) -> None:
        self._tensor()[index] = value

    def fill_(self, value: Any) -> Any:
        self._tensor().fill_(value)
        return self

    def copy_(self, source: "_StorageBase", non_blocking: bool = False) -> Any:
        self._tensor().copy_(source._tensor())
        return self

    def untyped(self) -> "UntypedStorage":
        return untyped(self._storage)


class UntypedStorage(_StorageBase):
    """The bytes that tensors share."""

    def __init__(self, *args: Any, device: Any = None) -> None:
        self._storage = legacy_new(dtypes.uint8, device or CPU, args, {})._storage
        _HANDLES[id(self._storage)] = self

    def clone(self) -> "UntypedStorage":
        held = self._storage
        return untyped(memory.snapshot(_flat(held, held.spec.dtype))._storage)

    __copy__ = clone

    def __deepcopy__(self, memo: dict[int, Any]) -> "UntypedStorage":
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        spec = self._storage.spec
        data = None if spec.device is META else self._storage.host().tobytes()
        return _rebuild_storage, (data, spec.dtype, spec.device, spec.physical)


class TypedStorage(_StorageBase):
    """A storage read as elements of one dtype."""

    def __init__(self, *args: Any, wrap_storage: Any = None, dtype: Any = None, device: Any = None) -> None:
        self.dtype = dtype or dtypes.get_default_dtype()
        source = legacy_new(self.dtype, device or CPU, args, {}) if wrap_storage is None else wrap_storage
        self._storage = source._storage


# One handle for each storage, so that `deepcopy` and `pickle` see which tensors share it.
_HANDLES: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


def untyped(storage: Storage) -> UntypedStorage:
    handle = _HANDLES.get(id(storage))
    if handle is None:
        handle = _HANDLES[id(storage)] = object.__new__(UntypedStorage)
        handle._storage = storage
    return handle


def is_storage(obj: Any, /) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, _StorageBase)


def _rebuild_storage(data: bytes | None, dtype: dtypes.dtype, device: Device, shape: Any) -> UntypedStorage:
    values = None if data is None else np.frombuffer(data, dtype.numpy).reshape(shape).copy()
    return untyped(wrap(values, spec_of(dtype, device, shape))._storage)


def _rebuild_tensor(
    cls: type[Tensor], storage: UntypedStorage, layout: Any, offset: int, requires_grad: bool
) -> Tensor:
    dtype, *geometry = layout
    tensor = Tensor._make_subclass(cls, aten.empty(0, dtype=dtype, device=storage.device))
    point_at(tensor, storage._storage, spec_of(dtype, storage.device, *geometry), offset)
    return tensor.requires_grad_(requires_grad)


@extends_tensor
class _Storages:
    def untyped_storage(self: Any) -> UntypedStorage:
        forbid_tracing("it uses the storage of a tensor")
        return untyped(self._storage)

    def storage(self: Any) -> TypedStorage:
        return TypedStorage(wrap_storage=self.untyped_storage(), dtype=self.dtype)

    def data_ptr(self: Any) -> int:
        """The address of the first element."""
        start = self.untyped_storage().data_ptr()
        return start + self._offset * self.itemsize if start and self.numel() else 0

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        spec = self._spec
        layout = spec.dtype, spec.shape, spec.strides, spec.conj, spec.neg
        arguments = type(self), self.untyped_storage(), layout, self._offset, self.requires_grad
        return _rebuild_tensor, arguments, vars(self) or None

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError(
                "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol"
            )
        rebuild, (cls, storage, *rest), _ = Tensor.__reduce_ex__(self, 2)
        twin = memo[id(self)] = rebuild(cls, copy.deepcopy(storage, memo), *rest)
        twin.grad = copy.deepcopy(self.grad, memo)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin
