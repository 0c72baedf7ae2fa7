"""Pickling and copying tensors. A tensor reduces to the same calls as in PyTorch, so its checkpoints load there.

Files hold the names and signatures of the `_rebuild` functions, so they never change. Their arguments come from a file,
and are checked.
"""

import contextvars
import copy
import math
import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from tshim._compat.exception_wrapper import ExceptionWrapper as ExceptionWrapper
from tshim._compat.utilities import _flatten_dense_tensors, _get_device_index, _unflatten_dense_tensors, is_compiling  # noqa: F401
from tshim._core import dtypes, formats
from tshim._core.backends import available
from tshim._core.device import CPU, META
from tshim._core.kinds import SPARSE
from tshim._core.packages import upward
from tshim._core.spec import Spec, spec_of
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, extends_tensor, from_host, point_at, wrap
from tshim._execute import memory
from tshim._registry import aten
from tshim._tensor.storages import TypedStorage, UntypedStorage, is_storage, over_array, swap_bytes, untyped
from tshim._tensor.subclasses import is_wrapper_subclass

# The dtypes that have a storage class of their own. The others are saved as bytes, with the dtype beside them.
STORAGE_NAMES = {dtype: f"{dtype.label}Storage" for dtype in (*dtypes.STANDARD, *dtypes.QUANTIZED)}

# While a file is loaded: what moves a CPU storage to where `map_location` sends the device that it was saved on.
restore_location: contextvars.ContextVar[Callable[[UntypedStorage, str], Any]] = contextvars.ContextVar("restore")

_LIMIT = 2**63
_MAX_DIMS = 64


def checked_counts(values: Any, what: str) -> tuple[int, ...]:
    if not isinstance(values, (tuple, list)) or len(values) > _MAX_DIMS:
        raise RuntimeError(f"cannot rebuild a tensor: its {what} must be a tuple of at most {_MAX_DIMS} integers")
    if not all(type(value) is int and 0 <= value < _LIMIT for value in values):
        raise RuntimeError(f"cannot rebuild a tensor: its {what} must be non-negative 64-bit integers")
    return tuple(values)


def _checked_spec(dtype: Any, device: Any, size: Any, stride: Any, metadata: Any = None) -> Spec:
    size, stride = checked_counts(size, "sizes"), checked_counts(stride, "strides")
    if not isinstance(dtype, dtypes.dtype):
        raise RuntimeError(f"cannot rebuild a tensor: its dtype is a {type(dtype).__name__}")
    if dtype in dtypes.QUANTIZED:
        raise RuntimeError(f"cannot rebuild a tensor of {dtype} without its scale and zero point")
    if len(size) != len(stride) or math.prod(size) * dtype.itemsize >= _LIMIT:
        raise RuntimeError(f"cannot rebuild a tensor with the sizes {list(size)} and the strides {list(stride)}")
    flags = {} if metadata is None else metadata
    if type(flags) is not dict or not flags.keys() <= {"conj", "neg"}:
        raise RuntimeError("cannot rebuild a tensor: its metadata may only hold 'conj' and 'neg'")
    return spec_of(dtype, device, size, stride, flags.get("conj") is True, flags.get("neg") is True)


def _take_shape(storage: Storage, spec: Spec) -> None:
    """Give a flat host array the shape of a tensor that fills it, so that kernels read it with no window."""
    if spec.dense and not (spec.conj or spec.neg) and len(storage.spec.physical) == 1:
        memory.relabel(storage, spec)


def _finish(tensor: Tensor, requires_grad: Any, backward_hooks: Any = None) -> Tensor:
    if backward_hooks is not None and (not isinstance(backward_hooks, dict) or backward_hooks):
        raise NotImplementedError("loading a tensor that was saved with its backward hooks is not implemented")
    if type(requires_grad) is not bool:
        raise RuntimeError(f"cannot rebuild a tensor: its requires_grad is a {type(requires_grad).__name__}")
    return tensor.requires_grad_() if requires_grad else tensor


