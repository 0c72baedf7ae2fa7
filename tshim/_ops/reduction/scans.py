"""Running sums, products and extremes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.casting import kind_of
from tshim._core.sizes import is_padded
from tshim._ops.helpers import Array, index_dtype
from tshim._ops.reduction.common import (
    INTEGER_LANE,
    ORDER_LANE,
    ORDERED,
    along,
    by_doubling,
    detached,
    positions,
    precise,
    take,
)
from tshim._ops.reduction.sums import summand
from tshim._registry import kernel


@kernel("cumsum", **INTEGER_LANE)
def cumsum(xp: Any, x: Array, /, dim: int, dtype: Any) -> Array:
    rows, axis = along(summand(xp, "cumsum", x, dtype, dtypes.NUMBERS), dim)
    return precise(rows).cumsum(axis).astype(rows.dtype).reshape(x.shape)


@kernel("cumprod", **INTEGER_LANE)
def cumprod(xp: Any, x: Array, /, dim: int, dtype: Any) -> Array:
    rows, axis = along(summand(xp, "cumprod", x, dtype, dtypes.NUMBERS), dim)
    wide = precise(rows)
    found = by_doubling(jnp.multiply, wide, axis) if is_padded(rows.shape[axis]) else wide.cumprod(axis)
    return found.astype(rows.dtype).reshape(x.shape)


def running_extreme(xp: Any, x: Array, axis: int, largest: bool = True) -> Array:
    if xp is np:
        return (np.maximum if largest else np.minimum).accumulate(x, axis)
    return (jax.lax.cummax if largest else jax.lax.cummin)(x, axis)


def _records(xp: Any, x: Array, dim: int, largest: bool) -> tuple[Array, Array]:
    """The running extreme, and the last place where it was set or equalled."""
    rows, axis = along(x, dim)
    plain = detached(xp, rows.astype(np.uint8) if rows.dtype == bool else rows)
    record = (plain == running_extreme(xp, plain, axis, largest)) | (plain != plain)
    index = running_extreme(xp, xp.where(record, positions(xp, rows, axis, index_dtype(xp)), 0), axis)
    return take(xp, rows, index, axis).reshape(x.shape), index.reshape(x.shape)


@kernel("cummax", accepts=ORDERED, **ORDER_LANE)
def cummax(xp: Any, x: Array, /, dim: int) -> tuple[Array, Array]:
    return _records(xp, x, dim, largest=True)


@kernel("cummin", accepts=ORDERED, **ORDER_LANE)
def cummin(xp: Any, x: Array, /, dim: int) -> tuple[Array, Array]:
    return _records(xp, x, dim, largest=False)


def _complex_step(total: Array, item: Array) -> tuple[Array, Array]:
    ahead = item.real > total.real
    high, low = jnp.where(ahead, item, total), jnp.where(ahead, total, item)
    nothing = low.real == -np.inf
    found = high + jnp.where(nothing, 0, jnp.log1p(jnp.exp(jnp.where(nothing, 0, low - high))))
    return found, found


@kernel("logcumsumexp", "_logcumsumexp", accepts=dtypes.INEXACT, opmath=True)
def logcumsumexp(x: Array, /, dim: int) -> Array:
    rows, axis = along(x, dim)
    if kind_of(x) != dtypes.COMPLEX:
        if is_padded(rows.shape[axis]):
            return by_doubling(jnp.logaddexp, rows, axis)
        return jax.lax.cumlogsumexp(rows, axis).reshape(x.shape)
    # The branch of a complex logarithm depends on the order of the steps, so they are taken one after another.
    rows = jnp.moveaxis(rows, axis, 0)
    _, found = jax.lax.scan(_complex_step, jnp.full(rows.shape[1:], -np.inf, x.dtype), rows)
    return jnp.moveaxis(found, 0, axis).reshape(x.shape)
