"""Moving elements between space and channels: patches to columns and back, and the shuffles."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.sizes import Shape, equal, wrap_dim
from tshim._ops.helpers import Array, conformed
from tshim._ops.vision import formats
from tshim._ops.vision.arguments import check_image, per_axis
from tshim._ops.vision.windows import Windows, all_fit, counts, patches, sliding
from tshim._registry import Host, kernel, layouts

_FOLDABLE = dtypes.INEXACT | dtypes.BOOL


def _blocks(lengths: Shape, **options: Shape) -> Windows:
    size, stride, dilation, padding = (per_axis(name, value, 2, repeat=False) for name, value in options.items())
    windows = sliding(lengths, size, stride, dilation, padding)
    if not all_fit(windows):
        raise RuntimeError(f"no sliding block fits in an image of size {list(lengths)}, with {options}")
    return windows


def _permuted(x: Array, *order: int) -> Array:
    """`x` with its last dimensions transposed."""
    lead = x.ndim - len(order)
    return x.transpose(*range(lead), *(lead + axis for axis in order))


def _columns(x: Array, windows: Windows) -> Array:
    found = _permuted(patches(x, windows), 1, 3, 0, 2)
    return found.reshape(*found.shape[:-5], math.prod(found.shape[-5:-2]), math.prod(counts(windows)))


@kernel("im2col", accepts=_FOLDABLE)
def im2col(x: Array, /, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Array:
    wrap_dim(2, x.ndim)  # too few dimensions are an IndexError
    check_image(x, 2)
    windows = _blocks(x.shape[-2:], kernel_size=kernel_size, stride=stride, dilation=dilation, padding=padding)
    return _columns(x, windows)


@kernel("col2im", accepts=_FOLDABLE, opmath=True)
def col2im(
    x: Array, /, output_size: Shape, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Array:
    """The adjoint of `im2col`: where blocks overlap, they add up."""
    check_image(x, 1)
    size = per_axis("output_size", output_size, 2, repeat=False)
    windows = _blocks(size, kernel_size=kernel_size, stride=stride, dilation=dilation, padding=padding)
    area, blocks = math.prod(kernel_size), math.prod(counts(windows))
    if x.shape[-2] % area or x.shape[-1] != blocks:
        raise RuntimeError(
            f"Expected the input to have a multiple of {area} rows, the kernel's area, and {blocks} columns, "
            f"one for each sliding block, but it has size {list(x.shape)}"
        )
    columns = x.astype(np.float32) if x.dtype == jnp.bool else x
    image = jax.ShapeDtypeStruct((*x.shape[:-2], x.shape[-2] // area, *size), columns.dtype)
    return jax.linear_transpose(lambda y: _columns(y, windows), image)(columns)[0].astype(x.dtype)


def _check_factor(name: str, x: Array, factor: int) -> None:
    if x.ndim < 3:
        raise RuntimeError(f"{name} expects input to have at least 3 dimensions, but got size {list(x.shape)}")
    if factor < 1:
        raise RuntimeError(f"{name} expects a positive factor, but got {factor}")


_SHUFFLE: dict[str, Any] = {"accepts": dtypes.STANDARD, "host": Host.MOVES}


@kernel("pixel_shuffle", layout=formats.like_input(2), **_SHUFFLE)
def pixel_shuffle(x: Array, factor: int, /) -> Array:
    _check_factor("pixel_shuffle", x, factor)
    *lead, channels, height, width = x.shape
    if channels % factor**2:
        raise RuntimeError(f"pixel_shuffle expects the channels to be divisible by {factor**2}, but got {channels}")
    x = x.reshape(*lead, channels // factor**2, factor, factor, height, width)
    return _permuted(x, 2, 0, 3, 1).reshape(*x.shape[:-4], height * factor, width * factor)


@kernel("pixel_unshuffle", layout=formats.like_input(2), **_SHUFFLE)
def pixel_unshuffle(x: Array, factor: int, /) -> Array:
    _check_factor("pixel_unshuffle", x, factor)
    *lead, channels, height, width = x.shape
    if not (equal(height % factor, 0) and equal(width % factor, 0)):
        raise RuntimeError(f"pixel_unshuffle expects sizes divisible by {factor}, but got {[height, width]}")
    x = conformed(x, (*lead, channels, height // factor * factor, width // factor * factor))
    x = _permuted(x.reshape(*lead, channels, height // factor, factor, width // factor, factor), 1, 3, 0, 2)
    return x.reshape(*lead, channels * factor**2, *x.shape[-2:])


@kernel("channel_shuffle", "native_channel_shuffle", layout=layouts.channels_last_if_first, **_SHUFFLE)
def channel_shuffle(x: Array, /, groups: int) -> Array:
    _check_factor("channel_shuffle", x, groups)
    batch, channels, *rest = x.shape
    if channels % groups:
        raise RuntimeError(f"Number of channels must be divisible by groups, but got {channels} and {groups}")
    return x.reshape(batch, groups, channels // groups, *rest).swapaxes(1, 2).reshape(x.shape)
