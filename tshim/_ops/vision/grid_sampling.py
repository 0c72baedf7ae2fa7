"""Reading an image or a volume at arbitrary points, and the points of an affine map."""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array, divide
from tshim._ops.vision.filters import cubic_weights
from tshim._registry import Promote, kernel

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


class _Ruler(NamedTuple):
    """The coordinates along one axis of the input."""

    length: int
    padding: int
    align_corners: bool
    volume: bool

    def to_pixels(self, normalised: Array) -> Array:
        if self.align_corners:
            return (normalised + 1) * (self.length - 1) / 2
        return ((normalised + 1) * self.length - 1) / 2

    def padded(self, at: Array) -> Array:
        """Where a point outside the input reads from."""
        if self.padding == _ZEROS:
            return at
        last = self.length - 1
        if self.padding == _REFLECTION:
            edge, span = (0, last) if self.align_corners else (-0.5, self.length)
            if span == 0:
                return jnp.zeros_like(at)
            phase = lax.rem(jnp.where(at < edge, edge - at, at - edge), jnp.asarray(2 * span, at.dtype))
            at = jnp.where(phase < span, phase, 2 * span - phase) + edge
        # A point on the border has no gradient. NaN goes to the start of an image, and to the end of a volume.
        beyond = ~(at < last) if self.volume else at >= last
        return jnp.where(beyond, last, jnp.where(at > 0, at, 0))

    def taps(self, normalised: Array, mode: int) -> tuple[Array, Array]:
        """The pixels that each point reads and their weights, along a new last axis."""
        at = self.to_pixels(normalised)[..., None]
        # PyTorch locates a point in the grid's own precision, even if that is 16 bits.
        at = (at if mode == _CUBIC else self.padded(at)).astype(jnp.promote_types(at.dtype, np.float32))
        if mode == _NEAREST:
            return jnp.rint(at), jnp.ones_like(at)
        whole = jnp.floor(at)
        fraction = at - whole
        if mode == _LINEAR:
            return whole + np.arange(2, dtype=at.dtype), jnp.concatenate([1 - fraction, fraction], -1)
        return self.padded(whole + np.arange(-1, 3, dtype=at.dtype)), jnp.concatenate(cubic_weights(fraction), -1)


def _check(ranks: Shape, x: Array, grid: Array, mode: int, padding: int) -> None:
    rank = x.ndim - 2
    if rank not in ranks or grid.ndim != x.ndim or grid.shape[-1] != rank or grid.shape[0] != x.shape[0]:
        raise RuntimeError(
            f"grid_sampler(): an input of size {list(x.shape)} does not go with a grid of size {list(grid.shape)}. "
            "(N, C, H, W) takes a grid of (N, h, w, 2), and (N, C, D, H, W) one of (N, d, h, w, 3)."
        )
    if 0 in x.shape[2:]:
        raise RuntimeError(f"grid_sampler(): the input needs non-empty spatial dimensions, but has {list(x.shape)}")
    if mode not in range(3) or padding not in range(3):
        raise RuntimeError(f"grid_sampler(): the two modes must each be 0, 1 or 2, but got {mode} and {padding}")
    if mode == _CUBIC and rank == 3:
        raise RuntimeError("grid_sampler(): bicubic interpolation only supports 4D input")


def _outer(combine: Any, a: Array, b: Array) -> Array:
    return combine(a[..., :, None], b[..., None, :]).reshape(*a.shape[:-1], a.shape[-1] * b.shape[-1])


def grid_sampler(
    ranks: Shape, x: Array, grid: Array, /, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Array:
    _check(ranks, x, grid, interpolation_mode, padding_mode)
    batch, channels, *lengths = x.shape
    count, volume = math.prod(grid.shape[1:-1]), len(lengths) == 3
    points = grid.reshape(batch, count, len(lengths))
    places = jnp.zeros((batch, count, 1), np.int32)
    inside, weights = jnp.ones(places.shape, bool), jnp.ones(places.shape, x.dtype)
    for axis, length in enumerate(lengths):
        ruler = _Ruler(length, padding_mode, align_corners, volume)
        pixels, shares = ruler.taps(points[..., -1 - axis], interpolation_mode)  # a point lists its width first
        within = (pixels >= 0) & (pixels < length)
        places = _outer(jnp.add, places * length, jnp.where(within, pixels, 0).astype(np.int32))
        inside = _outer(jnp.logical_and, inside, within)
        # In a volume even a point that is not finite reads zeros.
        weights = _outer(jnp.multiply, weights, jnp.where(within, shares, 0) if volume else shares)
    # With channels last, one index fetches a whole pixel.
    rows = x.astype(weights.dtype).reshape(batch, channels, math.prod(lengths)).swapaxes(1, 2)
    read = jnp.take_along_axis(rows, places.reshape(batch, count * places.shape[-1], 1), 1, mode="clip")
    found = (jnp.where(inside[..., None], read.reshape(*places.shape, channels), 0) * weights[..., None]).sum(2)
    return found.swapaxes(1, 2).reshape(batch, channels, *grid.shape[1:-1]).astype(x.dtype)


_sampler = functools.partial(
    kernel,
    promote=Promote.SAME,
    accepts=dtypes.FLOATS,
    node=lambda call: f"GridSampler{call['x'].ndim - 2}DBackward0",
    saves=("x", "grid"),
)
_sampler("grid_sampler")(functools.partial(grid_sampler, (2, 3)))
_sampler("grid_sampler_2d", "_grid_sampler_2d_cpu_fallback")(functools.partial(grid_sampler, (2,)))
_sampler("grid_sampler_3d")(functools.partial(grid_sampler, (3,)))


@kernel("affine_grid_generator", accepts=dtypes.FLOATS, opmath=True)
def affine_grid_generator(theta: Array, /, size: Shape, align_corners: bool) -> Array:
    rank = len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1):
        raise RuntimeError(f"matrices of size {list(theta.shape)} do not give an affine grid of size {list(size)}")
    ticks = []
    for length in size[2:]:
        offsets = 2 * jnp.arange(length, dtype=theta.dtype) - (length - 1)
        ticks.append(divide(offsets, jnp.maximum(jnp.asarray(length - align_corners, theta.dtype), 1)))
    points = jnp.stack([*reversed(jnp.meshgrid(*ticks, indexing="ij")), jnp.ones(size[2:], theta.dtype)], -1)
    return jnp.einsum("...k,njk->n...j", points, theta)
