"""Max pooling over fixed, adaptive and random windows, and its inverse.

A window's winner is its last NaN, or else its first maximum, and the winner takes all the gradient. Winners are named
by their flat position in the spatial dimensions.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.sizes import Shape, less
from tshim._ops.by_products import kept
from tshim._ops.helpers import Array, conformed, divide, index_dtype, require_within
from tshim._ops.multiplying import on_cpu
from tshim._ops.slopes import with_slope
from tshim._ops.vision import formats
from tshim._ops.vision.arguments import adaptive_size, check_image, per_axis, pooling_windows
from tshim._ops.vision.average_pooling import adaptive_table, even_windows
from tshim._ops.vision.windows import Windows, counts, inner_axes, patches, take, taps
from tshim._registry import kernel, layouts

Pair = tuple[Array, Array]
# With masks, XLA searches a window again for each of its elements. Beyond this many, a scatter is the faster gradient.
_FEW_CELLS = 4


def _positions(lengths: Shape) -> Array:
    return lax.iota(np.int32, math.prod(lengths)).reshape(lengths)


def _flat(x: Array, rank: int) -> Array:
    return x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))


def _read(rank: int, x: Array, places: Array) -> Array:
    """The elements of `x` at flat positions, or 0 for a position that is past the end."""
    found = jnp.take_along_axis(_flat(x, rank), _flat(places, rank), -1, mode="fill", fill_value=0)
    return found.reshape(places.shape)


def _spread(lengths: Shape, x: Array, places: Array, add: bool = True) -> Array:
    """The adjoint of `_read`. Without `add`, one of the elements that share a position replaces the others."""
    rows = math.prod(x.shape[: -len(lengths)])
    places = places.reshape(rows, math.prod(x.shape[-len(lengths) :]))
    slots = jnp.zeros((rows, math.prod(lengths)), x.dtype).at[
        lax.broadcasted_iota(places.dtype, places.shape, 0), places
    ]
    found = (slots.add if add else slots.set)(x.reshape(places.shape), mode="drop")
    return found.reshape(*x.shape[: -len(lengths)], *lengths)


def _read_inside(rank: int, x: Array, places: Array) -> Array:
    """`_read`, with one 32-bit index for each element: XLA's CPU backend spends more on wider ones than on the sums."""
    if type(x.size) is not int or not 0 < x.size < 2**31 or not on_cpu():
        return _read(rank, x, places)
    plane, planes = math.prod(x.shape[-rank:]), x.shape[:-rank]
    flat = jnp.where(places < plane, _positions((*planes, *(1,) * rank)) * plane + places, x.size)
    along = lax.GatherDimensionNumbers(offset_dims=(), collapsed_slice_dims=(0,), start_index_map=(0,))
    return lax.gather(x.ravel(), flat[..., None], along, (1,), mode="fill", fill_value=0)


def _select(windows: Windows, x: Array, places: Array) -> Array:
    """`_read`, for windows that lie side by side. Positions count from 1 here, since padding is 0."""
    inner, own = inner_axes(len(windows)), patches(_positions(x.shape[-len(windows) :]) + 1, windows)
    # Fused with the reshape that follows it, the adjoint would divide to find each element.
    cells = lax.optimization_barrier(patches(x, windows)) if on_cpu() else patches(x, windows)
    return jnp.where(jnp.expand_dims(places + 1, inner) == own, cells, 0).sum(inner)


def _winners_along(values: Array, places: Array, axis: int, nowhere: int) -> Pair:
    best = values.max(axis, keepdims=True)
    first = jnp.where(values == best, places, nowhere).min(axis)
    last_nan = jnp.where(values != values, places, -1).max(axis)
    best = best.squeeze(axis)
    if jnp.issubdtype(values.dtype, jnp.floating):
        best = jnp.where(last_nan < 0, best, np.nan)
    return best, jnp.where(last_nan < 0, first, last_nan)


def _winners_among(values: list[Array], places: list[Array], nowhere: int) -> Pair:
    best, place = values[0], places[0]
    for rival, its_place in zip(values[1:], places[1:], strict=True):
        wins = (rival > best) | (rival != rival)
        best, place = jnp.where(wins, rival, best), jnp.where(wins | (place == nowhere), its_place, place)
    return best, place


