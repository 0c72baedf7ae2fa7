"""Tensors from Python data and NumPy arrays."""

import array as array_module
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tshim._core import dtypes, formats
from tshim._core.buffer import PinnedBuffer
from tshim._core.device import CPU, resolve
from tshim._core.mistakes import warn
from tshim._core.sizes import Size, is_symbolic
from tshim._core.spec import spec_of
from tshim._core.stack import unwatched
from tshim._core.state import state
from tshim._core.tensor import Tensor, alias, extends_tensor, from_host, wrap
from tshim._core.window import to_physical
from tshim._dispatch import overrides
from tshim._registry import aten
from tshim._registry.pinning import pinned_if
from tshim._tensor.loans import borrow_array
from tshim._tensor.sequences import to_array

__all__ = ["as_tensor", "asarray", "from_numpy", "frombuffer", "is_tensor", "tensor"]


def is_tensor(obj: Any, /) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def tensor(
    data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False, pin_memory: bool = False
) -> Tensor:
    """A new tensor that holds a copy of `data`, with no autograd history.

    `as_tensor` and `from_numpy` avoid the copy.

    Args:
        data: A number, nested sequences, a NumPy array or a tensor.
        dtype: By default an array's own. Python's floats give the default dtype, its ints int64, and its bools bool.
        device: Where the tensor is made. None means the default device, or that of a tensor given as `data`.
        requires_grad: Whether autograd records what is done with it.
        pin_memory: Changes no value, since XLA stages transfers by itself.

    Shape:
        That of the nesting. A number gives a tensor with no dimensions.

    Example:
        >>> import tshim as torch
        >>> torch.tensor([[1, 2], [3, 4]])
        tensor([[1, 2],
                [3, 4]])
        >>> torch.tensor([1, 2.5]).dtype
        torch.float32
    """
    dtype = dtypes.FROM_PYTHON.get(dtype, dtype)
    if dtype is not None and not isinstance(dtype, dtypes.dtype):
        raise TypeError(f"tensor(): argument 'dtype' must be torch.dtype, not {type(dtype).__name__}")
    if isinstance(data, Tensor):
        warn("A tensor made from a tensor is a copy with no gradient. To say so, write `source.detach().clone()`.")
        result = data.detach().to(device=device or state.default_device, dtype=dtype, copy=True)
    elif hasattr(data, "untyped"):
        result = _over_storage(data, dtype).to(device=device or state.default_device, dtype=dtype)
    elif is_symbolic(data) or hasattr(data, "traced"):
        result = aten.full((), data, dtype=dtype, device=device)
    elif _is_cuda_array(data):
        result = borrow_array(data).to(device=device or state.default_device, dtype=dtype, copy=True)
    elif isinstance(data, np.ndarray) or (hasattr(data, "__array__") and hasattr(data, "__dlpack__")):
        _note_read(data)
        values = np.array(data, order="K")
        result = _over_array(values).to(device=resolve(device), dtype=dtype)
    elif state.recorder is not None and _has_recorded_number(data):
        result = _assembled(data, dtype or dtypes.from_numpy(to_array(_example_of(data), None).dtype), device)
    elif dtype is dtypes.complex32:
        result = tensor(data, dtype=dtypes.complex64, device=device).to(dtype)
    else:
        result = from_host(to_array(data, dtype), resolve(device))
        if state.capturing:
            result = aten.clone(result)  # each replay starts from these values, whatever the graph writes to the copy
    result = pinned_if(pin_memory, result)
    return result.requires_grad_() if requires_grad else result


def _has_recorded_number(data: Any) -> bool:
    """Whether `data` holds a size or an `.item()` that a graph is following."""
    return any(map(_has_recorded_number, data)) if isinstance(data, (list, tuple)) else hasattr(type(data), "recorder")


def _example_of(data: Any) -> Any:
    if isinstance(data, (list, tuple)):
        return list(map(_example_of, data))
    return data.value if _has_recorded_number(data) else data


def _assembled(data: Any, dtype: dtypes.dtype, device: Any) -> Tensor:
    """Built with operators, so that the graph keeps its numbers free."""
    if not _has_recorded_number(data):
        return tensor(data, dtype=dtype, device=device)
    if isinstance(data, (list, tuple)):
        return aten.stack([_assembled(each, dtype, device) for each in data])
    return aten.full((), data, dtype=dtype, device=resolve(device))


