"""Average pooling, over fixed and adaptive windows."""

import functools
import math
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.sizes import Shape, is_symbolic, less
from tshim._ops.helpers import Array, divide
from tshim._ops.vision import formats
from tshim._ops.vision.arguments import adaptive_size, check_dtype, check_image, pooling_windows
from tshim._ops.vision.windows import Window, Windows, inner_axes, patches, sliding, take, taps
from tshim._registry import kernel, layouts


def _along(vector: Array, axis: int) -> Array:
    return vector.reshape(*vector.shape, *(1,) * (-1 - axis))


def _window_sums(x: Array, windows: Windows) -> Array:
    if all(window.tiles for window in windows.values()):
        return patches(x, windows).sum(inner_axes(len(windows)))
    for axis, window in windows.items():
        one = {axis: window}
        x = patches(x, one).sum(axis) if window.is_wide else functools.reduce(operator.add, taps(x, one))
    return x


def _covered(window: Window, length: int, with_padding: bool) -> Array:
    """How many elements each stop averages. What `ceil_mode` adds beyond the padding never counts."""
    starts = jnp.arange(window.count) * window.stride - window.before
    margin = window.before if with_padding else 0
    return jnp.minimum(starts + window.size, length + margin) - jnp.maximum(starts, -margin)


def avg_pool(
    rank: int,
    x: Array,
    /,
    kernel_size: Shape,
    stride: Shape,
    padding: Shape,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Array:
    windows = pooling_windows(x, rank, kernel_size, stride, padding, (1,), ceil_mode)
    if divisor_override == 0:
        raise RuntimeError("divisor must be not zero")
    if rank == 3 and any(less(x.shape[axis], window.size) for axis, window in windows.items()):
        raise RuntimeError(f"an input of size {list(x.shape)} is smaller than kernel size {list(kernel_size)}")
    covered = (_along(_covered(window, x.shape[axis], count_include_pad), axis) for axis, window in windows.items())
    sums, divisor = _window_sums(x, windows), jnp.asarray(divisor_override or math.prod(covered), x.dtype)
    return divide(sums, divisor) if x.dtype.kind == "f" else lax.div(sums, jnp.broadcast_to(divisor, sums.shape))


def even_windows(lengths: Shape, size: Shape) -> Windows | None:
    """The fixed windows that adaptive pooling comes to, if each output size divides its length."""
    if any(length % count != 0 for length, count in zip(lengths, size, strict=True)):
        return None
    steps = [length // count for length, count in zip(lengths, size, strict=True)]
    return sliding(lengths, steps, steps, (1,) * len(size), (0,) * len(size))


def adaptive_table(length: int, count: int) -> tuple[Array, Array]:
    """The positions in each of `count` windows, and how many it has. A short window repeats its last position."""
    xp: Any = jnp if is_symbolic(length) or is_symbolic(count) else np
    stops = xp.arange(count)
    starts, ends = stops * length // count, -(-(stops + 1) * length // count)
    widest = (ends - starts).max() if xp is np else length // count + 2
    return xp.minimum(starts[:, None] + xp.arange(widest), ends[:, None] - 1), ends - starts


def adaptive_avg_pool(rank: int, x: Array, /, output_size: Shape) -> Array:
    check_dtype(f"adaptive_avg_pool{rank}d", x, dtypes.FLOATS)
    check_image(x, rank, empty=rank < 3 or x.ndim == 4)
    size, lengths = adaptive_size(output_size, rank), x.shape[-rank:]
    if 0 in size:
        return jnp.zeros((*x.shape[:-rank], *size), x.dtype)
    if windows := even_windows(lengths, size):
        return divide(_window_sums(x, windows), jnp.asarray(math.prod(lengths) // math.prod(size), x.dtype))
    divisor = 1
    for axis in range(-rank, 0):
        table, held = adaptive_table(lengths[axis], size[axis])
        x = jnp.where(_along(jnp.arange(table.shape[1]) < held[:, None], axis), take(x, table, axis), 0).sum(axis)
        divisor = divisor * _along(held, axis)
    return divide(x, jnp.asarray(divisor, x.dtype))


def adaptive_avg_pool_or_mean(rank: int, x: Array, /, output_size: Shape) -> Array:
    """Pooling to a single element is a mean, which takes complex numbers and any leading dimensions."""
    if output_size != (1,) * rank or x.ndim < rank:
        return adaptive_avg_pool(rank, x, output_size)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        raise RuntimeError(f"a mean needs a floating point or complex dtype, but got {x.dtype}")
    return x.mean(tuple(range(-rank, 0)), keepdims=True)


def _adaptive_node(call: dict[str, Any]) -> str:
    size = call["output_size"]
    return "MeanBackward1" if set(size) == {1} else f"AdaptiveAvgPool{len(size)}DBackward0"


def _volume_layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return formats.like_input(3)(call, shape, position) if shape[-3:] == (1, 1, 1) else None


def _define(name: str, function: Any, rank: int, **options: Any) -> None:
    kernel(name, opmath=True, **{"layout": formats.like_input(rank)} | options)(functools.partial(function, rank))


_define("avg_pool1d", avg_pool, 1, accepts=dtypes.FLOATS | {dtypes.int64}, node="SqueezeBackward1")
_define("avg_pool2d", avg_pool, 2, accepts=dtypes.FLOATS | {dtypes.int64})
_define(
    "avg_pool3d",
    avg_pool,
    3,
    accepts=dtypes.FULL_FLOATS | {dtypes.int64},
    accelerators_accept=dtypes.HALVES,
    layout=layouts.contiguous,
)
_define("adaptive_avg_pool1d", adaptive_avg_pool_or_mean, 1, node="SqueezeBackward1")
_define("adaptive_avg_pool2d", adaptive_avg_pool_or_mean, 2, node=_adaptive_node)
_define("adaptive_avg_pool3d", adaptive_avg_pool_or_mean, 3, node=_adaptive_node, layout=_volume_layout)
_define("_adaptive_avg_pool2d", adaptive_avg_pool, 2)
_define("_adaptive_avg_pool3d", adaptive_avg_pool, 3, layout=layouts.contiguous)
