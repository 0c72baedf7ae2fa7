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
from tshim._core.formats import channels_last, channels_last_3d
from tshim._core.sizes import Shape, equal, less
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.multiplying import on_cpu
from tshim._ops.slopes import with_slope
from tshim._ops.vision import filters
from tshim._ops.vision.arguments import per_axis, scaled_length
from tshim._ops.vision.filters import Axis, Table
from tshim._ops.vision.windows import take
from tshim._registry import aten, composite, kernel, layouts

# By axis, counted from the end. The last is resized first.
Axes = dict[int, Axis]
# One scale factor for each axis, or none at all. A factor of 0 stands for none.
Factors = Sequence[float]

# An image is small if its new height and width add up to no more than this.
_SMALL_IMAGE = 128
_FEW_TAPS = 24
_BYTES = frozenset({dtypes.uint8})


def _axes(x: Array, rank: int, size: Shape, factors: Factors, align_corners: bool) -> Axes:
    if x.ndim != rank + 2 or x.shape[1] == 0:
        raise RuntimeError(f"Non-empty {rank + 2}D data tensor expected, but got one of size {list(x.shape)}")
    size, lengths = per_axis("output_size", size, rank, repeat=False), x.shape[2:]
    if any(less(count, 1) for count in (*lengths, *size)):
        raise RuntimeError(f"Input and output sizes should be greater than 0, but got {list(lengths)} and {list(size)}")
    real, factors = np.float64 if x.dtype == np.float64 else np.float32, factors or (0,) * rank
    return {dim: Axis(lengths[dim], size[dim], factors[dim], align_corners, real) for dim in range(-1, -1 - rank, -1)}


def _pick(tables: dict[int, Array], x: Array) -> Array:
    for dim, table in tables.items():
        times = table.shape[0] // x.shape[dim]
        # A repeat is a broadcast, whose derivative is a sum and not a scatter.
        repeats = isinstance(table, np.ndarray) and np.array_equal(table, np.arange(x.shape[dim]).repeat(times))
        x = jnp.repeat(x, times, dim) if repeats else take(x, table, dim)
    return x


@kernel(
    "_resize_nearest(Tensor self, int rank, SymInt[] size, float[] factors, bool exact, bool packed) -> Tensor",
    accepts=dtypes.FLOATS | _BYTES,
    opmath=True,
    layout=layouts.channels_last_if_first,
    node=lambda call: f"UpsampleNearest{'Exact' * call['exact']}{call['rank']}DBackward0",
    saves=(),
)
def _resize_nearest(x: Array, /, rank: int, size: Shape, factors: Factors, exact: bool, packed: bool) -> Array:
    """PyTorch's direct kernels serve `packed` channels, small images, and every backward pass."""
    axes = _axes(x, rank, size, factors, False)
    direct = packed or (rank == 2 and not less(_SMALL_IMAGE, sum(size)))
    forward, backward = ({d: filters.nearest(a, exact, way) for d, a in axes.items()} for way in (direct, True))
    if x.dtype == np.uint8:
        return _pick(forward, x)
    return with_slope(functools.partial(_pick, backward), _pick(forward, lax.stop_gradient(x)), x)


def _nearest(exact: bool, rank: int, x: Tensor, size: Shape, factors: Factors, align_corners: bool) -> Any:
    order = {4: channels_last, 5: channels_last_3d}.get(x.ndim)
    packed = order is not None and less(3, x.shape[1]) and x._spec.is_contiguous(order)
    return aten._resize_nearest(x, rank, size, factors, exact, packed)


def _weighted(x: Array, table: Table, dim: int, is_slope: bool = False) -> Array:
    """Taps are read one by one, which XLA fuses. For a derivative or a wide filter they are one gather."""
    shape = (*table.weights.shape, *(1,) * (-1 - dim))
    weights, taps = table.weights.astype(x.dtype).reshape(shape), table.positions.shape[1]
    live = np.ones((1, taps), bool) if table.live is None else table.live.reshape(shape)
    if type(taps) is not int or taps > _FEW_TAPS or (is_slope and (on_cpu() or table.live is not None)):
        taken = take(x, table.positions, dim)
        return ((taken if table.live is None else jnp.where(live, taken, 0)) * weights).sum(dim)
    terms = (jnp.where(live[:, tap], take(x, table.positions[:, tap], dim), 0) * weights[:, tap] for tap in range(taps))
    return functools.reduce(operator.add, terms)


