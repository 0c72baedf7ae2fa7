"""Circular and hyperbolic functions, and their inverses."""

import math

import jax.numpy as jnp

from tshim._core import dtypes
from tshim._ops.helpers import Array
from tshim._ops.pointwise.rules import floating, refusing, unary, with_tangents
from tshim._registry import pointwise

unary(jnp.sin, "sin")
unary(jnp.cos, "cos")
unary(jnp.tan, "tan")
unary(jnp.sinh, "sinh")
unary(jnp.cosh, "cosh")
unary(jnp.tanh, "tanh")
unary(jnp.arcsin, "asin", "arcsin")
unary(jnp.arccos, "acos", "arccos")
unary(jnp.arctan, "atan", "arctan")
unary(jnp.arcsinh, "asinh", "arcsinh")
unary(jnp.arccosh, "acosh", "arccosh")
unary(jnp.arctanh, "atanh", "arctanh")
unary(jnp.sinc, "sinc", "special_sinc")
unary(lambda x: x * (math.pi / 180), "deg2rad", check=refusing("deg2rad", dtypes.COMPLEXES))
unary(lambda x: x * (180 / math.pi), "rad2deg", check=refusing("rad2deg", dtypes.COMPLEXES))


def _inverse_square_norm(a: Array, b: Array) -> Array:
    square = a * a + b * b
    return jnp.where(square == 0, 0, 1 / jnp.where(square == 0, 1, square))


@floating("atan2", "arctan2", accepts=dtypes.FLOATS, node="Atan2Backward0")
@with_tangents(
    lambda t, y, a, b: t * (b * _inverse_square_norm(a, b)),
    lambda t, y, a, b: t * (-a * _inverse_square_norm(a, b)),
)
def atan2(a: Array, b: Array, /) -> Array:
    return jnp.arctan2(a, b)


@pointwise("hypot", accepts=dtypes.FLOATS)
@with_tangents(lambda t, y, a, b: t * (a / y), lambda t, y, a, b: t * (b / y))
def hypot(a: Array, b: Array, /) -> Array:
    return jnp.hypot(a, b)
