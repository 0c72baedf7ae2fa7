"""torchvision's pooling of regions of interest (RoIs). A row of `rois` is an image's index, then x1, y1, x2 and y2.

A region is cut into bins, and how many points a bin reads can depend on the region's size. So a loop takes one point of
every bin at a time, which needs no more memory than the result.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array, divide, require_within
from tshim._ops.multiplying import on_cpu
from tshim._registry import Promote, kernel


class _Axis(NamedTuple):
    """The points along one axis. `taps(n)` lists the pixels that each bin's nth point reads, with their weights."""

    most: Array
    taps: Callable[[Array], list[tuple[Array, Array]]]


# From the regions' two edges, as columns, the number of bins and the image's length.
Sampler = Callable[[Array, Array, int, int], _Axis]


def _in_bins(length: Array, bins: int) -> Array:
    return divide(length, jnp.asarray(bins, length.dtype))


def _point_count(length: Array, bins: int, ratio: int) -> Array:
    if ratio > 0:
        return jnp.full_like(length, ratio)
    return jnp.where(jnp.isfinite(length), jnp.ceil(_in_bins(length, bins)), 0)


def _interpolating(ratio: int, aligned: bool, start: Array, end: Array, bins: int, size: int) -> _Axis:
    """Evenly spaced points, each between two pixels. One that is over a pixel outside the image counts as zero."""
    start, end = (start - 0.5, end - 0.5) if aligned else (start, end)
    length = end - start if aligned else jnp.maximum(end - start, 1)
    width, count, last = _in_bins(length, bins), _point_count(length, bins, ratio), jnp.asarray(size - 1, start.dtype)

    def taps(n: Array) -> list[tuple[Array, Array]]:
        at = start + jnp.arange(bins, dtype=start.dtype) * width + divide((n.astype(start.dtype) + 0.5) * width, count)
        counts = (n < count) & ~(at < -1) & ~(at > last + 1)
        at = jnp.clip(at, 0, last)
        low = jnp.floor(at)
        pairs = (low, 1 - (at - low)), (jnp.minimum(low + 1, last), at - low)
        return [(pixel.astype(np.int32), jnp.where(counts, share / count, 0)) for pixel, share in pairs]

    return _Axis(ratio if ratio > 0 else jnp.maximum(count.max(), 0).astype(np.int32), taps)


def _whole_pixels(extra: int, inset: int, start: Array, end: Array, bins: int, size: int) -> _Axis:
    """Each pixel that a bin touches. A region has `extra` more than its edges say, and an image `inset` fewer."""
    start, end = lax.round(start), lax.round(end)
    edges = jnp.arange(bins + 1, dtype=start.dtype) * _in_bins(jnp.maximum(end - start + extra, 1), bins)
    first, beyond = (
        jnp.clip(start + edge, 0, jnp.asarray(size - inset, start.dtype)).astype(np.int32)
        for edge in (jnp.floor(edges[:, :-1]), jnp.ceil(edges[:, 1:]))
    )
    share = 1 / (beyond - first).astype(start.dtype)
    return _Axis((beyond - first).max(), lambda n: [(first + n, jnp.where(first + n < beyond, share, 0))])