def _pool(x: Array, windows: Windows) -> Pair:
    rank, floating = len(windows), jnp.issubdtype(x.dtype, jnp.floating)
    lowest, nowhere = -np.inf if floating else np.iinfo(x.dtype).min, math.prod(x.shape[-rank:])
    values, places = lax.stop_gradient(x), _positions(x.shape[-rank:])
    # One axis at a time, the last first, finds the same winners as a row-major search of the whole window.
    for axis in reversed(windows):
        one = {axis: windows[axis]}
        if windows[axis].is_wide:
            values, places = _winners_along(patches(values, one, lowest), patches(places, one, nowhere), axis, nowhere)
        else:
            values, places = _winners_among(taps(values, one, lowest), taps(places, one, nowhere), nowhere)
    places = jnp.broadcast_to(places, values.shape)
    if floating:
        tiled = all(w.tiles and not (w.before or w.is_wide) for w in windows.values())
        tiled = tiled and not less(_FEW_CELLS, math.prod(w.size for w in windows.values()))
        slope = functools.partial(_select, windows) if tiled else functools.partial(_read_inside, rank)
        values = with_slope(slope, values, x, kept(places))
    return values, places.astype(index_dtype())


def max_pool_with_indices(
    rank: int, x: Array, /, kernel_size: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool
) -> Pair:
    return _pool(x, pooling_windows(x, rank, kernel_size, stride, padding, dilation, ceil_mode))


def max_pool(
    rank: int, x: Array, /, kernel_size: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool
) -> Array:
    return max_pool_with_indices(rank, x, kernel_size, stride, padding, dilation, ceil_mode)[0]


def max_pool_backward(
    rank: int,
    grad: Array,
    x: Array,
    /,
    kernel_size: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    ceil_mode: bool,
    indices: Array,
) -> Array:
    pooled = (*x.shape[:-rank], *counts(pooling_windows(x, rank, kernel_size, stride, padding, dilation, ceil_mode)))
    grad, indices = conformed(grad, pooled), conformed(indices, pooled)
    if grad.shape != pooled or grad.dtype != x.dtype:
        raise RuntimeError(f"Expected grad_output to be {x.dtype}{list(pooled)}, not {grad.dtype}{list(grad.shape)}")
    _check_indices(indices, grad)
    return _spread(x.shape[-rank:], grad, indices)


def adaptive_max_pool(rank: int, x: Array, /, output_size: Shape) -> Pair:
    check_image(x, rank, empty=x.ndim == rank + 1)
    size, lengths = adaptive_size(output_size, rank), x.shape[-rank:]
    if 0 in size:
        return jnp.zeros((*x.shape[:-rank], *size), x.dtype), jnp.zeros((*x.shape[:-rank], *size), index_dtype())
    if windows := even_windows(lengths, size):
        return _pool(x, windows)
    values, places = lax.stop_gradient(x), _positions(lengths)
    for axis in reversed(range(-rank, 0)):
        table, _ = adaptive_table(lengths[axis], size[axis])
        values, places = _winners_along(take(values, table, axis), take(places, table, axis), axis, math.prod(lengths))
    return with_slope(functools.partial(_read, rank), values, x, places), places.astype(index_dtype())


def _random_starts(samples: Array, length: int, size: int, count: int) -> Array:
    """Where each window starts along one axis: at even steps from a random phase, the last one at the very end."""
    step = divide(jnp.asarray(length - size, samples.dtype), jnp.asarray(max(count - 1, 1), samples.dtype))
    stops = jnp.arange(count)
    marks = ((stops.astype(samples.dtype) + samples[..., None]) * step).astype(np.int32)
    return jnp.where(stops == count - 1, length - size, jnp.minimum(marks - marks[..., :1], length - size))


