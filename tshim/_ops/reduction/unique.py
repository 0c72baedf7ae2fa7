"""Distinct elements and slices. No NaN equals another, so each one is kept."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, strides
from tshim._core.sizes import Shape, wrap_dim
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, conformed, index_dtype
from tshim._ops.reduction.common import ORDER_LANE, WHOLE, require_dtype, without_derivative
from tshim._registry import Host, aten, composite, kernel

Found = tuple[Tensor, Tensor, Tensor]

# The result's shape depends on the values, so XLA would compile for nearly every call.
_LANE: dict[str, Any] = ORDER_LANE | {"host": Host.ALWAYS}


def _items(xp: Any, x: Array, axis: int | None) -> Array:
    return x.reshape(-1) if axis is None else xp.moveaxis(x, axis, 0)


@kernel("_find_runs(Tensor self, int? axis, bool sort) -> (Tensor, Tensor, Tensor)", differentiable=False, **_LANE)
def find_runs(xp: Any, x: Array, /, axis: int | None, sort: bool) -> tuple[Array, Array, Array]:
    """An order that brings equal items together, a flag where each run of them starts, and the number of runs."""
    items = _items(xp, x, axis)
    order = xp.arange(items.shape[0], dtype=index_dtype(xp))
    if items.shape[0] == 0:
        return order, xp.zeros(0, bool), xp.zeros((), order.dtype)
    rows = items.reshape(items.shape[0], -1)
    if sort:
        order = xp.lexsort(rows.T[::-1]).astype(order.dtype)
        rows = rows[order]
    starts = xp.concatenate([xp.ones(1, bool), (rows[1:] != rows[:-1]).any(1)])
    return order, starts, starts.sum(dtype=order.dtype)


def _axis_outermost(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    axis = call["axis"]
    if position or axis is None:
        return None
    return strides.in_order(shape, [axis, *(other for other in range(len(shape)) if other != axis)])


@kernel(
    "_collect_runs(Tensor self, Tensor order, Tensor starts, SymInt count, int? axis, bool inverse, bool counts)"
    " -> (Tensor, Tensor, Tensor)",
    layout=_axis_outermost,
    node="Unique2Backward0",
    **_LANE,
)
def collect_runs(
    xp: Any, x: Array, order: Array, starts: Array, /, count: int, axis: int | None, inverse: bool, counts: bool
) -> tuple[Array, Array, Array]:
    first = np.flatnonzero(starts) if xp is np else jnp.flatnonzero(starts, size=count)
    values = _items(xp, without_derivative(xp, x, "unique", NotImplementedError), axis)[order[first]]
    places = lengths = xp.zeros(0, order.dtype)
    if inverse:
        run = starts.cumsum(dtype=order.dtype) - 1
        if xp is np:
            places = np.empty_like(run)
            places[order] = run
        else:
            places = jnp.zeros_like(run).at[order].set(run, unique_indices=True)
        places = conformed(places, [x.size]).reshape(x.shape) if axis is None else places
    if counts:
        lengths = xp.diff(first, append=xp.asarray(order.shape[0])).astype(order.dtype)
    return values if axis is None else xp.moveaxis(values, 0, axis), places, lengths


def _distinct(x: Tensor, dim: int | None, sort: bool, inverse: bool, counts: bool) -> Found:
    require_dtype("unique", x.dtype.numpy, WHOLE | dtypes.FLOATS)
    if dim is not None:
        if x.shape.count(0) > (x.size(dim) == 0):
            raise RuntimeError(
                f"unique cannot be applied along dim {dim} of shape {list(x.shape)}: its slices are empty"
            )
        # Along a dimension, the operators return all three results whatever the flags say.
        dim, inverse, counts = wrap_dim(dim, x.ndim), True, True
    order, starts, count = aten._find_runs(x, dim, sort)
    return aten._collect_runs(x, order, starts, count.item(), dim, inverse, counts)


# `sorted=False` allows any order, and on the CPU PyTorch sorts regardless.
@composite("_unique2", "unique_dim")
def unique(self: Tensor, sorted: bool, return_inverse: bool, return_counts: bool, dim: int | None = None) -> Found:
    return _distinct(self, dim, True, return_inverse, return_counts)


@composite("_unique")
def unique_without_counts(self: Tensor, sorted: bool, return_inverse: bool) -> tuple[Tensor, Tensor]:
    return _distinct(self, None, True, return_inverse, False)[:2]


@composite("unique_consecutive", "unique_dim_consecutive")
def unique_consecutive(self: Tensor, return_inverse: bool, return_counts: bool, dim: int | None) -> Found:
    return _distinct(self, dim, False, return_inverse, return_counts)