def _rebuild_tensor_v3(
    storage: Any,
    storage_offset: Any,
    size: Any,
    stride: Any,
    requires_grad: Any,
    backward_hooks: Any,
    dtype: Any,
    metadata: Any = None,
) -> Tensor:
    if not is_storage(storage):
        raise RuntimeError(f"cannot rebuild a tensor: its storage is a {type(storage).__name__}")
    held, (offset,) = storage._storage, checked_counts([storage_offset], "offset")
    spec = _checked_spec(dtype, storage.device, size, stride, metadata)
    if spec.numel and (offset + spec.span) * dtype.itemsize > held.nbytes:
        raise RuntimeError(
            f"a tensor of {dtype} with the sizes {list(size)}, the strides {list(stride)} and the offset {offset} "
            f"is out of bounds for its storage of {held.nbytes} bytes"
        )
    _take_shape(held, spec)
    return _finish(point_at(wrap(None, spec), held, spec, offset), requires_grad, backward_hooks)


def _rebuild_tensor_v2(
    storage: Any,
    storage_offset: Any,
    size: Any,
    stride: Any,
    requires_grad: Any,
    backward_hooks: Any,
    metadata: Any = None,
) -> Tensor:
    dtype = getattr(storage, "dtype", None)
    return _rebuild_tensor_v3(storage, storage_offset, size, stride, requires_grad, backward_hooks, dtype, metadata)


def _rebuild_tensor(storage: Any, storage_offset: Any, size: Any, stride: Any) -> Tensor:
    return _rebuild_tensor_v2(storage, storage_offset, size, stride, False, None)


def _rebuild_qtensor(
    storage: Any,
    storage_offset: Any,
    size: Any,
    stride: Any,
    quantizer_params: Any,
    requires_grad: Any,
    backward_hooks: Any,
) -> Tensor:
    tensor = upward.rebuild_quantized(storage, storage_offset, size, stride, quantizer_params)
    return _finish(tensor, requires_grad, backward_hooks)


def _rebuild_meta_tensor_no_storage(dtype: Any, size: Any, stride: Any, requires_grad: Any) -> Tensor:
    spec = _checked_spec(dtype, META, size, stride)
    storage = untyped(wrap(None, spec if spec.dense else spec_of(dtype, META, (spec.span,)))._storage)
    return _rebuild_tensor_v3(storage, 0, size, stride, requires_grad, None, dtype)


def _rebuild_device_tensor_from_cpu_tensor(data: Any, dtype: Any, device: Any, requires_grad: Any) -> Tensor:
    """A tensor that PyTorch saved from a device whose storages it cannot read, such as XLA's."""
    if not isinstance(data, Tensor) or data.device is not CPU or data.dtype is not dtype or type(device) is not str:
        raise RuntimeError("cannot rebuild a device tensor: it needs a CPU tensor, its dtype and the name of a device")
    restore = restore_location.get(lambda storage, location: storage.to(device=location))
    storage = restore(data.untyped_storage(), device)
    return _rebuild_tensor_v3(storage, data._offset, data.shape, data.stride(), requires_grad, None, dtype)


def _rebuild_device_tensor_from_numpy(data: Any, dtype: Any, device: Any, requires_grad: Any) -> Tensor:
    if type(data) is not np.ndarray:
        raise RuntimeError(f"cannot rebuild a device tensor from a {type(data).__name__}")
    return _rebuild_device_tensor_from_cpu_tensor(from_host(data.copy()).to(dtype), dtype, device, requires_grad)


