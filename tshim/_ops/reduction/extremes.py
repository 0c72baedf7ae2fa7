"""The largest and smallest values, and where they are. A NaN beats every number."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._ops.helpers import Array, axes_of, index_dtype
from tshim._ops.reduction.common import (
    ORDER_LANE,
    ORDERED,
    Axes,
    Dims,
    along,
    detached,
    dropped,
    is_floating,
    refusing,
    require_elements,
    select,
    widened,
)
from tshim._registry import kernel


def attained(xp: Any, x: Array, value: Array, axes: Axes, nans_tie: bool = True) -> Array:
    """`value`, picked from `x` over `axes`, with its gradient shared evenly by the elements that equal it.

    Where it is NaN, the NaNs share the gradient if `nans_tie`, and otherwise all of the gradient is NaN.
    """
    return _attained(x, value, axes, nans_tie) if xp is jnp and is_floating(x) else value


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _attained(x: Array, value: Array, axes: Axes, nans_tie: bool) -> Array:
    return value


@_attained.defjvp
def _attained_jvp(axes: Axes, nans_tie: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (x, value), change = primals, widened(tangents[0])
    tied = (x == value) | ((x != x) & (value != value)) if nans_tie else x == value
    count = tied.sum(axes, dtype=change.dtype, keepdims=True)
    change = (
        jnp.where(tied, change, 0) if nans_tie else change * jnp.where(count == 0, np.nan, tied.astype(count.dtype))
    )
    shared = change.sum(axes, keepdims=True) / count
    return _attained(x, value, axes, nans_tie), shared.astype(x.dtype)


def extreme(xp: Any, x: Array, axes: Axes, largest: bool, nans_tie: bool = True) -> Array:
    """The maximum or minimum over `axes`, which are kept."""
    plain = detached(xp, x)
    value = plain.max(axes, keepdims=True) if largest else plain.min(axes, keepdims=True)
    if xp is jnp and is_floating(x):
        # XLA's vectorised CPU reductions drop NaNs.
        value = jnp.where((plain != plain).any(axes, keepdims=True), np.nan, value)
    return attained(xp, x, value, axes, nans_tie)


def _values(xp: Any, name: str, x: Array, dim: Dims, keepdim: bool, largest: bool, nans_tie: bool = False) -> Array:
    axes = axes_of(dim, x.ndim)
    require_elements(name, x, dim, axes)
    return dropped(extreme(xp, x, axes, largest, nans_tie), axes, keepdim)


def _check_rank(call: dict[str, Any]) -> None:
    if call["x"].ndim > 64:
        raise RuntimeError(f"only tensors with up to 64 dims can be reduced, and this has {call['x'].ndim}")


_VALUES: dict[str, Any] = {"accepts": ORDERED, "check": _check_rank, **ORDER_LANE}


@kernel("max.default", **_VALUES)
def max_(xp: Any, x: Array, /) -> Array:
    return _values(xp, "max", x, None, False, largest=True, nans_tie=True)


@kernel("min.default", **_VALUES)
def min_(xp: Any, x: Array, /) -> Array:
    return _values(xp, "min", x, None, False, largest=False, nans_tie=True)


@kernel("amax", **_VALUES)
def amax(xp: Any, x: Array, /, dim: Dims, keepdim: bool) -> Array:
    return _values(xp, "amax", x, dim, keepdim, largest=True)


@kernel("amin", **_VALUES)
def amin(xp: Any, x: Array, /, dim: Dims, keepdim: bool) -> Array:
    return _values(xp, "amin", x, dim, keepdim, largest=False)


@kernel("aminmax", "_aminmax", **_VALUES)
def aminmax(xp: Any, x: Array, /, dim: Dims = None, keepdim: bool = False) -> tuple[Array, Array]:
    return _values(xp, "aminmax", x, dim, keepdim, False), _values(xp, "aminmax", x, dim, keepdim, True)


def first_extreme(xp: Any, x: Array, axis: int, largest: bool) -> Array:
    """The index of the first maximum or minimum along `axis`, which is kept."""
    found = x.argmax(axis, keepdims=True) if largest else x.argmin(axis, keepdims=True)
    return found.astype(index_dtype(xp))


@kernel("max.dim", accepts=ORDERED, check=refusing("max", dtypes.COMPLEXES), **ORDER_LANE)
def max_along(xp: Any, x: Array, /, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return select(xp, "max", x, dim, keepdim, lambda rows, axis: first_extreme(xp, rows, axis, largest=True))


@kernel("min.dim", accepts=ORDERED, check=refusing("min", dtypes.COMPLEXES), **ORDER_LANE)
def min_along(xp: Any, x: Array, /, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return select(xp, "min", x, dim, keepdim, lambda rows, axis: first_extreme(xp, rows, axis, largest=False))


def _index(xp: Any, name: str, x: Array, dim: int | None, keepdim: bool, largest: bool) -> Array:
    axes = axes_of(dim, x.ndim)
    require_elements(name, x, dim, axes, IndexError)
    rows, axis = (x.reshape(-1), 0) if dim is None else along(x, dim)
    kept = [1 if n in axes else size for n, size in enumerate(x.shape)]
    return dropped(first_extreme(xp, rows, axis, largest).reshape(kept), axes, keepdim)


_NO_ORDER = dtypes.BOOL | dtypes.COMPLEXES


@kernel("argmax", accepts=dtypes.REALS, check=refusing("argmax", _NO_ORDER), differentiable=False, **ORDER_LANE)
def argmax(xp: Any, x: Array, /, dim: int | None, keepdim: bool) -> Array:
    return _index(xp, "argmax", x, dim, keepdim, largest=True)


@kernel("argmin", accepts=dtypes.REALS, check=refusing("argmin", _NO_ORDER), differentiable=False, **ORDER_LANE)
def argmin(xp: Any, x: Array, /, dim: int | None, keepdim: bool) -> Array:
    return _index(xp, "argmin", x, dim, keepdim, largest=False)
