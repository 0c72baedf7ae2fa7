"""How arrays and tensors are pickled for another process: as geometry, with their bytes set aside."""

import gc
import mmap
import os
from collections.abc import Callable
from multiprocessing.heap import Arena
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tshim._core import shared_memory
from tshim._core.buffer import PinnedBuffer, buffer_of
from tshim._core.device import CPU, META
from tshim._core.shared_memory import Array, Descriptor
from tshim._core.spec import Spec, spec_of
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, wrap
from tshim._tensor.sharing import segment_of

Reduction = tuple[Any, ...]


class Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> Reduction:
        return self.function, self.arguments


def raw_bytes(root: Array) -> Array:
    return np.asarray(root).reshape(-1, order="A").view(np.uint8)


def covering_root(array: Array) -> Array | None:
    """The dense array that holds all the memory of this one."""
    root = shared_memory.root_of(array)
    if root.dtype.hasobject or not root.flags.forc:
        return None
    (low, high), (start, end) = byte_bounds(array), byte_bounds(root)
    return root if start <= low and high <= end else None


def reduce_view(array: Array, root: Array, memory: Call, writeable: bool) -> Reduction:
    offset = 0 if array is root else array.ctypes.data - root.ctypes.data
    return rebuild_array, (type(array), memory, offset, array.shape, array.strides, array.dtype, writeable)


def rebuild_array(cls: Any, memory: Any, offset: int, shape: Any, strides: Any, dtype: Any, writeable: bool) -> Array:
    array = np.ndarray(shape, dtype, memory, offset, strides)
    if not writeable:
        array.flags.writeable = False
    return array if cls is np.ndarray else array.view(cls)


def reopen(filename: str, mode: Any, offset: int, size: int) -> Array:
    return np.memmap(filename, np.uint8, mode, offset, (size,))


def shared_by_multiprocessing(root: Array) -> Call | None:
    """The same memory in another process, if it is that of a `multiprocessing.Array` or a `SharedMemory`."""
    owner: Any = root.base
    while True:
        if isinstance(owner, memoryview):
            owner = owner.obj
        elif hasattr(owner, "_b_base_"):  # of ctypes
            owner = owner._wrapper.create_memoryview() if hasattr(owner, "_wrapper") else owner._b_base_
        else:
            break
    if type(owner) is not mmap.mmap or isinstance(root, np.memmap) or memoryview(owner).readonly:
        return None
    for each in gc.get_objects():  # a mapping does not know its file
        if type(each) is Arena and each.buffer is owner:
            number = each.fd
        elif issubclass(type(each), SharedMemory) and each._mmap is owner:
            number = each._fd
        else:
            continue
        offset = root.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
        return Call(_map_again, Descriptor(os.dup(number)), offset, root.nbytes)
    return None


def _map_again(file: Descriptor, offset: int, size: int) -> Array:
    return np.frombuffer(mmap.mmap(file.number, 0), np.uint8, size, offset)


def layout_of(spec: Spec) -> Reduction:
    return spec.dtype, spec.device, spec.shape, spec.strides, spec.conj, spec.neg


def host_values(storage: Storage) -> Array | None:
    place = storage.spec.device
    if place is not CPU and place is not META:
        raise RuntimeError(f"a tensor on {place} cannot be sent to another process: move it to the CPU first")
    return None if place is META else storage.host()


def rebuild_storage(values: Array | None, layout: Reduction, pin: bool) -> Storage:
    pin = values is not None and values.flags.writeable and (pin or shared_memory.segment_of(values) is not None)
    return Storage(PinnedBuffer(values) if pin else buffer_of(values), spec_of(*layout))


def reduce_tensor(tensor: Tensor, storage: Any) -> Reduction:
    arguments = type(tensor), storage, layout_of(tensor._spec), tensor._offset, tensor.requires_grad
    return rebuild_tensor, arguments, vars(tensor) or None, None, None, _set_attributes


def rebuild_tensor(cls: type[Tensor], storage: Storage, layout: Reduction, offset: int, requires_grad: bool) -> Tensor:
    tensor = object.__new__(cls)
    tensor._spec, tensor._offset = spec_of(*layout), offset
    tensor._storage = tensor._counter = storage
    tensor._edge = tensor._view = None
    return tensor.requires_grad_() if requires_grad else tensor


def reduce_by_parts(tensor: Tensor) -> Reduction:
    """A tensor that is not dense goes as in a plain pickle, so the dense ones in it go as any other does."""
    arguments = type(tensor), *tensor.detach().__reduce_ex__(2), tensor.requires_grad
    return rebuild_from_parts, arguments, vars(tensor) or None, None, None, _set_attributes


def rebuild_from_parts(cls: type[Tensor], rebuild: Any, arguments: Reduction, requires_grad: bool) -> Tensor:
    return Tensor._make_subclass(cls, rebuild(*arguments), requires_grad)


def _set_attributes(tensor: Tensor, attributes: dict[str, Any]) -> None:
    vars(tensor).update(attributes)


def require_leaf(tensor: Tensor) -> None:
    if tensor.requires_grad and not tensor.is_leaf:
        raise RuntimeError("a non-leaf tensor that requires grad cannot be sent to another process: detach() it first")


def trimmed(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if it is a small part of its storage: one sample must not drag its dataset along."""
    spec, storage = tensor._spec, tensor._storage
    if 2 * spec.numel >= storage.spec.numel or spec.device is not CPU or type(tensor) is not Tensor:
        return tensor
    if segment_of(storage) is not None:
        return tensor
    copy = wrap(np.array(tensor._host(), order="C"), spec_of(spec.dtype, CPU, spec.shape))
    vars(copy).update(vars(tensor))
    return copy.requires_grad_() if tensor.requires_grad else copy
