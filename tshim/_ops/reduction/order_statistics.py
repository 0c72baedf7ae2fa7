"""The k-th value, the median, the mode and quantiles."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes, strides
from tshim._core.sizes import Shape
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, axes_of, index_dtype, require
from tshim._ops.reduction.common import (
    ORDER_LANE,
    ORDERED,
    as_rows,
    detached,
    dropped,
    is_floating,
    positions,
    select,
    take,
)
from tshim._ops.reduction.extremes import attained, first_extreme
from tshim._ops.reduction.scans import running_extreme
from tshim._ops.reduction.sorting import sorting_order
from tshim._registry import aten, composite, kernel


@kernel("kthvalue", accepts=dtypes.REALS, **ORDER_LANE)
def kthvalue(xp: Any, x: Array, /, k: int, dim: int, keepdim: bool) -> tuple[Array, Array]:
    def choose(rows: Array, axis: int) -> Array:
        if k < 1 or sizes.less(rows.shape[axis], k):
            raise RuntimeError(f"kthvalue(): selected number k out of range for dimension {axis}: k is {k}")
        return sorting_order(xp, rows, axis)[(slice(None),) * axis + (slice(k - 1, k),)]

    return select(xp, "kthvalue", x, dim, keepdim, choose)


def _middle(xp: Any, x: Array, axis: int, skip_nans: bool) -> Array:
    """The index of the lower median. NaNs sort last, so the first of them comes right after the numbers."""
    numbers = (x == x).sum(axis, dtype=index_dtype(xp), keepdims=True)
    rank = xp.maximum(numbers - 1, 0) // 2
    if not skip_nans:
        rank = xp.where(numbers < x.shape[axis], numbers, rank)
    return take(xp, sorting_order(xp, x, axis), rank, axis)


def _whole_median(xp: Any, x: Array, skip_nans: bool) -> Array:
    if x.size == 0:
        return xp.asarray(np.nan if is_floating(x) else np.iinfo(x.dtype).min, x.dtype)
    flat = x.reshape(-1)
    plain = detached(xp, flat)
    return attained(xp, flat, take(xp, plain, _middle(xp, plain, 0, skip_nans), 0), (0,)).reshape(())


@kernel("median", accepts=dtypes.REALS, **ORDER_LANE)
def median(xp: Any, x: Array, /, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _whole_median(xp, x, skip_nans=False)
    return select(xp, "median", x, dim, keepdim, lambda rows, axis: _middle(xp, rows, axis, skip_nans=False))


@kernel("nanmedian", accepts=dtypes.REALS, **ORDER_LANE)
def nanmedian(xp: Any, x: Array, /, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _whole_median(xp, x, skip_nans=True)
    return select(xp, "nanmedian", x, dim, keepdim, lambda rows, axis: _middle(xp, rows, axis, skip_nans=True))


@kernel("mode", accepts=ORDERED, **ORDER_LANE)
def mode(xp: Any, x: Array, /, dim: int, keepdim: bool) -> tuple[Array, Array]:
    """The smallest of the commonest values, and the index of its last occurrence."""

    def choose(rows: Array, axis: int) -> Array:
        order, place = sorting_order(xp, rows, axis), positions(xp, rows, axis, index_dtype(xp))
        ranked = take(xp, rows, order, axis)
        run_start = running_extreme(xp, xp.where(ranked != xp.roll(ranked, 1, axis), place, 0), axis)
        return take(xp, order, first_extreme(xp, place - run_start, axis, largest=True), axis)

    return select(xp, "mode", x, dim, keepdim, choose)


_ROUNDINGS: dict[str, Callable[[Array], Array]] = {"lower": jnp.floor, "higher": jnp.ceil, "nearest": jnp.round}
_INTERPOLATIONS = ("linear", "midpoint", *_ROUNDINGS)


def _check_quantile(call: dict[str, Any]) -> None:
    x, q = call["x"], call["q"]
    if call["interpolation"] not in _INTERPOLATIONS:
        raise RuntimeError(f"quantile() interpolation must be one of {_INTERPOLATIONS}, not {call['interpolation']!r}")
    if x.numel == 0:
        raise RuntimeError("quantile() input tensor must be non-empty")
    if getattr(q, "ndim", 0) > 1:
        raise RuntimeError(f"quantile() q must be a scalar or 1D tensor, not {q}")
    if x.dtype not in dtypes.FULL_FLOATS:
        raise RuntimeError(f"quantile() input tensor must be either float or double, not {x.dtype}")
    if getattr(q, "dtype", x.dtype) is not x.dtype:
        raise RuntimeError(f"quantile() q tensor must be same dtype as the input, {x.dtype}, not {q.dtype}")


def _quantiles_innermost(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return strides.in_order(shape, [*range(1, len(shape)), 0]) if getattr(call["q"], "ndim", 0) else None


_QUANTILE: dict[str, Any] = {"check": _check_quantile, "layout": _quantiles_innermost}


@kernel(
    "_quantiles(Tensor self, Tensor q, int? dim, bool keepdim, str interpolation, bool skip_nans) -> Tensor",
    node="QuantileBackward0",
    **_QUANTILE,
)
def quantiles(x: Array, /, q: Scalar, dim: int | None, keepdim: bool, interpolation: str, skip_nans: bool) -> Array:
    q, axes = jnp.asarray(q), axes_of(dim, x.ndim)
    require(((q >= 0) & (q <= 1)).all(), RuntimeError, "quantile() q values must be in the range [0, 1]")
    rows = as_rows(x, axes)
    ranked, last = jnp.sort(rows), rows.shape[-1] - 1
    numbers = (rows == rows).sum(-1, keepdims=True)
    rank = q.astype(x.dtype).reshape(-1) * jnp.maximum(numbers - 1, 0).astype(x.dtype)
    if not skip_nans:
        rank = jnp.where(numbers <= last, last, rank)

    def at(place: Array) -> Array:
        return take(jnp, ranked, jnp.clip(place.astype(index_dtype()), 0, last), -1)

    if interpolation in _ROUNDINGS:
        found = at(_ROUNDINGS[interpolation](rank))
    else:
        below, above = at(jnp.floor(rank)), at(jnp.ceil(rank))
        weight = 0.5 if interpolation == "midpoint" else rank - jnp.floor(rank)
        gap = above - below
        found = jnp.where(weight < 0.5, below + weight * gap, above - gap * (1 - weight))
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    found = jnp.moveaxis(found, -1, 0).reshape([*q.shape, *kept])
    return dropped(found, tuple(axis + q.ndim for axis in axes), keepdim)


@kernel("quantile.scalar", dynamic=("q",), **_QUANTILE)
def quantile(x: Array, /, q: Scalar, dim: int | None, keepdim: bool, interpolation: str) -> Array:
    return quantiles(x, q, dim, keepdim, interpolation, skip_nans=False)


@kernel("nanquantile.scalar", dynamic=("q",), **_QUANTILE)
def nanquantile(x: Array, /, q: Scalar, dim: int | None, keepdim: bool, interpolation: str) -> Array:
    return quantiles(x, q, dim, keepdim, interpolation, skip_nans=True)


def _for_tensor(x: Tensor, q: Tensor, dim: int | None, keepdim: bool, interpolation: str, skip_nans: bool) -> Tensor:
    # Only linear interpolation gives `q` a gradient.
    return aten._quantiles(x, q if interpolation == "linear" else q.detach(), dim, keepdim, interpolation, skip_nans)


@composite("quantile.default")
def quantile_of_tensor(self: Tensor, q: Tensor, dim: int | None, keepdim: bool, interpolation: str) -> Tensor:
    return _for_tensor(self, q, dim, keepdim, interpolation, skip_nans=False)


@composite("nanquantile.default")
def nanquantile_of_tensor(self: Tensor, q: Tensor, dim: int | None, keepdim: bool, interpolation: str) -> Tensor:
    return _for_tensor(self, q, dim, keepdim, interpolation, skip_nans=True)