def _filter(table_of: Callable[[Axis], Table], axes: Axes, x: Array, is_slope: bool = False) -> Array:
    for dim, axis in axes.items():
        x = _weighted(x, table_of(axis), dim, is_slope)
    return x


def _filter_bytes(table_of: Callable[[Axis], Table], axes: Axes, x: Array) -> Array:
    """In fixed point, rounding to bytes after each axis."""
    for dim, axis in axes.items():
        table, bits = filters.fixed_point(axis.xp, table_of(axis._replace(real=np.float64)))
        sums = _weighted(x.astype(np.int32), table, dim) + (1 << bits >> 1)
        x = jnp.clip(sums >> bits, 0, 255).astype(np.uint8)
    return x


def _interpolate(
    table_of: Callable[[Axis], Table], rank: int, x: Array, size: Shape, factors: Factors, align_corners: bool
) -> Array:
    axes = _axes(x, rank, size, factors, align_corners)
    changed = {dim: axis for dim, axis in axes.items() if not equal(axis.length, axis.count)}
    if x.dtype == np.uint8:
        return _filter_bytes(table_of, changed, x)
    # An axis may keep its size although its factor is not 1. PyTorch's antialiased kernels skip it in forward only.
    # Its bicubic kernel skips it in backward only, and only if no axis changes.
    found = _filter(table_of, axes if table_of in (filters.linear, filters.cubic) else changed, lax.stop_gradient(x))
    backward = {} if table_of is filters.cubic and not changed else axes
    return with_slope(functools.partial(_filter, table_of, backward, is_slope=True), found, x)


def by_size(
    resize: Callable[..., Any],
    rank: int,
    x: Any,
    /,
    output_size: Shape,
    align_corners: bool = False,
    scales: float | None = None,
    scales_d: float | None = None,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Any:
    factors = (scales,) if rank == 1 else (scales_d, scales_h, scales_w)
    return resize(rank, x, output_size, [factor or 0 for factor in factors], align_corners)


def by_size_or_factors(
    resize: Callable[..., Any],
    rank: int,
    x: Any,
    /,
    output_size: Shape | None,
    scale_factors: Factors | None,
    align_corners: bool = False,
) -> Any:
    if output_size is not None and scale_factors is None:
        return resize(rank, x, output_size, (), align_corners)
    if output_size is not None or scale_factors is None:
        raise RuntimeError("Must specify exactly one of output_size and scale_factors")
    if len(scale_factors) != len(x.shape[2:]) or not all(map(math.isfinite, scale_factors)):
        raise RuntimeError(f"cannot scale an input of size {list(x.shape)} by the factors {list(scale_factors)}")
    return resize(rank, x, tuple(map(scaled_length, x.shape[2:], scale_factors)), scale_factors, align_corners)


def _define(kind: Callable[..., Any], name: str, resize: Callable[..., Any], rank: int, **options: Any) -> None:
    kind(f"{name}.default", **options)(functools.partial(by_size, resize, rank))
    kind(f"{name}.vec", **options)(functools.partial(by_size_or_factors, resize, rank))


for _rank in (1, 2, 3):
    _define(composite, f"upsample_nearest{_rank}d", functools.partial(_nearest, False), _rank)
    _define(composite, f"_upsample_nearest_exact{_rank}d", functools.partial(_nearest, True), _rank)
for _name, _table_of, _rank, _accepts in (
    ("upsample_linear1d", filters.linear, 1, dtypes.FLOATS),
    ("upsample_bilinear2d", filters.linear, 2, dtypes.FLOATS | _BYTES),
    ("upsample_trilinear3d", filters.linear, 3, dtypes.FLOATS),
    ("upsample_bicubic2d", filters.cubic, 2, dtypes.FLOATS | _BYTES),
    ("_upsample_bilinear2d_aa", filters.smooth_linear, 2, dtypes.FULL_FLOATS | _BYTES),
    ("_upsample_bicubic2d_aa", filters.smooth_cubic, 2, dtypes.FULL_FLOATS | _BYTES),
    ("_upsample_lanczos2d_aa", filters.lanczos, 2, dtypes.FULL_FLOATS | _BYTES),
):
    _options = {"layout": layouts.channels_last_if_first, "node": f"{_name.title().replace('_', '')}Backward0"}
    _resize = functools.partial(_interpolate, _table_of)
    _define(
        kernel,
        _name,
        _resize,
        _rank,
        accepts=_accepts,
        accelerators_accept=dtypes.HALVES,
        opmath=True,
        saves=(),
        **_options,
    )
