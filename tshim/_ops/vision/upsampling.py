"""Resizing, one axis at a time: nearest, linear, cubic, and their antialiased forms."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.sizes import Shape, is_symbolic, less
from tshim._ops.helpers import Array
from tshim._ops.vision import filters, formats
from tshim._ops.vision.arguments import per_axis
from tshim._ops.vision.filters import Axis, Table
from tshim._ops.vision.slopes import with_slope
from tshim._ops.vision.windows import take
from tshim._registry import kernel, layouts

# By axis, counted from the end. The last is resized first.
Axes = dict[int, Axis]
Resize = Callable[[Array, Axes], Array]

# For an image with a height and width that add up to no more than this, PyTorch uses another nearest kernel.
_SMALL_IMAGE = 128


def _stretches(axis: Axis) -> bool:
    """Whether the scale factor disagrees with the sizes. PyTorch's backward pass may then not mirror its forward."""
    return axis.factor is not None and axis.length * axis.factor != axis.count


def _pick(exact: bool, x: Array, axes: Axes) -> Array:
    for dim, axis in axes.items():
        times = axis.count // axis.length
        if axis.count == times * axis.length and not _stretches(axis) and times & (times - 1) == 0:
            x = jnp.repeat(x, times, dim)  # a broadcast, whose derivative is a sum and not a scatter
        else:
            x = take(x, filters.nearest(axis, exact), dim)
    return x


def _nearest(exact: bool, x: Array, axes: Axes) -> Array:
    # Where the size stays or doubles, PyTorch ignores the scale factor: always in backward, and for small images.
    rounded = {
        dim: axis._replace(factor=None) if not exact and axis.count in (axis.length, 2 * axis.length) else axis
        for dim, axis in axes.items()
    }
    small = len(axes) == 2 and not less(_SMALL_IMAGE, sum(axis.count for axis in axes.values()))
    if small or x.dtype == np.uint8 or not any(map(_stretches, axes.values())):
        return _pick(exact, x, rounded if small else axes)
    return with_slope(lambda change: _pick(exact, change, rounded), _pick(exact, lax.stop_gradient(x), axes), x)


def _weighted(x: Array, table: Table, dim: int) -> Array:
    trailing = (1,) * (-1 - dim)
    weights = table.weights.astype(x.dtype).reshape(*table.weights.shape, *trailing)
    if table.live is None:
        terms = (take(x, positions, dim) * weights[:, tap] for tap, positions in enumerate(table.positions.T))
        return functools.reduce(operator.add, terms)
    taken = jnp.where(table.live.reshape(weights.shape), take(x, table.positions, dim), 0)
    return (taken * weights).sum(dim)


def _filter(table_of: Callable[[Axis], Table], x: Array, axes: Axes) -> Array:
    for dim, axis in axes.items():
        x = _weighted(x, table_of(axis), dim)
    return x


def _filter_bytes(table_of: Callable[[Axis], Table], x: Array, axes: Axes) -> Array:
    """In fixed point, rounding to bytes after each axis."""
    for dim, axis in axes.items():
        table, bits = filters.fixed_point(table_of(axis._replace(real=np.float64)))
        sums = _weighted(x.astype(np.int32), table, dim) + (1 << bits >> 1)
        x = jnp.clip(sums >> bits, 0, 255).astype(np.uint8)
    return x


def _interpolate(table_of: Callable[[Axis], Table], x: Array, axes: Axes) -> Array:
    changed = {dim: axis for dim, axis in axes.items() if axis.length != axis.count}
    if x.dtype == np.uint8:
        return _filter_bytes(table_of, x, changed)
    # An axis that keeps its size is skipped by the antialiased forward passes, and by backward only if all do.
    forward = axes if table_of in (filters.linear, filters.cubic) else changed
    if table_of is filters.linear or not any(
        _stretches(axes[dim]) or axes[dim].align_corners for dim in axes.keys() - changed
    ):
        return _filter(table_of, x, forward)
    backward = functools.partial(_filter, table_of, axes=axes if changed else {})
    return with_slope(backward, _filter(table_of, lax.stop_gradient(x), forward), x)


