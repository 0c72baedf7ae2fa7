"""Exponentials and logarithms."""

import math

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import kind_of
from tshim._ops.helpers import Array
from tshim._ops.pointwise.rules import Function, floating, unary, with_tangents
from tshim._registry import pointwise

unary(jnp.exp, "exp")
unary(jnp.expm1, "expm1", "special_expm1")
unary(jnp.log1p, "log1p", "special_log1p")
unary(lax.logistic, "sigmoid", "special_expit")


@floating("log")
@with_tangents(lambda t, y, x: t / x)
def log(x: Array, /) -> Array:
    # The select changes no value. It keeps XLA from cancelling this against an `exp` that overflows.
    return jnp.log(jnp.where(x != x, x * math.nan, x))


@floating("exp2", "special_exp2", node="Exp2Backward0")
@with_tangents(lambda t, y, x: t * (y * math.log(2)))
def exp2(x: Array, /) -> Array:
    # `jnp.exp2` goes through `exp`, and misses the powers of two.
    return jnp.exp2(x) if kind_of(x) == dtypes.COMPLEX else jnp.power(2, x)


def _logarithm(base: int) -> Function:
    @with_tangents(lambda t, y, x: t / (x * math.log(base)))
    def logarithm(x: Array) -> Array:
        if kind_of(x) == dtypes.COMPLEX:
            natural = jnp.log(x)
            return lax.complex(natural.real / math.log(base), natural.imag / math.log(base))
        # Programs take the floor or ceiling of this, so a power of the base has to give a whole number.
        estimate = jnp.log(x) / math.log(base)
        whole = jnp.rint(estimate)
        return jnp.where(jnp.power(base, whole) == x, whole, estimate)

    return logarithm


unary(_logarithm(2), "log2")
unary(_logarithm(10), "log10")


@pointwise("logaddexp", accepts=dtypes.INEXACT)
@with_tangents(lambda t, y, a, b: t * lax.logistic(a - b), lambda t, y, a, b: t * lax.logistic(b - a))
def logaddexp(a: Array, b: Array, /) -> Array:
    if kind_of(a) != dtypes.COMPLEX:
        return jnp.logaddexp(a, b)
    # JAX would wrap the imaginary part into [-pi, pi).
    low, high = jnp.where(a.real < b.real, a, b), jnp.where(a.real < b.real, b, a)
    return jnp.where(low.real == -math.inf, high, high + jnp.log1p(jnp.exp(low - high)))


@pointwise("logaddexp2", accepts=dtypes.FLOATS)
@with_tangents(
    lambda t, y, a, b: t * lax.logistic((a - b) * math.log(2)),
    lambda t, y, a, b: t * lax.logistic((b - a) * math.log(2)),
)
def logaddexp2(a: Array, b: Array, /) -> Array:
    return jnp.logaddexp2(a, b)