def fractional_max_pool(rank: int, x: Array, /, kernel_size: Shape, output_size: Shape, random_samples: Array) -> Pair:
    check_image(x, rank)
    window, size = per_axis("kernel_size", kernel_size, rank, repeat=False), adaptive_size(output_size, rank)
    planes, lengths = x.shape[:-rank], x.shape[-rank:]
    spare = 1 if rank == 2 else 0  # PyTorch wants one more element along each axis of a volume
    if any(k < 1 or k + count - spare > length for k, count, length in zip(window, size, lengths, strict=True)):
        raise RuntimeError(f"{list(size)} windows of size {list(window)} do not fit in an input of {list(lengths)}")
    batch = planes[0] if len(planes) == 2 else 1
    given = random_samples.shape
    if random_samples.dtype != x.dtype or given[1:] != (planes[-1], rank) or less(given[0], batch):
        wanted = f"{x.dtype}{[batch, planes[-1], rank]}"
        raise RuntimeError(f"Expected _random_samples to be {wanted}, but got {random_samples.dtype}{list(given)}")
    samples = random_samples[:batch].reshape(*planes, rank)
    samples = samples[..., ::-1] if rank == 2 else samples  # an image's samples are for its width first
    corners = jnp.zeros(planes, np.int32)
    for axis in range(rank):
        starts = _random_starts(samples[..., axis], lengths[axis], window[axis], size[axis])
        corners = corners[..., None] * lengths[axis] + starts.reshape(*planes, *(1,) * axis, size[axis])
    offsets = _positions(lengths)[tuple(map(slice, window))].ravel()
    places = _flat(corners, rank)[..., None] + offsets
    candidates = _read(1, _flat(lax.stop_gradient(x), rank), _flat(places, 2)).reshape(places.shape)
    values, places = (
        part.reshape(corners.shape) for part in _winners_along(candidates, places, -1, math.prod(lengths))
    )
    return with_slope(functools.partial(_read, rank), values, x, places), places.astype(index_dtype())


def _check_indices(indices: Array, x: Array) -> None:
    if indices.dtype != index_dtype():
        raise RuntimeError(f"elements in indices should be type int64, but got {indices.dtype}")
    if indices.shape != x.shape:
        raise RuntimeError(f"Expected shape of indices to be {list(x.shape)}, but got {list(indices.shape)}")


def max_unpool(
    rank: int, x: Array, indices: Array, /, output_size: Shape, stride: Shape = (1, 1), padding: Shape = (0, 0)
) -> Array:
    check_image(x, rank)
    _check_indices(indices, x)
    per_axis("padding", padding, rank, repeat=False)
    if min(per_axis("stride", stride, rank, repeat=False)) < 1:
        raise RuntimeError(f"strides should be greater than zero, but got {list(stride)}")
    size = adaptive_size(output_size, rank)
    if 0 in size:
        return jnp.zeros((*x.shape[:-rank], *size), x.dtype)
    message = f"Found an invalid max index: {{}}. The output has size {list(size)}."
    require_within(jnp, indices, 0, math.prod(size), RuntimeError, message)
    # Where an index repeats, one value lands there and every one of them gets the gradient.
    return with_slope(functools.partial(_spread, size), _spread(size, lax.stop_gradient(x), indices, False), x, indices)


def _define(name: str, function: Any, rank: int, **options: Any) -> None:
    kernel(name.format(rank), **{"accepts": dtypes.FLOATS} | options)(functools.partial(function, rank))


_VALUES_ALONE: dict[str, Any] = {"saves": ("x",), "has_by_products": True}
_ONE_ROW: dict[str, Any] = {"node": "SqueezeBackward1", "layout": formats.like_input(1), "saves": ("x", 1)}
_define("max_pool{}d", max_pool, 1, node="SqueezeBackward1", **_VALUES_ALONE)
_define("max_pool{}d_with_indices", max_pool_with_indices, 1, accepts=dtypes.REALS, **_ONE_ROW)
_define("adaptive_max_pool{}d", adaptive_max_pool, 1, **_ONE_ROW)
for _rank, _layout in ((2, formats.like_input(2)), (3, formats.of_max_pool3d)):
    _node = f"MaxPool{_rank}DWithIndicesBackward0"
    _define("max_pool{}d", max_pool, _rank, accepts=dtypes.REALS, layout=_layout, node=_node, **_VALUES_ALONE)
    _define("max_pool{}d_with_indices", max_pool_with_indices, _rank, accepts=dtypes.REALS, layout=_layout)
    _define("max_pool{}d_with_indices_backward", max_pool_backward, _rank, layout=formats.like_input(_rank))
    _define("fractional_max_pool{}d", fractional_max_pool, _rank, constant=("random_samples",))
    _kept = _layout if _rank == 2 else layouts.contiguous
    _define("adaptive_max_pool{}d", adaptive_max_pool, _rank, layout=_kept)
    _define("max_unpool{}d", max_unpool, _rank, layout=_kept)
