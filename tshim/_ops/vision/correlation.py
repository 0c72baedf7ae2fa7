"""The arithmetic of a convolution, channels-last. `_execute/lowering` chooses its form on the CPU."""

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core.sizes import Shape, is_padded, is_symbolic
from tshim._ops.helpers import Array
from tshim._ops.multiplying import precision_of
from tshim._ops.vision.windows import Window, Windows, padded


def correlate(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """Slide `weight` (out, in / groups, *size) over `x` (batch, in, *lengths). It is linear in each."""
    if any(is_padded(window.size) for window in windows.values()):
        raise NotImplementedError("JAX has no derivative of a convolution with a symbolic kernel size")
    return _native(jnp.moveaxis(x, 1, -1), jnp.moveaxis(weight, 1, -1), windows, groups)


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
