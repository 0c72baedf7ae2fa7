"""Rounding, division that rounds, and remainders."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import kind_of
from tshim._ops.helpers import Array, divide, require
from tshim._ops.pointwise.rules import Function, exact, in_float32, like, no_derivative, with_tangents
from tshim._registry import Host, Promote, pointwise


def _to_whole(function: Function, node: str, *names: str) -> None:
    @exact(*names, accepts=dtypes.REALS | dtypes.WIDE_UNSIGNED, host_dtypes=dtypes.INTS, node=node)
    def rounded(x: Array, /) -> Array:
        return function(x) if kind_of(x) == dtypes.FLOATING else x.copy()


_to_whole(jnp.floor, "FloorBackward0", "floor")
_to_whole(jnp.ceil, "CeilBackward0", "ceil")
_to_whole(jnp.trunc, "TruncBackward0", "trunc", "fix")
_to_whole(jnp.rint, "RoundBackward0", "round.default")


@pointwise("round.decimals", "special_round", accepts=dtypes.FLOATS, node="RoundBackward1")
def round_to_decimals(x: Array, /, decimals: int) -> Array:
    x, scale = lax.stop_gradient(x), like(float(f"1e{abs(decimals)}"), x)
    return divide(jnp.rint(x * scale), scale) if decimals >= 0 else jnp.rint(divide(x, scale)) * scale


@pointwise("frac", accepts=dtypes.FLOATS)
def frac(x: Array, /) -> Array:
    return x - jnp.trunc(x)


def _is_integer_division(a: Array, b: Array) -> bool:
    """Whether the operands are integers, in which case a zero divisor is an error."""
    if kind_of(a) >= dtypes.FLOATING:
        return False
    if a.size != 0:
        require((b != 0).all(), RuntimeError, "ZeroDivisionError: integer division or modulo by zero")
    return True


def _signs_differ(rest: Array, b: Array) -> Array:
    return (rest != 0) & ((rest < 0) != (b < 0))


def _floor_quotient(a: Array, b: Array) -> Array:
    # The floor of the rounded quotient can be one too high: 1 // 0.1 is 9.
    rest, plain = jnp.fmod(a, b), divide(a, b)
    quotient = jnp.rint(divide(a - rest, b)) - _signs_differ(rest, b)
    return jnp.where(b == 0, plain, jnp.where(quotient == 0, jnp.copysign(0, plain), quotient))


_DIVISION = {"host": Host.SMALL, "host_dtypes": dtypes.INTS}
_refusing_floor_quotient = with_tangents(*[no_derivative("floor_divide")] * 2)(_floor_quotient)


@pointwise("floor_divide", accepts=dtypes.REALS, node="NotImplemented", **_DIVISION)
def floor_divide(a: Array, b: Array, /) -> Array:
    return a // b if _is_integer_division(a, b) else _refusing_floor_quotient(a, b)


def _check_mode(call: dict[str, Any]) -> None:
    if call["rounding_mode"] not in (None, "trunc", "floor"):
        raise RuntimeError(f"div expected rounding_mode to be None, 'trunc' or 'floor', not {call['rounding_mode']!r}")


@pointwise(
    *("div.Tensor_mode", "div.Scalar_mode", "divide.Tensor_mode", "divide.Scalar_mode"),
    check=_check_mode,
    promote=lambda call: Promote.COMMON if call["rounding_mode"] else Promote.FLOAT,
    opmath=lambda call: call["rounding_mode"] != "trunc" or getattr(call["b"], "numel", 1) == 1,
    accepts=dtypes.NUMBERS,
    node="DivBackward2",
    **_DIVISION,
)
def div(xp: Any, a: Array, b: Array, /, rounding_mode: str | None) -> Array:
    if rounding_mode is None:
        return divide(a, b)
    if kind_of(a) == dtypes.COMPLEX:
        raise NotImplementedError(f"\"div_{rounding_mode}\" not implemented for '{dtypes.from_numpy(a.dtype).label}'")
    if _is_integer_division(a, b):
        return a // b if rounding_mode == "floor" else (a - xp.fmod(a, b)) // b
    a, b = lax.stop_gradient((a, b))
    if rounding_mode == "floor":
        return _floor_quotient(a, b)
    # With several divisors, PyTorch rounds a 16-bit quotient before it truncates. XLA would skip a plain cast.
    info = jnp.finfo(a.dtype)
    return in_float32(lambda a, b: jnp.trunc(lax.reduce_precision(divide(a, b), info.nexp, info.nmant)), a, b)


@with_tangents(lambda t, y, a, b: t, lambda t, y, a, b: t * -lax.stop_gradient(_floor_quotient(a, b)))
def _float_remainder(a: Array, b: Array) -> Array:
    rest = jnp.fmod(a, b)
    return jnp.where(_signs_differ(rest, b), rest + b, rest)


@exact("remainder", accepts=dtypes.REALS, **_DIVISION)
def remainder(a: Array, b: Array, /) -> Array:
    return a % b if _is_integer_division(a, b) else in_float32(_float_remainder, a, b)


@with_tangents(lambda t, y, a, b: t, lambda t, y, a, b: t * -lax.stop_gradient(jnp.trunc(divide(a, b))))
def _float_fmod(a: Array, b: Array) -> Array:
    return jnp.fmod(a, b)


@exact("fmod", accepts=dtypes.REALS, **_DIVISION)
def fmod(xp: Any, a: Array, b: Array, /) -> Array:
    return xp.fmod(a, b) if _is_integer_division(a, b) else in_float32(_float_fmod, a, b)
