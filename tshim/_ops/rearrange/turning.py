"""Flipping, rolling and rotating."""

from typing import Any

from tshim._core import dtypes, formats
from tshim._core.sizes import Shape, wrap_dim, wrap_dims
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._registry import Host, aten, composite, kernel, layouts


@kernel("flip", accepts=dtypes.STANDARD, host=Host.MOVES, layout=layouts.like_first)
def flip(xp: Any, x: Array, /, dims: Shape) -> Array:
    return xp.flip(x, wrap_dims(dims, x.ndim)[: x.ndim])


@composite("fliplr")
def fliplr(self: Tensor) -> Tensor:
    if self.ndim < 2:
        raise RuntimeError("fliplr: Input must be >= 2-d.")
    return aten.flip(self, (1,))


@composite("flipud")
def flipud(self: Tensor) -> Tensor:
    if self.ndim < 1:
        raise RuntimeError("flipud: Input must be >= 1-d.")
    return aten.flip(self, (0,))


def _rolled_layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return layouts.channels_last_if_first(call, shape, position) if call["dims"] else None


@kernel("roll", host=Host.MOVES, dynamic=("shifts",), layout=_rolled_layout)
def roll(xp: Any, x: Array, /, shifts: Shape, dims: Shape) -> Array:
    if not dims and len(shifts) == 1:
        return roll(xp, x.reshape(-1), shifts, (0,)).reshape(x.shape)
    if not shifts or len(shifts) != len(dims):
        raise RuntimeError(f"roll: shifts and dimensions must align, but there are {len(shifts)} and {len(dims)}")
    if x.size == 0:
        return xp.copy(x)
    if x.ndim == 0:
        raise IndexError(f"Dimension specified as {dims[0]} but tensor has no dimensions")
    for shift, dim in zip(shifts, dims, strict=True):
        x = xp.roll(x, shift, wrap_dim(dim, x.ndim))
    return x


@composite("rot90")
def rot90(self: Tensor, k: int, dims: Shape) -> Tensor:
    ndim = self.ndim
    if len(dims) != 2 or ndim < 2:
        raise RuntimeError(f"rot90 turns 2 dims of a tensor, but got {len(dims)} dims and a tensor that has {ndim}")
    if not all(-ndim <= dim < ndim for dim in dims) or dims[0] % ndim == dims[1] % ndim:
        raise RuntimeError(f"rot90: {list(dims)} are not two different dims of a tensor that has {ndim}")
    if k % 2:
        return aten.flip(self, (dims[k % 4 == 1],)).transpose_(*dims)
    return aten.flip(self, dims) if k % 4 else self.clone(memory_format=formats.contiguous_format)