def _rebuild_sparse_tensor(layout: Any, data: Any) -> Tensor:
    """`data` has the indices, the values, the size and, in newer files of COO tensors, whether it is coalesced."""
    count = 2 if layout is formats.sparse_coo else 3
    if not isinstance(layout, formats.layout) or layout.family != SPARSE:
        raise NotImplementedError(f"cannot rebuild a sparse tensor with the layout {layout!r:.80}")
    if (
        type(data) is not tuple
        or len(data) not in (count + 1, 4)
        or not all(isinstance(x, Tensor) for x in data[:count])
    ):
        raise RuntimeError("cannot rebuild a sparse tensor: it needs tensors of indices and values, and a size")
    parts, size = data[:count], checked_counts(data[count], "sizes")
    if layout is not formats.sparse_coo:
        return aten.sparse_compressed_tensor(*parts, size, layout=layout)
    coalesced = data[-1] is True
    aten._validate_sparse_coo_tensor_args(*parts, size, coalesced)
    return aten._sparse_coo_tensor_unsafe(*parts, size, is_coalesced=coalesced)


def _rebuild_nested_tensor(buffer: Any, sizes: Any, strides: Any, storage_offsets: Any) -> Tensor:
    return aten._nested_view_from_buffer(buffer, sizes, strides, storage_offsets)


def _rebuild_njt(fields: Any) -> Tensor:
    """A jagged tensor. PyTorch also stores the shortest and longest lengths, which follow from the offsets."""
    if type(fields) is not dict or not {"values", "offsets", "_ragged_idx"} <= fields.keys():
        raise RuntimeError("cannot rebuild a jagged tensor: it needs values, offsets and a ragged dimension")
    values, offsets, lengths = fields["values"], fields["offsets"], fields.get("lengths")
    tensor = aten._nested_view_from_jagged(values, offsets, values, lengths, fields["_ragged_idx"])
    return tensor.detach().requires_grad_(fields.get("requires_grad", False))


def _rebuild_parameter(data: Any, requires_grad: Any, backward_hooks: Any) -> Tensor:
    return _finish(upward.Parameter(data, False), requires_grad, backward_hooks)


def _rebuild_parameter_with_state(data: Any, requires_grad: Any, backward_hooks: Any, state: Any) -> Tensor:
    return restore_state(_rebuild_parameter(data, requires_grad, backward_hooks), state)


def _rebuild_wrapper_subclass(
    cls: type[Tensor],
    dtype: Any,
    size: Any,
    stride: Any,
    storage_offset: int,
    layout: Any,
    device: Any,
    requires_grad: bool,
) -> Tensor:
    options = {"dtype": dtype, "layout": layout, "device": device, "requires_grad": requires_grad}
    return Tensor._make_wrapper_subclass(cls, size, stride, storage_offset, **options)


def _rebuild_from_type_v2(func: Callable[..., Tensor], new_type: type[Tensor], args: Any, state: Any) -> Tensor:
    tensor = func(*args)
    if func is _rebuild_njt and not issubclass(new_type, Tensor):
        return tensor  # PyTorch's NestedTensor, whose state repeats the arguments
    if new_type is not Tensor and type(tensor) is not new_type:
        tensor = Tensor._make_subclass(new_type, tensor, tensor.requires_grad)
    return restore_state(tensor, state)


def restore_state(obj: Any, state: Any) -> Any:
    """Restore what `__getstate__` gave: a dict of attributes, or that and a dict of slots."""
    if getattr(type(obj), "__setstate__", Tensor.__setstate__) is not Tensor.__setstate__:
        obj.__setstate__(state)
    else:
        _set_obj_state(obj, state)
    return obj


def _set_obj_state(obj: Any, state: Any) -> Any:
    """Set the attributes and slots. A subclass's own `__setstate__` may call this."""
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes is not None:
        vars(obj).update(attributes)
    for name, value in () if slots is None else slots.items():
        setattr(obj, name, value)
    return obj


def _rebuild_storage(data: bytes | None, dtype: str, count: int, device: str, byteorder: str) -> UntypedStorage:
    """A storage in a plain pickle."""
    element = dtypes.BY_NAME[dtype]
    if data is None:
        return untyped(wrap(None, spec_of(element, META, (count,)))._storage)
    values = np.frombuffer(data, element.numpy, count).copy()
    if byteorder != sys.byteorder:
        swap_bytes(values, element)
    return over_array(values).to(device=device)


