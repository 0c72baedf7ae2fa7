"""Interpolation, and the fused updates that optimizers are written with."""

from typing import Any

import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.spec import Spec
from tshim._ops.helpers import Array, Scalar, divide
from tshim._ops.pointwise.rules import like, with_tangents
from tshim._registry import pointwise


def _check_lerp(call: dict[str, Any]) -> None:
    dtype, weight = call["start"].dtype, call["weight"]
    for name in ("end", "weight") if isinstance(weight, Spec) and weight.ndim else ("end",):
        if call[name].dtype is not dtype:
            raise RuntimeError(f"lerp: expected dtype {dtype} for `{name}`, but it has {call[name].dtype}")


@with_tangents(
    lambda t, y, start, end, weight: t * (1 - weight),
    lambda t, y, start, end, weight: t * weight,
    lambda t, y, start, end, weight: t * (end - start),
)
def _interpolate(start: Array, end: Array, weight: Array) -> Array:
    # Measured from the nearer end, so that the weights 0 and 1 give the ends exactly.
    near = abs(weight) < 0.5
    return jnp.where(near, start, end) + jnp.where(near, weight, weight - 1) * (end - start)


@pointwise("lerp", accepts=dtypes.INEXACT, check=_check_lerp, bounded=("weight",))
def lerp(start: Array, /, end: Array, weight: Scalar) -> Array:
    return _interpolate(start, end, like(weight, start))


@pointwise("addcmul", accepts=dtypes.NUMBERS, bounded=("value",))
def addcmul(x: Array, a: Array, b: Array, /, value: Scalar) -> Array:
    return x + like(value, x) * a * b


def _refuse_integer_division(call: dict[str, Any]) -> None:
    if max(call["a"].dtype.kind, call["b"].dtype.kind) < dtypes.FLOATING:
        raise RuntimeError("Integer division with addcdiv is not supported. Convert tensor1 or tensor2 to a float.")


@pointwise("addcdiv", accepts=dtypes.INEXACT, check=_refuse_integer_division, bounded=("value",))
def addcdiv(x: Array, a: Array, b: Array, /, value: Scalar) -> Array:
    return x + divide(like(value, x) * a, b)