def _over_storage(storage: Any, dtype: dtypes.dtype | None) -> Tensor:
    """A typed storage has its own dtype. The bytes of an untyped one are read as `dtype`, by default int64."""
    return storage._tensor((dtype or dtypes.int64) if storage.untyped() is storage else None)  # type: ignore[no-any-return]


def _is_cuda_array(data: Any) -> bool:
    """JAX's arrays have the property on every device, and raise from it on the CPU."""
    if isinstance(data, (Tensor, list, int, float)):
        return False
    return not isinstance(data, jax.Array) and hasattr(data, "__cuda_array_interface__")


def _note_read(array: Any) -> None:
    if state.trace is not None and isinstance(array, np.ndarray):
        state.trace.read_array(array)


def _over_array(array: np.ndarray[Any, Any]) -> Tensor:
    """A tensor whose storage is this array's memory."""
    if not array.dtype.isnative:
        raise ValueError("given numpy array has byte order different from the native byte order")
    dtype = dtypes.from_numpy(array.dtype)
    if any(stride < 0 or stride % dtype.itemsize for stride in array.strides):
        raise ValueError(
            "At least one stride in the given numpy array is negative or no multiple of the element size. "
            "Pass array.copy() instead."
        )
    spec = spec_of(dtype, CPU, array.shape, tuple(stride // dtype.itemsize for stride in array.strides))
    if spec.dense:
        return wrap(to_physical(array, spec), spec)
    span = np.lib.stride_tricks.as_strided(array, (spec.span,), (dtype.itemsize,))
    return alias(wrap(span, spec_of(dtype, CPU, span.shape)), spec, 0)


def from_numpy(ndarray: np.ndarray[Any, Any], /) -> Tensor:
    """A CPU tensor that shares memory with a NumPy array, so that a write to either shows in both.

    The dtype is kept: NumPy's usual float64 needs `.float()` before it meets a float32 model. XLA copies shared memory
    for each operator that reads it, so prefer `torch.tensor(array)` for a large one that is used often.

    Args:
        ndarray: The array. Its strides must not be negative.

    Shape:
        That of the array.

    Example:
        >>> import tshim as torch
        >>> import numpy
        >>> array = numpy.zeros(2)
        >>> x = torch.from_numpy(array)
        >>> array[0] = 7
        >>> x
        tensor([7., 0.], dtype=torch.float64)
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    _note_read(ndarray)
    if not ndarray.flags.writeable:
        warnings.warn("The given NumPy array is not writable, and writing to its tensor will fail.", stacklevel=2)
    result = _over_array(np.asarray(ndarray).view())
    result._storage.buffer = PinnedBuffer(result._storage.buffer.array)
    return result


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """`data` as a tensor, sharing its memory and history where that is possible.

    A tensor that already has the dtype and device is returned itself. A NumPy array is shared if it needs no
    conversion.

    Args:
        data: A number, nested sequences, a NumPy array or a tensor.
        dtype: None keeps or infers it, as `torch.tensor` does.
        device: None keeps a tensor's own, and otherwise means the default device.

    Example:
        >>> import tshim as torch
        >>> x = torch.ones(2)
        >>> torch.as_tensor(x) is x
        True
        >>> torch.as_tensor([1, 2], dtype=torch.float32)
        tensor([1., 2.])
    """
    if isinstance(data, np.ndarray):
        data = from_numpy(data) if data.flags.writeable else tensor(data)
    elif _is_cuda_array(data):
        data = borrow_array(data)
    if isinstance(data, Tensor):
        return data.to(device=state.default_device if device is None else device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


def frombuffer(
    buffer: Any, *, dtype: dtypes.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A one-dimensional tensor that shares memory with an object that has the buffer protocol."""
    if count == 0 or memoryview(buffer).nbytes == 0:
        raise ValueError("both buffer length and count must not be 0")
    if dtype in dtypes.QUANTIZED:
        raise RuntimeError(f"a buffer has no scale and zero point for {dtype}: read it as integers")
    return from_numpy(np.frombuffer(buffer, dtype.numpy, count, offset)).requires_grad_(requires_grad)


def asarray(
    obj: Any, *, dtype: Any = None, device: Any = None, copy: bool | None = None, requires_grad: bool | None = None
) -> Tensor:
    """`obj` as a tensor. `copy` says whether it must, or must not, have memory of its own."""
    if isinstance(obj, (bytes, bytearray, memoryview, array_module.array)):
        obj = frombuffer(obj, dtype=dtype or dtypes.get_default_dtype())
    elif hasattr(obj, "untyped"):
        obj = obj._tensor(dtype)  # a storage is read as raw bytes too
    shared = as_tensor(obj) if isinstance(obj, (Tensor, np.ndarray)) or _is_cuda_array(obj) else None
    result = as_tensor(obj if shared is None else shared, dtype, device)
    if copy is False and result is not shared:
        raise ValueError(f"can't alias a {type(obj).__name__} as a tensor of {result.dtype} on {result.device}")
    if copy and result is shared:
        result = result.clone()
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_(requires_grad) if result.is_leaf else result.detach()


def legacy_new(dtype: dtypes.dtype, place: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
    """What `Tensor(...)`, `FloatTensor(...)` and `x.new(...)` make: from sizes, data, a tensor or a storage."""
    place = kwargs.pop("device", None) or place
    args = [
        *args,
        *([Size(kwargs.pop("size"))] if "size" in kwargs else []),
        *([kwargs.pop("data")] if "data" in kwargs else []),
    ]
    if kwargs:
        raise TypeError(f"new() received an invalid combination of arguments: {', '.join(kwargs)}")
    if len(args) != 1 or isinstance(args[0], (int, np.integer, Size)):
        return aten.empty(*(args or [0]), dtype=dtype, device=place)
    if isinstance(args[0], Tensor):
        if args[0].dtype is not dtype:
            raise TypeError(f"expected a tensor of {dtype}, but got one of {args[0].dtype}")
        return aten.alias(args[0])
    if hasattr(args[0], "_storage"):
        if args[0].untyped() is not args[0] and args[0].dtype is not dtype:
            raise RuntimeError(f"Expected a storage of {dtype} or an UntypedStorage, but got one of {args[0].dtype}")
        return aten.empty(0, dtype=dtype, device=place).set_(args[0])
    if not hasattr(args[0], "__len__"):
        raise TypeError(f"new(): data must be a sequence (got {type(args[0]).__name__})")
    return as_tensor(args[0], dtype, place)


def legacy_sparse(dtype: dtypes.dtype, place: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
    """The same for COO tensors: from sizes, or from indices, values and perhaps a size."""
    place = kwargs.pop("device", None) or place
    if not args or not isinstance(args[0], Tensor):
        return aten.empty(*(args or [0]), dtype=dtype, layout=formats.sparse_coo, device=place, **kwargs)
    if len(args) > 1 and isinstance(args[1], Tensor):
        dtype, place = args[1].dtype, args[1].device
    return aten.sparse_coo_tensor(*args, dtype=dtype, device=place, **kwargs)


def _as_instance(fresh: Tensor, cls: type[Tensor]) -> Tensor:
    with unwatched():
        tensor = alias(fresh, fresh._spec, fresh._offset, cls)
    tensor._edge, tensor._view = fresh._edge, fresh._view
    return tensor if state.recorder is None else state.recorder.name(tensor, state.recorder.ref_of(fresh))


@extends_tensor
class _Construction:
    def __new__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        given = args[0] if len(args) == 1 and isinstance(args[0], Tensor) else None
        made = legacy_new(dtypes.get_default_dtype() if given is None else given.dtype, CPU, args, kwargs)
        return _as_instance(made, cls)

    @staticmethod
    def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
        with overrides.switched_off():  # the class's `__torch_function__` must see nothing of this
            return alias(data, data._spec, data._offset, cls).requires_grad_(require_grad)

    def as_subclass(self: Any, cls: type[Tensor]) -> Tensor:
        """The same memory and history, as an instance of `cls`."""
        return _as_instance(aten.alias(self), cls)

    def new(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        return (legacy_sparse if self.is_sparse else legacy_new)(self.dtype, self.device, args, kwargs)

    def new_tensor(
        self: Any,
        data: Any,
        *,
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool = False,
        layout: formats.layout = formats.strided,
        pin_memory: bool = False,
    ) -> Tensor:
        """`tensor(data)`, with this tensor's dtype and device unless given others."""
        if layout is not formats.strided:
            raise NotImplementedError(f"tensors with the layout {layout} are not implemented in tshim")
        dtype, device = dtype or self.dtype, device or self.device
        return tensor(data, dtype=dtype, device=device, requires_grad=requires_grad, pin_memory=pin_memory)
