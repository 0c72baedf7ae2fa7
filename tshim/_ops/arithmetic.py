"""Addition, subtraction, multiplication and true division."""

from typing import Any

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, divide, is_constant
from tshim._registry import Host, Promote, aten, composite, pointwise

# NumPy and XLA round these alike. They multiply and divide complex numbers by different formulas.
_EXACT = dtypes.REALS | dtypes.BOOL
_SUMS: dict[str, Any] = {"host": Host.SMALL, "special": {"alpha": (1,)}, "hides_numbers": True}


def _scaled(xp: Any, values: Array, alpha: Scalar) -> Array:
    if type(alpha) is bool and values.dtype != bool:
        raise RuntimeError("Boolean alpha only supported for Boolean results.")
    if kind_of(alpha) > max(kind_of(values), dtypes.INTEGER):
        raise RuntimeError(f"alpha must not be a floating point or complex number for tensors of {values.dtype}")
    return values if is_constant(alpha, 1) else values * cast(xp.asarray(alpha), values.dtype)


def _refuse_bools(call: dict[str, Any]) -> None:
    if any(type(call[name]) is bool or getattr(call[name], "dtype", None) is dtypes.bool for name in ("a", "b")):
        raise RuntimeError(
            "Subtraction, the `-` operator, with a bool tensor is not supported. Use `^` or `~` instead."
        )


@pointwise("add", accepts=dtypes.STANDARD, **_SUMS, node="AddBackward0")
def add(xp: Any, a: Array, b: Array, /, alpha: Scalar) -> Array:
    return a + b if type(alpha) is int and alpha == 1 else a + _scaled(xp, b, alpha)


@pointwise("sub", "subtract", accepts=dtypes.NUMBERS, **_SUMS, check=_refuse_bools)
def sub(xp: Any, a: Array, b: Array, /, alpha: Scalar) -> Array:
    return a - _scaled(xp, b, alpha)


@pointwise("rsub", accepts=dtypes.NUMBERS, **_SUMS, check=_refuse_bools)
def rsub(xp: Any, a: Array, b: Array, /, alpha: Scalar) -> Array:
    return b - _scaled(xp, a, alpha)


@pointwise("mul", "multiply", host=Host.SMALL, host_dtypes=_EXACT, node="MulBackward0")
def mul(a: Array, b: Array, /) -> Array:
    return a * b


@pointwise(
    *("div.Tensor", "div.Scalar", "divide.Tensor", "divide.Scalar", "true_divide"),
    promote=Promote.FLOAT,
    host=Host.SMALL,
    host_dtypes=_EXACT,
    node="DivBackward0",
    saves=("a", "b"),
)
def div(a: Array, b: Array, /) -> Array:
    return divide(a, b)


@pointwise("neg", "negative", host=Host.SMALL, node="NegBackward0")
def neg(a: Array, /) -> Array:
    if a.dtype == bool:
        raise RuntimeError("Negation, the `-` operator, on a bool tensor is not supported. Use `~` to invert a mask.")
    return -a


@composite("positive")
def positive(self: Tensor) -> Tensor:
    if self.dtype is dtypes.bool:
        raise RuntimeError("The `+` operator, on a bool tensor is not supported.")
    return self


@composite("square")
def square(self: Tensor) -> Tensor:
    return aten.pow(self, 2)
