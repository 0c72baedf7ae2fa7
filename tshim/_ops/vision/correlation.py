"""The arithmetic of a convolution, in the form that XLA runs best for its kernel, stride and groups."""

import functools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core.sizes import Shape, is_padded, is_symbolic
from tshim._ops.helpers import Array
from tshim._ops.multiplying import as_rows, on_cpu, precision_of
from tshim._ops.vision.windows import Window, Windows, counts, padded, taps

# The gradient of a depthwise weight holds a copy of the input for each tap, so a larger kernel goes row by row.
_TAPS_AT_ONCE = 9
_LONGEST_ROW = 49


def correlate(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """Slide `weight` (out, in / groups, *size) over `x` (batch, in, *lengths). It is linear in each."""
    if any(is_padded(window.size) for window in windows.values()):
        raise NotImplementedError("JAX has no derivative of a convolution with a symbolic kernel size")
    if not on_cpu():
        return _native(_to_blocks(x), _to_blocks(weight), windows, groups)
    if groups > 1 and weight.shape[1] == 1 and math.prod(weight.shape[3:]) <= _LONGEST_ROW:
        return _depthwise(x, weight, windows)
    if all(window.size == 1 for window in windows.values()):
        return _unstrided(_to_blocks(taps(x, windows)[0]), _to_blocks(weight), windows, groups)
    blocks = tuple(window.stride for window in windows.values())
    if groups == 1 and max(blocks) > 1 and all(w.dilation == 1 and w.size % w.stride == 0 for w in windows.values()):
        # The derivative of a strided convolution mostly multiplies zeros. On blocks of pixels the stride is 1.
        return _unstrided(_to_blocks(padded(x, windows), blocks), _to_blocks(weight, blocks), windows, groups)
    return _native(_to_blocks(x), _to_blocks(weight), windows, groups)


def correlate_transposed(x: Array, weight: Array, lengths: Shape, windows: Windows, groups: int) -> Array:
    """The adjoint of `correlate` on an input of these spatial `lengths`."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        origin = jnp.zeros((x.shape[0], weight.shape[1] * groups, *lengths), x.dtype)
        return jax.vjp(lambda y: correlate(y, weight, windows, groups), origin)[1](x)[0]
    # Integers have no derivative. Spread `x` out instead, and slide the mirrored kernel over it.
    widths, plain = [(0, 0, 0)] * 2, {}
    for axis, window in windows.items():
        reach = window.dilation * (window.size - 1)
        widths.append((reach - window.before, reach - window.after, window.stride - 1))
        plain[axis] = Window(window.size, 1, window.dilation, 0, 0, lengths[axis])
    swapped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    mirrored = jnp.flip(swapped.reshape(-1, *swapped.shape[2:]), tuple(windows))
    return correlate(lax.pad(x, jnp.zeros((), x.dtype), widths), mirrored, plain, groups)


def _to_blocks(x: Array, blocks: Shape = ()) -> Array:
    """Channels last, with each block of pixels folded into the channels."""
    if not blocks:
        return jnp.moveaxis(x, 1, -1)
    coarse = [length // block for length, block in zip(x.shape[2:], blocks, strict=True)]
    x = x.reshape(*x.shape[:2], *(size for pair in zip(coarse, blocks, strict=True) for size in pair))
    x = x.transpose(0, *range(2, x.ndim, 2), *range(3, x.ndim, 2), 1)
    return x.reshape(x.shape[0], *coarse, math.prod(blocks) * x.shape[-1])


def _unstrided(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    if groups == 1 and all(size == 1 for size in weight.shape[1:-1]):
        product = as_rows(x) @ weight.reshape(weight.shape[0], x.shape[-1]).T
        return jnp.moveaxis(product.reshape(*x.shape[:-1], weight.shape[0]), -1, 1)
    plain = {axis: Window(weight.shape[axis - 1], 1, 1, 0, 0, window.count) for axis, window in windows.items()}
    return _native(x, weight, plain, groups)


def _native(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """XLA's own convolution, of channels-last operands."""
    spatial = "DHW"[-len(windows) :]
    if any(is_symbolic(window.count) and window.stride != 1 for window in windows.values()):
        # JAX's derivative would pad by what the last stride leaves over, and takes no symbolic amount.
        x = jnp.moveaxis(padded(jnp.moveaxis(x, -1, 1), windows), 1, -1)
        windows = {axis: window._replace(before=0, after=0) for axis, window in windows.items()}
    found = lax.conv_general_dilated(
        x,
        jnp.moveaxis(weight, 0, -1),
        window_strides=[window.stride for window in windows.values()],
        padding=[(window.before, window.after) for window in windows.values()],
        rhs_dilation=[window.dilation for window in windows.values()],
        dimension_numbers=(f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"),
        feature_group_count=groups,
        precision=precision_of(x),
    )
    return jnp.moveaxis(found, -1, 1)


def _shifted_sum(x: Array, factors: Array, windows: Windows) -> Array:
    factors = factors.reshape(*factors.shape[:2], -1, *(1,) * len(windows))
    return functools.reduce(operator.add, map(operator.mul, taps(x, windows), jnp.unstack(factors, axis=2)))


def _depthwise(x: Array, weight: Array, windows: Windows) -> Array:
    """A sum of shifted copies. XLA's CPU backend differentiates a grouped convolution at the cost of a dense one."""
    shape = (x.shape[0], weight.shape[0], *counts(windows))
    x, factors = x[:, :, None], weight.reshape(x.shape[1], -1, *weight.shape[2:])
    if math.prod(weight.shape[2:]) <= _TAPS_AT_ONCE:
        return _shifted_sum(x, factors, windows).reshape(shape)
    first, x = min(windows), padded(x, windows)
    row = {axis: w._replace(before=0, size=1 if axis == first else w.size) for axis, w in windows.items()}

    def add_row(total: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
        band = lax.dynamic_slice_in_dim(x, given[0], row[first].span, x.ndim + first)
        return total + _shifted_sum(band, given[1], row).reshape(shape), None

    rows = windows[first].dilation * lax.iota(np.int32, windows[first].size), jnp.moveaxis(factors, 2, 0)
    return lax.scan(jax.checkpoint(add_row, prevent_cse=False), jnp.zeros(shape, x.dtype), rows)[0]
