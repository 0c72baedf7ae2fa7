"""Copying, converting, filling and joining."""

from typing import Any

import numpy as np

from tshim._core import formats, strides
from tshim._core.casting import cast
from tshim._core.device import resolve
from tshim._core.mistakes import warn
from tshim._core.sizes import Shape, broadcast, wrap_dim
from tshim._core.state import ANY_STACK
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, editable
from tshim._registry import Host, Promote, aten, composite, kernel, layouts

_COPIES: dict[str, Any] = {"host": Host.MOVES, "layout": layouts.like_first, "saves": ()}


@kernel("clone", **_COPIES)
def clone(a: Array, /) -> Array:
    return a


@kernel("_to_copy", **_COPIES)
def converted(a: Array, /, dtype: Any) -> Array:
    return a if dtype is None else cast(a, dtype)


@kernel(
    "_copy_as(Tensor self, SymInt[] size, SymInt[] stride, *, ScalarType dtype, Device device) -> Tensor",
    host=Host.MOVES,
    layout=lambda call, shape, position: call["stride"],
)
def copy_as(xp: Any, a: Array, /, size: Shape, stride: Shape, dtype: Any) -> Array:
    return xp.broadcast_to(cast(a, dtype), size)


def check_copy(target: Shape, source: Shape) -> None:
    if (shape := broadcast(target, source)) != target:
        raise RuntimeError(f"output with shape {list(target)} doesn't match the broadcast shape {list(shape)}")


@kernel(
    *("copy", "_copy_into_(Tensor(a!) self, Tensor src) -> Tensor(a!)"),
    **_COPIES,
    any_device=True,
    node="CopyBackwards",
)
def copy(xp: Any, a: Array, source: Array, /) -> Array:
    check_copy(a.shape, np.shape(source))
    return xp.broadcast_to(cast(xp.asarray(source), a.dtype), a.shape)


@composite("contiguous")
def contiguous(self: Tensor, memory_format: formats.memory_format) -> Tensor:
    if self._spec.is_contiguous(memory_format):
        return self
    if memory_format is formats.preserve_format:
        raise RuntimeError("preserve memory format is unsupported by the contiguous operator")
    return aten.clone(self, memory_format=memory_format)


def _suggested_format(tensor: Tensor) -> formats.memory_format:
    if not strides.looks_channels_last(tensor._spec.shape, tensor._spec.strides):
        return formats.contiguous_format
    return formats.channels_last if tensor.ndim == 4 else formats.channels_last_3d


@composite("to")
def to(
    self: Tensor, copy: bool, memory_format: Any, dtype: Any = None, device: Any = None, other: Tensor | None = None
) -> Tensor:
    spec = self._spec
    if other is not None:
        dtype, device = other.dtype, other.device
    dtype, device = dtype or spec.dtype, spec.device if device is None else resolve(device)
    same_format = memory_format in (None, formats.preserve_format) or memory_format is _suggested_format(self)
    if dtype is spec.dtype and device is spec.device and same_format and not copy:
        return self
    if spec.dtype.is_complex and dtype.kind and not dtype.is_complex:
        warn("Casting complex values to real discards the imaginary part")
    found = aten._to_copy(self, dtype=dtype, device=device, memory_format=memory_format)
    if dtype is spec.dtype and not (ANY_STACK or self._brings) and found._storage.buffer.padding:
        found._storage.buffer.note_source(self)
    return found


@composite("to_dense")
def to_dense(self: Tensor, dtype: Any, masked_grad: bool | None) -> Tensor:
    return to(self, False, None, dtype)


@composite("type_as")
def type_as(self: Tensor, other: Tensor) -> Tensor:
    return to(self, False, None, other=other)


@kernel("fill", **_COPIES, scatters=True, allows_overlap=True, any_device=True, bounded=["value"])
def fill(xp: Any, a: Array, /, value: Scalar) -> Array:
    if np.ndim(value):
        raise RuntimeError(f"fill_ only supports 0-dimension value tensor but got tensor with {value.ndim} dimensions.")
    value = cast(xp.asarray(value), a.dtype)
    if xp is not np:
        return xp.broadcast_to(value, a.shape)
    filled = editable(a)
    filled[...] = value
    return filled


@kernel("zero_", **_COPIES, scatters=True, allows_overlap=True)
def zero(xp: Any, a: Array, /) -> Array:
    return fill(xp, a, 0)


@kernel(
    "cat",
    "concat",
    "concatenate",
    promote=Promote.COMMON,
    host=Host.MOVES,
    layout=layouts.channels_last_if_all,
    node="CatBackward0",
)
def cat(xp: Any, tensors: list[Array], dim: int) -> Array:
    if not tensors:
        raise ValueError("torch.cat(): expected a non-empty list of Tensors")
    for position, tensor in enumerate(tensors):
        if tensor.ndim == 0:
            raise RuntimeError(f"zero-dimensional tensor (at position {position}) cannot be concatenated")
    # A tensor of shape (0,) may join any others.
    first, *rest = [tensor for tensor in tensors if tensor.shape != (0,)] or tensors[:1]
    if first.shape == (0,):
        return first
    dim = wrap_dim(dim, first.ndim)
    for tensor in rest:
        if tensor.ndim != first.ndim:
            raise RuntimeError(f"Tensors must have same number of dimensions: got {first.ndim} and {tensor.ndim}")
        if (tensor.shape[:dim], tensor.shape[dim + 1 :]) != (first.shape[:dim], first.shape[dim + 1 :]):
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension {dim}: {list(first.shape)} and {list(tensor.shape)}"
            )
    return xp.concatenate([first, *rest], dim)


def _stack_layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    """PyTorch concatenates along `dim`, and views that dimension as two."""
    dim = wrap_dim(call["dim"], len(shape))
    if dim == len(shape) - 1:
        return None
    joined = (*shape[:dim], shape[dim] * shape[dim + 1], *shape[dim + 2 :])
    steps = layouts.channels_last_if_all(call, joined, position)
    return None if steps is None else (*steps[:dim], shape[dim + 1] * steps[dim], *steps[dim:])


def check_stackable(shapes: list[Any]) -> None:
    for position, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(shapes[0])} at entry 0 "
                f"and {list(shape)} at entry {position}"
            )


@kernel("stack", promote=Promote.COMMON, host=Host.MOVES, layout=_stack_layout)
def stack(xp: Any, tensors: list[Array], dim: int) -> Array:
    if not tensors:
        raise RuntimeError("stack expects a non-empty TensorList")
    dim = wrap_dim(dim, tensors[0].ndim + 1)
    check_stackable([tensor.shape for tensor in tensors])
    return np.array(tensors) if xp is np and dim == 0 else xp.stack(tensors, dim)
