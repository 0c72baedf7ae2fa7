"""Sorting, and the k largest or smallest. NaN sorts above every number, and ties always keep their order."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, index_dtype
from tshim._ops.reduction.common import ORDER_LANE, WHOLE, along, detached, is_floating, refusing, take, widened
from tshim._registry import Host, aten, composite, kernel, layouts


def sorting_order(xp: Any, x: Array, axis: int, descending: bool = False) -> Array:
    """The indices that sort `x` stably."""
    if descending:
        return x.shape[axis] - 1 - xp.flip(sorting_order(xp, xp.flip(x, axis), axis), axis)
    return xp.argsort(detached(xp, x), axis, stable=True).astype(index_dtype(xp))


_SORT: dict[str, Any] = {
    "accepts": WHOLE | dtypes.FLOATS,
    "check": refusing("sort", dtypes.COMPLEXES),
    "layout": layouts.like_first,
    **ORDER_LANE,
}


@kernel("sort", **_SORT)
def sort(xp: Any, x: Array, /, dim: int, descending: bool, stable: bool | None = None) -> tuple[Array, Array]:
    rows, axis = along(x, dim)
    order = sorting_order(xp, rows, axis, descending)
    return take(xp, rows, order, axis).reshape(x.shape), order.reshape(x.shape)


@kernel("argsort", differentiable=False, **_SORT)
def argsort(xp: Any, x: Array, /, dim: int, descending: bool, stable: bool = False) -> Array:
    return sorting_order(xp, *along(x, dim), descending).reshape(x.shape)


@composite("msort")
def msort(self: Tensor) -> Tensor:
    return aten.sort(self, 0)[0]


def _top_indices(x: Array, k: int, axis: int, largest: bool) -> Array:
    key = widened(jax.lax.stop_gradient(x))
    if is_floating(key):
        # `top_k` orders bit patterns, which would put a NaN with its sign bit set last, and -0 below 0.
        key = jnp.where(key != key, np.nan, jnp.where(key == 0, 0, key))
        key = key if largest else -key
    elif not largest:
        key = ~key
    return jnp.moveaxis(jax.lax.top_k(jnp.moveaxis(key, axis, -1), k)[1], -1, axis).astype(index_dtype())


@kernel(
    "topk",
    accepts=dtypes.REALS,
    check=refusing("topk", dtypes.BOOL | dtypes.COMPLEXES),
    **ORDER_LANE | {"host": Host.SMALL},
)
def topk(xp: Any, x: Array, /, k: int, dim: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    # Sorted order is also one of those that `sorted=False` allows.
    rows, axis = along(x, dim)
    if sizes.less(k, 0) or sizes.less(rows.shape[axis], k):
        raise RuntimeError(f"selected index k out of range: k is {k}, and the dimension has size {rows.shape[axis]}")
    if x.ndim == 0:
        return x, xp.zeros((), index_dtype(xp))
    if xp is np:
        index = sorting_order(np, x, axis, largest)[(slice(None),) * axis + (slice(k),)]
    else:
        index = _top_indices(x, k, axis, largest)
    return take(xp, x, index, axis), index