def _rebuild_typed_storage(storage: UntypedStorage, dtype: str) -> TypedStorage:
    return TypedStorage(wrap_storage=storage, dtype=dtypes.BY_NAME[dtype])


def _get_available_device_type() -> str | None:
    return next(filter(available, ("cuda", "tpu")), None)


def _get_device_module(device_type: str) -> Any:
    return upward.get_device_module(device_type)


def _element_size(dtype: dtypes.dtype) -> int:
    return dtype.itemsize


def _reduce_values(tensor: Tensor) -> tuple[Any, tuple[Any, ...]]:
    spec = tensor._spec
    if spec.kind is not None:
        return spec.kind.reduce(tensor)
    if is_wrapper_subclass(tensor):
        geometry = spec.shape, spec.strides, tensor._offset, tensor.layout
        return _rebuild_wrapper_subclass, (type(tensor), spec.dtype, *geometry, spec.device, tensor.requires_grad)
    if tensor.is_meta:
        return _rebuild_meta_tensor_no_storage, (spec.dtype, spec.shape, spec.strides, tensor.requires_grad)
    view: Any = tensor._offset, spec.shape, spec.strides, tensor.requires_grad, OrderedDict()
    flags = [{name: True for name in ("conj", "neg") if getattr(spec, name)}] if spec.conj or spec.neg else []
    if spec.dtype in STORAGE_NAMES:
        return _rebuild_tensor_v2, (tensor.storage(), *view, *flags)
    return _rebuild_tensor_v3, (tensor.untyped_storage(), *view, spec.dtype, *flags)


def _state_of(tensor: Tensor) -> Any:
    """What the user attached: attributes, and the slots of a subclass. None if there is nothing."""
    state: Any = tensor.__getstate__()
    if type(tensor).__getstate__ is not object.__getstate__:
        return state
    attributes, slots = state
    slots = {name: value for name, value in slots.items() if name not in Tensor.__slots__}
    return (attributes, slots) if slots else attributes


def reduce_parameter(parameter: Tensor) -> tuple[Any, tuple[Any, ...]]:
    arguments: Any = parameter.data, parameter.requires_grad, OrderedDict()
    state = _state_of(parameter)
    return (_rebuild_parameter_with_state, (*arguments, state)) if state else (_rebuild_parameter, arguments)


@extends_tensor
class _Pickling:
    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        state = _state_of(self) if type(self) is not Tensor or vars(self) else None
        rebuild, values = _reduce_values(self)
        if type(self) is Tensor and not state:
            return rebuild, values
        return _rebuild_from_type_v2, (rebuild, type(self), values, state)

    def __setstate__(self: Any, state: Any) -> None:
        """Take the state that PyTorch pickled before 0.4, or the attributes from a subclass's own `__reduce_ex__`."""
        if not self.is_leaf:
            raise RuntimeError("__setstate__ can be only called on leaf Tensors")
        match state:
            case (storage, offset, size, stride):
                self.set_(storage, offset, size, stride)
            case (data, _, _, requires_grad, _):
                self.data, self.requires_grad = data, requires_grad
            case (requires_grad, _, _):
                self.requires_grad = requires_grad
            case _:
                _set_obj_state(self, state)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError(
                "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol"
            )
        if self._spec.kind is not None:
            values = self._spec.kind.deep_copy(self, memo)
        elif is_wrapper_subclass(self):
            values = _rebuild_wrapper_subclass(*_reduce_values(self)[1])
        else:
            storage = copy.deepcopy(self.untyped_storage(), memo)._storage
            values = point_at(wrap(None, self._spec), storage, self._spec, self._offset)
        twin = memo[id(self)] = Tensor._make_subclass(type(self), values, self.requires_grad)
        twin.grad = copy.deepcopy(self.grad, memo)
        if state := _state_of(self):
            restore_state(twin, copy.deepcopy(state, memo))
        return twin
