"""The elementwise activations of neural networks."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes, strides
from tshim._core.sizes import Shape, wrap_dim
from tshim._ops.helpers import Array, Scalar, is_constant, require
from tshim._ops.pointwise.rules import like, only_where, order_of_first, refusing, with_tangents
from tshim._registry import Promote, kernel, layouts, pointwise

activation = functools.partial(pointwise, accepts=dtypes.FLOATS)

# These make activations of zero mean and unit variance a fixed point (Klambauer et al., 2017).
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@activation("relu", accepts=dtypes.REALS, opmath=False, check=refusing("relu", dtypes.BOOL))
@with_tangents(lambda t, y, x: jnp.where(y <= 0, 0, t))
def relu(x: Array, /) -> Array:
    return jnp.maximum(x, 0)


@activation("threshold", accepts=dtypes.REALS)
def threshold(x: Array, /, threshold: Scalar, value: Scalar) -> Array:
    return jnp.where(x <= like(threshold, x), like(value, x), x)


@with_tangents(only_where(lambda x, low, high: ~((x <= low) | (x >= high))))
def _saturate(x: Array, low: Array, high: Array) -> Array:
    return jnp.minimum(jnp.maximum(x, low), high)


@activation("hardtanh", accepts=dtypes.REALS, check=refusing("hardtanh", dtypes.BOOL), bounded=("min_val", "max_val"))
def hardtanh(x: Array, /, min_val: Scalar, max_val: Scalar) -> Array:
    if x.dtype == jnp.uint8:
        require((min_val > -1) & (max_val > -1), RuntimeError, "hardtanh of an unsigned type takes no negative limit")
    return _saturate(x, like(min_val, x), like(max_val, x))


@activation("relu6", accepts=dtypes.REALS, check=refusing("relu6", dtypes.BOOL), node="HardtanhBackward0")
def relu6(x: Array, /) -> Array:
    return hardtanh(x, 0, 6)


@activation("hardsigmoid")
@with_tangents(lambda t, y, x: jnp.where(abs(x) < 3, t / 6, 0))
def hardsigmoid(x: Array, /) -> Array:
    return jnp.clip(x + 3, 0, 6) / 6


@activation("hardswish")
@with_tangents(lambda t, y, x: t * jnp.where(x <= -3, 0, jnp.where(x < 3, x / 3 + 0.5, 1)))
def hardswish(x: Array, /) -> Array:
    return x * hardsigmoid(x)


@activation("hardshrink")
def hardshrink(x: Array, /, lambd: Scalar) -> Array:
    return jnp.where(abs(x) <= like(lambd, x), 0, x)


@activation("softshrink", bounded=("lambd",))
def softshrink(x: Array, /, lambd: Scalar) -> Array:
    require((lambd >= 0) & (lambd < math.inf), RuntimeError, "softshrink: lambda must be in range [0, inf)")
    width = like(lambd, x)
    return jnp.where(abs(x) <= width, 0, x - jnp.where(x > 0, width, -width))


@activation("leaky_relu")
def leaky_relu(x: Array, /, negative_slope: Scalar) -> Array:
    return jnp.where(x > 0, x, x * like(negative_slope, x))


@activation("prelu", promote=Promote.SAME, broadcasts=False, layout=order_of_first, node="PreluKernelBackward0")
def prelu(x: Array, /, weight: Array) -> Array:
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.ndim > 1:
        raise RuntimeError(f"prelu: Expected `weight` to be a scalar or 1D tensor, but its shape is {[*weight.shape]}")
    if weight.size not in (1, channels):
        raise RuntimeError(f"prelu: the input has {channels} channels, but there are {weight.size} weights")
    slopes = weight.reshape(() if weight.size == 1 else (channels, *[1] * (x.ndim - 2)))
    return jnp.where(x > 0, x, slopes * x)


@activation("elu")
def elu(x: Array, /, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Array:
    # Positive inputs are kept from the exponential, where an overflow would turn the gradient into nan.
    curved = jnp.expm1(jnp.where(x <= 0, x, 0) * like(input_scale, x))
    return jnp.where(x <= 0, curved * like(alpha * scale, x), x * like(scale, x))


@activation("selu", node="EluBackward0")
def selu(x: Array, /) -> Array:
    return elu(x, _SELU_ALPHA, _SELU_SCALE, 1)


@activation("celu", special={"alpha": (0,)})
def celu(x: Array, /, alpha: Scalar) -> Array:
    if is_constant(alpha, 0):
        raise RuntimeError("ZeroDivisionError: alpha cannot be 0 for CELU")
    return elu(x, alpha, 1, 1 / alpha)


@with_tangents(lambda t, y, x: t * (_normal_cdf(x) + x * jnp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)))
def _exact_gelu(x: Array) -> Array:
    return x * _normal_cdf(x)


def _normal_cdf(x: Array) -> Array:
    return 0.5 * (1 + lax.erf(x * math.sqrt(0.5)))


@activation("gelu", recomputes=True)
def gelu(x: Array, /, approximate: str) -> Array:
    if approximate == "none":
        return _exact_gelu(x)
    if approximate != "tanh":
        raise RuntimeError(f"gelu: the approximate argument must be either none or tanh, not {approximate!r}")
    return 0.5 * x * (1 + jnp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * lax.integer_pow(x, 3))))


@activation("silu", accepts=dtypes.INEXACT)
def silu(x: Array, /) -> Array:
    return x * lax.logistic(x)


@activation("mish")
def mish(x: Array, /) -> Array:
    return x * jnp.tanh(jax.nn.softplus(x))


@activation("softplus")
def softplus(x: Array, /, beta: Scalar, threshold: Scalar) -> Array:
    beta = like(beta, x)
    return jnp.where(x * beta > like(threshold, x), x, jax.nn.softplus(x * beta) / beta)


@activation("log_sigmoid", layout=layouts.contiguous, node="LogSigmoidBackward0", saves=("x",))
def log_sigmoid(x: Array, /) -> Array:
    return jax.nn.log_sigmoid(x)


@activation("log_sigmoid_forward", layout=layouts.contiguous, differentiable=(True, False))
def log_sigmoid_forward(x: Array, /) -> tuple[Array, Array]:
    return log_sigmoid(x), jnp.exp(-abs(x))


def _order_of_halves(call: dict[str, Any], shape: Shape, position: int) -> Shape:
    return strides.in_order(shape, strides.shared_order(shape, [call["x"].strides]))


@kernel("glu", accepts=dtypes.FLOATS, opmath=True, layout=_order_of_halves)
def glu(x: Array, /, dim: int) -> Array:
    if x.ndim == 0:
        raise RuntimeError("glu does not support scalars: they cannot be halved")
    axis = wrap_dim(dim, x.ndim)
    if x.shape[axis] % 2 != 0:
        raise RuntimeError(f"glu: Halving dimension must be even, but dimension {axis} is size {x.shape[axis]}")
    values, gates = jnp.split(x, 2, axis)
    return values * lax.logistic(gates)