class _Pooling(NamedTuple):
    """How to read an image of `shape`: (N, H, W, C), or (N, H, W, bins, bins, C) if each bin has its own channels."""

    shape: Shape
    bins: tuple[int, int]
    scale: float
    forward: Sampler
    backward: Sampler

    def fold(
        self, sampler: Sampler, rois: Array, add: Callable[[Any, tuple[Array, ...], Array], Any], total: Any
    ) -> Any:
        """Apply `add(total, index, weights)` for each pixel of each point, in the order of the image's rows."""
        x1, y1, x2, y2 = (rois[:, n : n + 1] * self.scale for n in range(1, 5))
        rows, columns = sampler(y1, y2, self.bins[0], self.shape[1]), sampler(x1, x2, self.bins[1], self.shape[2])
        image = rois[:, :1, None].astype(np.int32)
        own = np.indices(self.bins, np.int32) if len(self.shape) > 4 else ()

        def step(n: Array, total: Any) -> Any:
            n, across = n.astype(np.int32), jnp.maximum(columns.most, 1).astype(np.int32)
            for y, y_share in rows.taps(n // across):
                for x, x_share in columns.taps(n % across):
                    weights = y_share[:, :, None, None] * x_share[:, None, :, None]
                    total = add(total, (image, y[:, :, None], x[:, None, :], *own), weights)
            return total

        return lax.fori_loop(0, rows.most * columns.most, step, total)

    def filled(self, rois: Array, value: float, dtype: Any) -> Array:
        return jnp.full((rois.shape[0], *self.bins, self.shape[-1]), value, dtype)


def _each_region(function: Callable[..., Any], carried: Any, *arrays: Array) -> tuple[Any, Any]:
    """`lax.scan`, with rows that keep their axis. The CPU takes one region at a time, so that small ones stop early."""
    if not on_cpu():
        return function(carried, *arrays)
    carried, rows = lax.scan(lambda carried, row: function(carried, *row), carried, [each[:, None] for each in arrays])
    return carried, jax.tree.map(lambda each: each[:, 0], rows)


def _weighted(values: Array, weights: Array) -> Array:
    return jnp.where(weights == 0, 0, values * weights)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _averaged(pooling: _Pooling, x: Array, rois: Array) -> Array:
    def add(total: Array, index: tuple[Array, ...], weights: Array) -> Array:
        return total + _weighted(x.at[index].get(mode="clip", wrap_negative_indices=False), weights)

    def pool(_: None, rois: Array) -> tuple[None, Array]:
        return None, pooling.fold(pooling.forward, rois, add, pooling.filled(rois, 0, x.dtype))

    return _each_region(pool, None, rois)[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scattered(pooling: _Pooling, grad: Array, rois: Array) -> Array:
    """The transpose of `_averaged`. JAX cannot derive it from a loop whose length depends on values."""

    def scatter(total: Array, rois: Array, grad: Array) -> tuple[Array, None]:
        def add(total: Array, index: tuple[Array, ...], weights: Array) -> Array:
            return total.at[index].add(_weighted(grad, weights), mode="drop", wrap_negative_indices=False)

        return pooling.fold(pooling.backward, rois, add, total), None

    return _each_region(scatter, jnp.zeros(pooling.shape, grad.dtype), rois, grad)[0]


_averaged.defvjp(lambda p, x, rois: (_averaged(p, x, rois), rois), lambda p, rois, g: (_scattered(p, g, rois), None))
_scattered.defvjp(lambda p, g, rois: (_scattered(p, g, rois), rois), lambda p, rois, x: (_averaged(p, x, rois), None))


def _check(call: dict[str, Any]) -> None:
    x, rois, bins = call["x"], call["rois"], (call["pooled_height"], call["pooled_width"])
    if x.ndim != 4:
        raise RuntimeError(f"the input must have the shape (N, C, H, W), but has {list(x.shape)}")
    if rois.ndim != 2 or rois.shape[1] != 5:
        raise RuntimeError(f"rois must have the shape (K, 5), an index and four edges each, but has {list(rois.shape)}")
    if min(bins) < 0:
        raise RuntimeError(f"the output size cannot be negative, but is {list(bins)}")


def _nothing_to_read(x: Array, rois: Array, bins: tuple[int, int]) -> bool:
    message = "a region names image {}, which is not in the batch"
    require_within(jnp, rois[:, 0].astype(np.int32), 0, x.shape[0], RuntimeError, message)
    return 0 in (*x.shape, *rois.shape, *bins)


def _average(x: Array, rois: Array, scale: float, bins: tuple[int, int], *samplers: Sampler) -> Array:
    """`x` has its channels second, and then the bins' axes if each has its own channels."""
    if _nothing_to_read(x, rois, bins):
        return jnp.broadcast_to(x[:0].sum(), (rois.shape[0], x.shape[1], *bins))  # zeros that have a gradient
    x = x.transpose(0, -2, -1, *range(2, x.ndim - 2), 1)
    return _averaged(_Pooling(x.shape, bins, scale, samplers[0], samplers[-1]), x, rois).transpose(0, 3, 1, 2)


def _average_by_position(
    x: Array, rois: Array, scale: float, bins: tuple[int, int], *samplers: Sampler
) -> tuple[Array, Array]:
    """The bins' averages, each over its own channels, and the channel that each result came from."""
    batch, channels, height, width = x.shape
    if 0 in bins or channels % (bins[0] * bins[1]):
        raise RuntimeError(
            f"the input's {channels} channels must be a multiple of the output's area, {bins[0]} x {bins[1]}"
        )
    shape = channels // (bins[0] * bins[1]), *bins
    found = _average(x.reshape(batch, *shape, height, width), rois, scale, bins, *samplers)
    return found, jnp.broadcast_to(jnp.arange(channels, dtype=np.int32).reshape(shape), found.shape)


_ARGUMENTS = "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"


def _pooling(name: str, rest: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return kernel(
        f"torchvision::{name}({_ARGUMENTS}{rest}",
        check=_check,
        promote=Promote.SAME,
        accepts=dtypes.FLOATS,
        opmath=True,
        constant=("rois",),
        saves=("rois",),
        node=f"GeneratedBackwardFor_torchvision_{name}_defaultBackward",
    )


@_pooling("roi_align", ", int sampling_ratio, bool aligned) -> Tensor")
def roi_align(
    x: Array, rois: Array, scale: float, /, pooled_height: int, pooled_width: int, sampling_ratio: int, aligned: bool
) -> Array:
    sampler = functools.partial(_interpolating, sampling_ratio, aligned)
    return _average(x, rois, scale, (pooled_height, pooled_width), sampler)


@_pooling("ps_roi_align", ", int sampling_ratio) -> (Tensor, Tensor)")
def ps_roi_align(
    x: Array, rois: Array, scale: float, /, pooled_height: int, pooled_width: int, sampling_ratio: int
) -> tuple[Array, Array]:
    sampler = functools.partial(_interpolating, sampling_ratio, True)
    found, channels = _average_by_position(x, rois, scale, (pooled_height, pooled_width), sampler)
    edges = rois[:, 1:, None, None, None] * scale
    points = _point_count(edges[:, 3] - edges[:, 1], pooled_height, sampling_ratio)
    points *= _point_count(edges[:, 2] - edges[:, 0], pooled_width, sampling_ratio)
    return jnp.where(points == 0, jnp.nan, found), channels


@_pooling("ps_roi_pool", ") -> (Tensor, Tensor)")
def ps_roi_pool(x: Array, rois: Array, scale: float, /, pooled_height: int, pooled_width: int) -> tuple[Array, Array]:
    # torchvision's result leaves out the image's last row and column, and its gradient does not.
    forward, backward = functools.partial(_whole_pixels, 0, 1), functools.partial(_whole_pixels, 0, 0)
    return _average_by_position(x, rois, scale, (pooled_height, pooled_width), forward, backward)


@_pooling("roi_pool", ") -> (Tensor, Tensor)")
def roi_pool(x: Array, rois: Array, scale: float, /, pooled_height: int, pooled_width: int) -> tuple[Array, Array]:
    """Each bin's largest value and its place in the image, or 0 and -1 for an empty bin."""
    bins, sampler, width = (pooled_height, pooled_width), functools.partial(_whole_pixels, 1, 0), x.shape[3]
    if _nothing_to_read(x, rois, bins):
        zeros = _average(x, rois, scale, bins, sampler)
        return zeros, jnp.full(zeros.shape, -1, np.int32)
    pixels, rois = lax.stop_gradient((x.transpose(0, 2, 3, 1), rois))
    pooling, width = _Pooling(pixels.shape, bins, scale, sampler, sampler), jnp.asarray(width, np.int32)

    def compare(best: tuple[Array, Array], index: tuple[Array, ...], weights: Array) -> tuple[Array, Array]:
        values = pixels.at[index].get(mode="clip", wrap_negative_indices=False)
        better = (weights != 0) & (values > best[0])
        return jnp.where(better, values, best[0]), jnp.where(better, (index[1] * width + index[2])[..., None], best[1])

    def search(_: None, rois: Array) -> tuple[None, Array]:
        start = pooling.filled(rois, -np.inf, x.dtype), pooling.filled(rois, -1, np.int32)
        return None, pooling.fold(sampler, rois, compare, start)[1]

    places = _each_region(search, None, rois)[1].transpose(0, 3, 1, 2)
    image, channel = rois[:, :1, None, None].astype(np.int32), jnp.arange(x.shape[1], dtype=np.int32)[:, None, None]
    found = x.at[image, channel, places // width, places % width].get(mode="clip", wrap_negative_indices=False)
    return jnp.where(places < 0, 0, found), places


@kernel(
    "torchvision::qroi_align(Tensor input, Tensor rois, float input_scale, int input_zero_point, float rois_scale, "
    "int rois_zero_point, float spatial_scale, SymInt pooled_height, SymInt pooled_width, int sampling_ratio, "
    "bool aligned) -> Tensor",
    check=_check,
    promote=Promote.SAME,
    accepts=(dtypes.uint8, dtypes.int8, dtypes.int32),
)
def qroi_align(
    x: Array,
    rois: Array,
    /,
    input_scale: float,
    input_zero_point: int,
    rois_scale: float,
    rois_zero_point: int,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Array:
    """`roi_align` on the integers of quantized tensors. The result has the input's scale, which so cancels out."""
    if x.shape[0] != 1:
        raise RuntimeError("Only one image per batch is allowed in roi_align when quantized tensors are passed.")
    rois = ((rois.astype(np.float32) - rois_zero_point) * rois_scale).at[:, 0].set(0)
    values, limits = x.astype(np.float32) - input_zero_point, np.iinfo(x.dtype)
    found = roi_align(values, rois, spatial_scale, pooled_height, pooled_width, sampling_ratio, aligned)
    return jnp.clip(jnp.rint(found) + input_zero_point, limits.min, limits.max).astype(x.dtype)