def _resize(
    resize: Resize, rank: int, x: Array, size: Shape, factors: Sequence[float | None], align_corners: bool
) -> Array:
    if x.ndim != rank + 2 or x.shape[1] == 0:
        raise RuntimeError(f"Non-empty {rank + 2}D data tensor expected, but got one of size {list(x.shape)}")
    size, lengths = per_axis("output_size", size, rank, repeat=False), x.shape[2:]
    if any(less(count, 1) for count in (*lengths, *size)):
        raise RuntimeError(f"Input and output sizes should be greater than 0, but got {list(lengths)} and {list(size)}")
    if any(map(is_symbolic, (*lengths, *size))):
        raise NotImplementedError("resizing along a dimension of symbolic size is not implemented")
    real = np.float64 if x.dtype == np.float64 else np.float32
    dims = reversed(range(-rank, 0))
    return resize(x, {dim: Axis(lengths[dim], size[dim], factors[dim], align_corners, real) for dim in dims})


def upsample(
    resize: Resize,
    rank: int,
    x: Array,
    /,
    output_size: Shape,
    align_corners: bool = False,
    scales: float | None = None,
    scales_d: float | None = None,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Array:
    factors = (scales,) if rank == 1 else (scales_d, scales_h, scales_w)
    return _resize(resize, rank, x, output_size, factors, align_corners)


def upsample_vec(
    resize: Resize,
    rank: int,
    x: Array,
    /,
    output_size: Shape | None,
    scale_factors: tuple[float, ...] | None,
    align_corners: bool = False,
) -> Array:
    if output_size is not None and scale_factors is None:
        return _resize(resize, rank, x, output_size, (None,) * rank, align_corners)
    if output_size is not None or scale_factors is None:
        raise RuntimeError("Must specify exactly one of output_size and scale_factors")
    if len(scale_factors) != len(x.shape[2:]) or not all(map(math.isfinite, scale_factors)):
        raise RuntimeError(f"cannot scale an input of size {list(x.shape)} by the factors {list(scale_factors)}")
    size = tuple(int(length * factor) for length, factor in zip(x.shape[2:], scale_factors, strict=True))
    return _resize(resize, rank, x, size, scale_factors, align_corners)


def _define(name: str, resize: Resize, rank: int, accepts: frozenset[dtypes.dtype]) -> None:
    node = name.title().replace("_", "") + "Backward0"
    layout = formats.like_input(rank) if rank > 1 else layouts.contiguous
    options: dict[str, Any] = {"accepts": accepts, "opmath": True, "layout": layout, "node": node, "saves": ()}
    kernel(f"{name}.default", **options)(functools.partial(upsample, resize, rank))
    kernel(f"{name}.vec", **options)(functools.partial(upsample_vec, resize, rank))


_BYTES = frozenset({dtypes.uint8})
for _rank in (1, 2, 3):
    _define(f"upsample_nearest{_rank}d", functools.partial(_nearest, False), _rank, dtypes.FLOATS | _BYTES)
    _define(f"_upsample_nearest_exact{_rank}d", functools.partial(_nearest, True), _rank, dtypes.FLOATS | _BYTES)
for _name, _table_of, _rank, _accepts in (
    ("upsample_linear1d", filters.linear, 1, dtypes.FLOATS),
    ("upsample_bilinear2d", filters.linear, 2, dtypes.FLOATS | _BYTES),
    ("upsample_trilinear3d", filters.linear, 3, dtypes.FLOATS),
    ("upsample_bicubic2d", filters.cubic, 2, dtypes.FLOATS | _BYTES),
    ("_upsample_bilinear2d_aa", filters.smooth_linear, 2, dtypes.FULL_FLOATS | _BYTES),
    ("_upsample_bicubic2d_aa", filters.smooth_cubic, 2, dtypes.FULL_FLOATS | _BYTES),
    ("_upsample_lanczos2d_aa", filters.lanczos, 2, dtypes.FULL_FLOATS | _BYTES),
):
    _define(_name, functools.partial(_interpolate, _table_of), _rank, _accepts)
