"""Finite differences and the trapezoid rule."""

from typing import Any

import jax.numpy as jnp

from tshim._core import dtypes, sizes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, divide
from tshim._ops.reduction.common import refusing
from tshim._registry import Promote, aten, composite, kernel


def _neighbours(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """`x` without its last slice along `dim`, and without its first."""
    return aten.slice(x, dim, 0, -1), aten.slice(x, dim, 1)


@composite("diff")
def diff(self: Tensor, n: int, dim: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    if self.ndim == 0:
        raise RuntimeError("diff expects input to be at least one-dimensional")
    if n < 0:
        raise RuntimeError(f"diff(): order must be non-negative, not {n}")
    dim = sizes.wrap_dim(dim, self.ndim)
    parts = [part for part in (prepend, self, append) if part is not None]
    for part in parts:
        if part.ndim != self.ndim or any(part.shape[d] != self.shape[d] for d in range(self.ndim) if d != dim):
            raise RuntimeError(
                f"diff expects prepend and append to match the input's shape, {list(self.shape)}, in every dimension "
                f"but {dim}, but one has shape {list(part.shape)}"
            )
    if n == 0:
        return aten.clone(self)
    found = aten.cat(parts, dim) if len(parts) > 1 else self
    for _ in range(n):
        before, after = _neighbours(found, dim)
        found = aten.logical_xor(after, before) if found.dtype is dtypes.bool else aten.sub(after, before)
        if found.shape[dim] == 0:
            break
    return found


def _doubled_areas(y: Tensor, x: Tensor | None, dx: Scalar, dim: int) -> Tensor:
    if y.dtype is dtypes.bool or (x is not None and x.dtype is dtypes.bool):
        raise RuntimeError("trapezoid(): bool is not supported for `x` or `y`")
    if isinstance(dx, (bool, complex)):
        raise RuntimeError(f"trapezoid(): dx must be a real number, not {dx}")
    if x is not None:
        if x.ndim == 1 and x.shape[0] != y.shape[dim]:
            raise RuntimeError(
                f"trapezoid(): There must be one `x` value for each sample point, but there are {x.shape[0]} "
                f"for {y.shape[dim]}"
            )
        if x.ndim == 1:
            x = x.view([size if axis == dim else 1 for axis, size in enumerate(y.shape)])
        before, after = _neighbours(x.view([1] * (y.ndim - x.ndim) + list(x.shape)), dim)
        dx = after - before
    before, after = _neighbours(y, dim)
    return (before + after) * (dx if x is not None else dx * 1.0)


@composite("trapezoid", "trapz")
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Scalar = 1, dim: int = -1) -> Tensor:
    if y.size(dim) == 0:
        return y.new_zeros([size for axis, size in enumerate(y.shape) if axis != dim % y.ndim])
    return aten.sum(_doubled_areas(y, x, dx, dim % y.ndim), dim % y.ndim) / 2


@composite("cumulative_trapezoid")
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, dx: Scalar = 1, dim: int = -1) -> Tensor:
    y.size(dim)  # raises for a dimension that it lacks
    return aten.cumsum(_doubled_areas(y, x, dx, dim % y.ndim), dim % y.ndim) / 2


def _end_slope(near: Array, middle: Array, far: Array, first: Array, second: Array) -> Array:
    """The slope at `near` of the parabola through three values, which lie `first` and then `second` apart."""
    slope = divide(middle - near, first)
    return slope - first * divide(divide(far - middle, second) - slope, first + second)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """The derivative along the last axis. `spacing` is one step, or a vector of coordinates."""
    if spacing.ndim == 0:
        steps = jnp.broadcast_to(spacing, (f.shape[-1] - 1,))
        inner = divide(f[..., 2:] - f[..., :-2], 2 * spacing)
    else:
        steps = jnp.diff(spacing)
        chords, behind, ahead = divide(jnp.diff(f), steps), steps[:-1], steps[1:]
        inner = divide(chords[..., :-1] * ahead + chords[..., 1:] * behind, behind + ahead)
    if edge_order == 1:
        start, end = divide(f[..., 1] - f[..., 0], steps[0]), divide(f[..., -1] - f[..., -2], steps[-1])
    else:
        start = _end_slope(f[..., 0], f[..., 1], f[..., 2], steps[0], steps[1])
        end = _end_slope(f[..., -1], f[..., -2], f[..., -3], -steps[-1], -steps[-2])
    return jnp.concatenate([start[..., None], inner, end[..., None]], -1)


def _check_gradient(call: dict[str, Any]) -> None:
    refusing("gradient", (dtypes.bool, dtypes.uint8))(call)
    spacing = call.get("spacing")
    if isinstance(spacing, list) and any(coordinates.ndim != 1 for coordinates in spacing):
        raise RuntimeError(f"gradient(): expected each element of spacing to have one dimension, but got {spacing}")
    if call["edge_order"] not in (1, 2):
        raise RuntimeError(f"gradient() only supports edge_order=1 and edge_order=2, not {call['edge_order']}")


@kernel("gradient", check=_check_gradient, promote=Promote.FLOAT, operands=("x", "spacing"), opmath=True)
def gradient(x: Array, /, spacing: Any = None, dim: Any = None, edge_order: int = 1) -> list[Array]:
    dims = range(x.ndim) if dim is None else (dim,) if isinstance(dim, int) else dim
    axes = sizes.wrap_dims(dims, x.ndim)
    if not isinstance(spacing, (list, tuple)):
        spacing = [jnp.ones((), x.dtype) if spacing is None else spacing] * len(axes)
    if len(spacing) != len(axes):
        raise RuntimeError(f"gradient(): expected spacing for each of {len(axes)} dimensions, not {len(spacing)}")
    found = []
    for axis, step in zip(axes, spacing, strict=True):
        if x.ndim == 0 or sizes.less(x.shape[axis], edge_order + 1):
            raise RuntimeError(f"gradient(): each dimension size must be at least edge_order+1: {list(x.shape)}")
        if step.ndim and step.size != x.shape[axis]:
            raise RuntimeError(f"gradient(): {step.size} coordinates were given for a dimension of {x.shape[axis]}")
        found.append(jnp.moveaxis(_slopes(jnp.moveaxis(x, axis, -1), step, edge_order), -1, axis))
    return found
