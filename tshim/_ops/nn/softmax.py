"""Softmax and its logarithm."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.sizes import wrap_dim
from tshim._ops.helpers import Array, axes_of
from tshim._ops.multiplying import on_cpu
from tshim._ops.nn.common import widened
from tshim._registry import Promote, kernel

Axes = tuple[int, ...]


def peak(x: Array, axes: Axes) -> Array:
    """The shift that keeps `exp` in range. XLA's maximum may skip a NaN, but the sum that follows does not."""
    return lax.stop_gradient(x).max(axes, keepdims=True, initial=-jnp.inf)


def masked_exponentials(x: Array, axes: Axes) -> tuple[Array, Array, Array]:
    """`exp(x - shift)`, its sum and the shift. A row that is all -inf gives zeros, with a sum of 1."""
    shift = peak(x, axes)
    shift = jnp.where(shift == -jnp.inf, 0, shift)
    exponentials = jnp.exp(x - shift)
    total = exponentials.sum(axes, keepdims=True)
    return exponentials, jnp.where(total == 0, 1, total), shift


def unnormalised(x: Array) -> tuple[Array, Array]:
    """Two factors of the softmax over the last axis. The first has all of the derivative, and the second is small."""
    exponentials, total, _ = masked_exponentials(lax.stop_gradient(x), (x.ndim - 1,))
    return _with_slope_of_softmax(x, exponentials, 1 / total), 1 / total


@jax.custom_jvp
def _with_slope_of_softmax(x: Array, exponentials: Array, factor: Array) -> Array:
    return exponentials


@_with_slope_of_softmax.defjvp
def _with_slope_of_softmax_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    y = _with_slope_of_softmax(*primals)
    weighted = y * tangents[0]
    return y, weighted - y * (weighted.sum(-1, keepdims=True) * primals[2])


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def probabilities(x: Array, axes: Axes, safe: bool = False) -> Array:
    if safe:
        exponentials, total, _ = masked_exponentials(x, axes)
        return exponentials / total
    exponentials = jnp.exp(x - peak(x, axes))
    return exponentials / exponentials.sum(axes, keepdims=True)


@probabilities.defjvp
def _probabilities_jvp(axes: Axes, safe: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    y = probabilities(primals[0], axes, safe)
    weighted = y * tangents[0]
    return y, weighted - y * weighted.sum(axes, keepdims=True)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def log_probabilities(x: Array, axes: Axes) -> Array:
    shifted = x - peak(x, axes)
    return shifted - jnp.log(jnp.exp(shifted).sum(axes, keepdims=True))


@log_probabilities.defjvp
def _log_probabilities_jvp(axes: Axes, primals: Any, tangents: Any) -> tuple[Array, Array]:
    y = log_probabilities(primals[0], axes)
    return y, tangents[0] - (jnp.exp(y) * tangents[0]).sum(axes, keepdims=True)


def _along(name: str, function: Callable[..., Array], x: Array, dim: int, dtype: Any, half_to_float: bool) -> Array:
    if half_to_float:
        if on_cpu() or x.dtype != jnp.float16:
            raise RuntimeError(f"{name} with half to float conversion is not supported: pass dtype=torch.float32")
        dtype = jnp.dtype("float32")
    x = x if dtype is None else cast(x, dtype)
    axes, found = axes_of(dim, x.ndim), dtypes.from_numpy(x.dtype)
    if x.size == 0:
        return x
    if found not in dtypes.FLOATS:
        raise NotImplementedError(f"\"{name}\" not implemented for '{found.label}'")
    return function(widened(x), axes).astype(x.dtype)


@kernel("softmax", "_softmax", node="SoftmaxBackward0", saves=(0,))
def softmax(x: Array, /, dim: int, dtype: Any = None, half_to_float: bool = False) -> Array:
    return _along("softmax", probabilities, x, dim, dtype, half_to_float)


@kernel("log_softmax", "_log_softmax", node="LogSoftmaxBackward0", saves=(0,))
def log_softmax(x: Array, /, dim: int, dtype: Any = None, half_to_float: bool = False) -> Array:
    return _along("log_softmax", log_probabilities, x, dim, dtype, half_to_float)


@kernel("_safe_softmax")
def safe_softmax(x: Array, /, dim: int, dtype: Any) -> Array:
    return _along("softmax", lambda values, axes: probabilities(values, axes, True), x, dim, dtype, False)


@kernel("_masked_softmax", accepts=dtypes.FLOATS, opmath=True)
def masked_softmax(x: Array, /, mask: Array, dim: int | None, mask_type: int | None) -> Array:
    """True in the mask hides a score. Of (N, heads, L, S) scores, a mask of type 0 is (L, S), and of type 1 (N, S)."""
    if mask.dtype != bool:
        raise RuntimeError("Mask should be a boolean tensor")
    if mask_type not in (0, 1, 2):
        raise RuntimeError(f"Mask Type should be 0, 1 or 2, not {mask_type}")
    expected = x.shape
    if mask.ndim == 2 and x.ndim == 4 and mask_type != 2:
        expected = (x.shape[0 if mask_type else 2], x.shape[3])
    if mask.shape != expected:
        raise RuntimeError(f"a mask of type {mask_type} must have the shape {list(expected)}, not {list(mask.shape)}")
    if mask_type == 1 and mask.ndim != x.ndim:
        mask = mask[:, None, None]
    return probabilities(jnp.where(mask, -jnp.inf, x), axes_of(-1 if dim is None else dim, x.ndim), False)


def _check_backward(call: dict[str, Any]) -> None:
    grad, output = call["grad"], call["output"]
    wrap_dim(call["dim"], grad.ndim)
    if grad.shape != output.shape:
        raise RuntimeError(f"the gradient has the shape {list(grad.shape)}, but the output {list(output.shape)}")
    if grad.dtype is dtypes.float32 and call["input_dtype"] is dtypes.float16:
        raise RuntimeError("expected scalar type Float but found Half")


_BACKWARD = {"check": _check_backward, "promote": Promote.SAME, "accepts": dtypes.FLOATS, "opmath": True}


@kernel("_softmax_backward_data", **_BACKWARD)
def softmax_backward_data(grad: Array, output: Array, /, dim: int, input_dtype: Any) -> Array:
    return output * (grad - (grad * output).sum(axes_of(dim, grad.ndim), keepdims=True))


@kernel("_log_softmax_backward_data", **_BACKWARD)
def log_softmax_backward_data(grad: Array, output: Array, /, dim: int, input_dtype: Any) -> Array:
    return grad - jnp.exp(output) * grad.sum(axes_of(dim, grad.ndim), keepdims=True)
