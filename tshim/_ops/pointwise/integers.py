"""Logical and bitwise operators, shifts, and common divisors and multiples."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._ops.helpers import Array
from tshim._ops.pointwise.rules import exact

_BITS = dtypes.BOOL | dtypes.INTS | dtypes.WIDE_UNSIGNED


def _truth(x: Array) -> Array:
    return x if x.dtype == bool else x != 0


@exact("logical_not", accepts=dtypes.STANDARD)
def logical_not(x: Array, /) -> Array:
    return ~_truth(x)


@exact("logical_and", accepts=dtypes.STANDARD)
def logical_and(a: Array, b: Array, /) -> Array:
    return _truth(a) & _truth(b)


@exact("logical_or", accepts=dtypes.STANDARD)
def logical_or(a: Array, b: Array, /) -> Array:
    return _truth(a) | _truth(b)


@exact("logical_xor", accepts=dtypes.STANDARD)
def logical_xor(a: Array, b: Array, /) -> Array:
    return _truth(a) ^ _truth(b)


@exact("bitwise_not", accepts=dtypes.BOOL | dtypes.INTS)
def bitwise_not(x: Array, /) -> Array:
    return ~x


@exact("bitwise_and", "__and__", accepts=_BITS)
def bitwise_and(a: Array, b: Array, /) -> Array:
    return a & b


@exact("bitwise_or", "__or__", accepts=_BITS)
def bitwise_or(a: Array, b: Array, /) -> Array:
    return a | b


@exact("bitwise_xor", "__xor__", accepts=_BITS)
def bitwise_xor(a: Array, b: Array, /) -> Array:
    return a ^ b


@exact("bitwise_left_shift", "__lshift__", accepts=dtypes.INTS)
def bitwise_left_shift(a: Array, b: Array, /) -> Array:
    return a << b


@exact("bitwise_right_shift", "__rshift__", accepts=dtypes.INTS)
def bitwise_right_shift(a: Array, b: Array, /) -> Array:
    return a >> b


@exact("gcd", accepts=dtypes.INTS)
def gcd(xp: Any, a: Array, b: Array, /) -> Array:
    if xp is np:
        return np.gcd(a, b)

    # `jnp.gcd` never ends on the lowest integer, whose absolute value is negative.
    def step(pair: list[Array]) -> list[Array]:
        a, b = pair
        return [jnp.where(b == 0, a, b), jnp.where(b == 0, b, lax.rem(a, b))]

    return abs(lax.while_loop(lambda pair: jnp.any(pair[1] != 0), step, list(jnp.broadcast_arrays(a, b)))[0])


@exact("lcm", accepts=dtypes.INTS)
def lcm(xp: Any, a: Array, b: Array, /) -> Array:
    divisor = gcd(xp, a, b)
    return abs(a // xp.where(divisor == 0, 1, divisor) * b)
