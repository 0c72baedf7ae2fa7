"""Comparisons, and tests for special values."""

from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of
from tshim._ops.helpers import Array
from tshim._ops.pointwise.rules import ORDERED, exact, refusing
from tshim._registry import Promote


@exact("eq")
def eq(a: Array, b: Array, /) -> Array:
    return a == b


@exact("ne", "not_equal")
def ne(a: Array, b: Array, /) -> Array:
    return a != b


@exact("lt", "less", accepts=ORDERED)
def lt(a: Array, b: Array, /) -> Array:
    return a < b


@exact("le", "less_equal", accepts=ORDERED)
def le(a: Array, b: Array, /) -> Array:
    return a <= b


@exact("gt", "greater", accepts=ORDERED)
def gt(a: Array, b: Array, /) -> Array:
    return a > b


@exact("ge", "greater_equal", accepts=ORDERED)
def ge(a: Array, b: Array, /) -> Array:
    return a >= b


@exact("isnan")
def isnan(x: Array, /) -> Array:
    return x != x


@exact("isinf", accepts=dtypes.EVERY - dtypes.FLOAT8)
def isinf(xp: Any, x: Array, /) -> Array:
    return xp.isinf(x)


@exact("isfinite", accepts=dtypes.EVERY - dtypes.FLOAT8)
def isfinite(xp: Any, x: Array, /) -> Array:
    return xp.isfinite(x)


@exact("isposinf", accepts=ORDERED | dtypes.WIDE_UNSIGNED, check=refusing("isposinf", dtypes.COMPLEXES))
def isposinf(xp: Any, x: Array, /) -> Array:
    return xp.isinf(x) & (x > 0)


@exact("isneginf", accepts=ORDERED | dtypes.WIDE_UNSIGNED, check=refusing("isneginf", dtypes.COMPLEXES))
def isneginf(xp: Any, x: Array, /) -> Array:
    return xp.isinf(x) & (x < 0)


@exact("isreal")
def isreal(xp: Any, x: Array, /) -> Array:
    return x.imag == 0 if kind_of(x) == dtypes.COMPLEX else xp.ones(x.shape, bool)


@exact(
    "isclose",
    promote=Promote.SAME,
    opmath=True,
    accepts=dtypes.EVERY - dtypes.FLOAT8,
    host_dtypes=dtypes.EVERY - dtypes.COMPLEXES,
)
def isclose(xp: Any, a: Array, b: Array, /, rtol: float, atol: float, equal_nan: bool) -> Array:
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if not tolerance >= 0:
            raise RuntimeError(f"{name} must be greater than or equal to zero, but got {tolerance}")
    close = a == b
    if equal_nan:
        close = close | ((a != a) & (b != b))
    if rtol == 0 and atol == 0:
        return close
    if kind_of(a) < dtypes.FLOATING:
        dtype = np.promote_types(dtypes.get_default_dtype().numpy, np.float32)
        a, b = cast(a, dtype), cast(b, dtype)
    distance = abs(a - b)
    return close | (xp.isfinite(distance) & (distance <= atol + abs(rtol * b)))
