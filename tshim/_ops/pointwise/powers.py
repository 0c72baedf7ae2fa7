"""Powers and roots."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, is_constant, require
from tshim._ops.pointwise.rules import Function, exact, in_float32, like, unary, with_tangents
from tshim._registry import aten, composite, layouts, pointwise, promotion

unary(jnp.sqrt, "sqrt")
unary(jnp.reciprocal, "reciprocal")

# JAX's rule divides the result by x, which is nan at infinity and overflows sooner.
_rsqrt = with_tangents(lambda t, y, x: t * (-0.5 * y * y * y))(lambda x: lax.rsqrt(x))
unary(_rsqrt, "rsqrt")

# The exponents that need no general power, which is many times slower.
_SHORTCUTS: dict[float, Function] = {
    2: jnp.square,
    3: lambda x: lax.integer_pow(x, 3),
    4: lambda x: lax.integer_pow(x, 4),
    0.5: jnp.sqrt,
    -0.5: _rsqrt,
    -1: jnp.reciprocal,
    -2: lambda x: lax.integer_pow(x, -2),
}


def _base_tangent(tangent: Array, result: Array, base: Array, exponent: Array) -> Array:
    constant = exponent == 0
    return tangent * jnp.where(constant, 0, exponent * _inexact_power(base, jnp.where(constant, 0, exponent - 1)))


def _exponent_tangent(tangent: Array, result: Array, base: Array, exponent: Array) -> Array:
    flat = (base == 0) & (exponent.real >= 0) & (exponent.imag == 0)
    return tangent * jnp.where(flat, 0, result * jnp.log(jnp.where(flat, 1, base)))


@with_tangents(_base_tangent, _exponent_tangent)
def _inexact_power(base: Array, exponent: Array) -> Array:
    return jnp.power(base, exponent)


def _integer_power(xp: Any, base: Array, exponent: Array) -> Array:
    # A negative power truncates to 0, but for those of 1 and -1, where only its parity matters.
    count = xp.where(exponent < 0, exponent & 1, exponent)
    result = np.power(base, count) if xp is np else _by_squaring(*jnp.broadcast_arrays(base, count))
    return xp.where((exponent < 0) & (abs(base) != 1), 0, result)


def _by_squaring(base: Array, count: Array) -> Array:
    # `jnp.power` reads only six bits of an integer exponent.
    def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        result, square, left = carry
        return jnp.where(left & 1, result * square, result), square * square, left >> 1

    return lax.while_loop(lambda carry: jnp.any(carry[2] != 0), step, (jnp.ones_like(base), base, count))[0]


@exact("pow.Tensor_Tensor", accepts=dtypes.NUMBERS, host_dtypes=dtypes.INTS)
@exact("pow.Scalar", accepts=dtypes.NUMBERS, host_dtypes=dtypes.INTS, layout=layouts.contiguous)
def power(xp: Any, base: Array, exponent: Array, /) -> Array:
    if kind_of(base) < dtypes.FLOATING:
        return _integer_power(xp, base, exponent)
    return in_float32(_inexact_power, base, exponent)


# This promotes for itself, since an exponent that the runtime had cast would no longer be known to be a constant.
@pointwise("pow.Tensor_Scalar", promote=None, opmath=False, special={"exponent": (0, 1, *_SHORTCUTS)})
def power_by_number(base: Array, /, exponent: Scalar) -> Array:
    tensor, number = dtypes.from_numpy(base.dtype), dtypes.of_kind(kind_of(exponent))
    dtype = promotion.result_type([(promotion.DIMENSIONED, tensor), (promotion.NUMBER, number)])
    base = cast(base, dtype.numpy)
    if is_constant(exponent, 0) or is_constant(exponent, 1):
        return base if exponent else jnp.ones_like(base)
    if dtype not in dtypes.NUMBERS:
        raise NotImplementedError(f"\"pow\" not implemented for '{dtype.label}'")
    if dtype.kind == dtypes.INTEGER:
        require(exponent >= 0, RuntimeError, "Integers to negative integer powers are not allowed.")
        overflow = f"the exponent cannot be converted to type {dtype.name} without overflow"
        require(exponent <= np.iinfo(base.dtype).max, RuntimeError, overflow)
    if type(exponent) in (int, float):
        return in_float32(_SHORTCUTS[exponent], base)
    return power(jnp, base, like(exponent, base))


def _double_dtype(*operands: Any) -> dtypes.dtype:
    found = any(value.is_complex() if isinstance(value, Tensor) else isinstance(value, complex) for value in operands)
    return dtypes.complex128 if found else dtypes.float64


@composite("float_power")
def float_power(base: Any, exponent: Any, /) -> Tensor:
    dtype = _double_dtype(base, exponent)
    return aten.pow(*(value.to(dtype) if isinstance(value, Tensor) else value for value in (base, exponent)))


@composite("float_power_")
def float_power_(base: Tensor, exponent: Any, /) -> Tensor:
    dtype = _double_dtype(base, exponent)
    if base.dtype is not dtype:
        raise RuntimeError(f"float_power_ has a result of {dtype}, which it cannot write to a base of {base.dtype}")
    return aten.pow_(base, exponent)
