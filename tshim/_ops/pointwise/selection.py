"""Operators whose result is, at each position, one of their operands."""

from typing import Any

import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.mistakes import warn, warn_once
from tshim._core.sizes import Shape, expands_to
from tshim._core.spec import Spec
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar
from tshim._ops.pointwise.rules import ORDERED, exact, like, only_where, order_of_first, refusing, with_tangents
from tshim._registry import aten, composite, layouts
from tshim._registry.definitions import at_each_call


def _check_condition(call: dict[str, Any]) -> None:
    dtype = call["condition"].dtype
    if dtype is dtypes.uint8:
        at_each_call(call, warn_once, "where received a uint8 condition tensor, which is deprecated: use bool")
    elif dtype is not dtypes.bool:
        raise RuntimeError(f"where expected condition to be a boolean tensor, but its dtype is {dtype}")


@exact(
    *("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar"),
    operands=("a", "b"),
    check=_check_condition,
    node="WhereBackward0",
    saves=("condition",),
)
def where(xp: Any, condition: Array, a: Array, b: Array, /) -> Array:
    return xp.where(condition, a, b)


@composite("where.default")
def where_true(condition: Tensor) -> tuple[Tensor, ...]:
    return aten.nonzero_numpy(condition)


def _check_fill(call: dict[str, Any]) -> None:
    mask, value = call["mask"], call["value"]
    if mask.dtype is not dtypes.bool:
        raise RuntimeError(f"masked_fill only supports boolean masks, but the mask's dtype is {mask.dtype}")
    if isinstance(value, Spec) and value.ndim:
        raise RuntimeError(f"masked_fill only supports a 0-dimensional value tensor, not one of shape {[*value.shape]}")
    if isinstance(value, Spec) and value.dtype.is_complex and not call["x"].dtype.is_complex:
        raise RuntimeError(f"a complex value cannot be converted to type {call['x'].dtype.name} without overflow")


@exact(
    "masked_fill",
    "_masked_fill_number_(Tensor(a!) self, Tensor mask, Scalar value) -> Tensor(a!)",
    "_masked_fill_tensor_(Tensor(a!) self, Tensor mask, Tensor value) -> Tensor(a!)",
    operands=("x",),
    accepts=dtypes.STANDARD,
    check=_check_fill,
    layout=layouts.contiguous,
    bounded=("value",),
    node=lambda call: f"MaskedFillBackward{int(isinstance(call['value'], Spec))}",
    saves=("mask",),
)
def masked_fill(xp: Any, x: Array, /, mask: Array, value: Scalar) -> Array:
    return xp.where(mask, like(value, x, xp), x)


@composite("masked_fill_")
def masked_fill_(self: Tensor, mask: Tensor, value: Any) -> Tensor:
    target = self
    if not expands_to(mask.shape, self.shape):
        raise RuntimeError(f"output with shape {[*self.shape]} doesn't match the mask's shape {[*mask.shape]}")
    if self._spec.expanded and mask.dtype is dtypes.bool:
        warn("Use of masked_fill_ on expanded tensors is deprecated. Fill a clone().")
        # An element that stands at several positions is filled if the mask picks any of them.
        repeated = [dim for dim, step in enumerate(self._spec.strides) if step == 0]
        mask = aten.any(aten.expand(mask, self.shape), repeated, True)
        target = aten.as_strided(self, mask.shape, self._spec.strides)
    (aten._masked_fill_tensor_ if isinstance(value, Tensor) else aten._masked_fill_number_)(target, mask, value)
    return self


def _between(x: Array, low: Array | None, high: Array | None) -> Array:
    return (True if low is None else x >= low) & (True if high is None else x <= high)


@with_tangents(
    only_where(_between),
    only_where(lambda x, low, high: (x < low) & (True if high is None else low < high)),
    only_where(lambda x, low, high: (x > high) | (False if low is None else high < low)),
)
def _clamp(xp: Any, x: Array, low: Array | None, high: Array | None) -> Array:
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


def _clamp_layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return (order_of_first if len(layouts.tensors_in(call)) == 1 else layouts.elementwise)(call, shape, position)


def _clamping(*bounds: str) -> dict[str, Any]:
    return {"operands": ("x", *bounds), "bounded": bounds, "layout": _clamp_layout}


@exact("clamp", "clip", accepts=ORDERED, **_clamping("min", "max"))
def clamp(xp: Any, x: Array, /, min: Array | None, max: Array | None) -> Array:
    if min is None and max is None:
        raise RuntimeError("clamp: At least one of 'min' or 'max' must not be None")
    if x.dtype == bool and min is not None and max is not None:
        raise NotImplementedError("\"clamp\" not implemented for 'Bool'")
    return _clamp(xp, x, min, max)


@exact("clamp_min", accepts=ORDERED, **_clamping("min"))
def clamp_min(xp: Any, x: Array, /, min: Array) -> Array:
    return _clamp(xp, x, min, None)


@exact("clamp_max", accepts=ORDERED, **_clamping("max"))
def clamp_max(xp: Any, x: Array, /, max: Array) -> Array:
    return _clamp(xp, x, None, max)


def _share(tangent: Array, loses: Array, ties: Array) -> Array:
    """A tie is split evenly. Next to a nan neither operand loses."""
    return jnp.where(loses, 0, jnp.where(ties, tangent / 2, tangent))


def _extreme(name: str) -> dict[str, Any]:
    return {"accepts": ORDERED, "check": refusing(name, dtypes.COMPLEXES), "node": f"{name.title()}Backward0"}


@exact("maximum", "max.other", **_extreme("maximum"))
@with_tangents(lambda t, y, a, b: _share(t, a < b, a == b), lambda t, y, a, b: _share(t, b < a, a == b))
def maximum(xp: Any, a: Array, b: Array, /) -> Array:
    return xp.maximum(a, b)


@exact("minimum", "min.other", **_extreme("minimum"))
@with_tangents(lambda t, y, a, b: _share(t, a > b, a == b), lambda t, y, a, b: _share(t, b > a, a == b))
def minimum(xp: Any, a: Array, b: Array, /) -> Array:
    return xp.minimum(a, b)


@exact("fmax", **_extreme("fmax"))
def fmax(xp: Any, a: Array, b: Array, /) -> Array:
    return xp.where((a >= b) | (b != b), a, b)


@exact("fmin", **_extreme("fmin"))
def fmin(xp: Any, a: Array, b: Array, /) -> Array:
    return xp.where((a <= b) | (b != b), a, b)
