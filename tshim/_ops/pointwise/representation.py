"""Operators on the floating-point format itself: mantissas, exponents, neighbours and non-finite values."""

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import kind_of
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar
from tshim._ops.pointwise.rules import ORDERED, exact, like, only_where, refusing, with_tangents
from tshim._registry import aten, composite, pointwise


@pointwise("frexp", accepts=dtypes.FLOATS, check=refusing("frexp", dtypes.EVERY - dtypes.FLOATS - dtypes.FLOAT8))
def frexp(x: Array, /) -> tuple[Array, Array]:
    return jnp.frexp(x)


@pointwise("_scale_by_two(Tensor self, Tensor other) -> Tensor", operands=("x",), node="LdexpBackward0")
def scale_by_two(x: Array, exponent: Array, /) -> Array:
    # In three exact steps, since the power of two may be out of range when the result is not.
    limit = 3 * (jnp.finfo(x.dtype).maxexp - 2)
    total = jnp.clip(exponent.astype(x.dtype), -limit, limit)
    third = jnp.rint(total / 3)
    return x * jnp.power(2, third) * jnp.power(2, third) * jnp.power(2, jnp.clip(total - 2 * third, -limit / 3))


@composite("ldexp")
def ldexp(self: Tensor, other: Tensor) -> Tensor:
    if self.dtype.is_floating_point and other.dtype.kind < dtypes.FLOATING:
        return aten._scale_by_two(self, other)
    two = 2.0 if self.dtype.kind < dtypes.FLOATING else aten.new_full(self, (), 2)
    return aten.mul(self, aten.pow(two, other))


@pointwise("nextafter", accepts=dtypes.FLOATS, opmath=False)
@with_tangents(only_where(lambda a, b: a != b), None)
def nextafter(a: Array, b: Array, /) -> Array:
    return jnp.nextafter(a, b)


@exact(
    "nan_to_num",
    accepts=dtypes.EVERY - dtypes.FLOAT8,
    host_dtypes=ORDERED,
    dynamic=("nan", "posinf", "neginf"),
)
def nan_to_num(xp: Any, x: Array, /, nan: Scalar | None, posinf: Scalar | None, neginf: Scalar | None) -> Array:
    if kind_of(x) < dtypes.FLOATING:
        return x.copy()
    if kind_of(x) == dtypes.COMPLEX:
        return lax.complex(*(nan_to_num(xp, part, nan, posinf, neginf) for part in (x.real, x.imag)))
    largest, result = float(jnp.finfo(x.dtype).max), x
    for found, given, usual in ((x != x, nan, 0), (x == math.inf, posinf, largest), (x == -math.inf, neginf, -largest)):
        result = xp.where(found, like(usual if given is None else given, x, xp), result)
    return result
