"""Sums, products and means."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.casting import cast, kind_of
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, axes_of, index_dtype
from tshim._ops.reduction.common import (
    INTEGER_LANE,
    WHOLE,
    Dims,
    accumulator,
    averaged,
    by_doubling,
    count_over,
    dropped,
    precise,
    refusing,
    require_dtype,
    widened,
)
from tshim._registry import Promote, aten, composite, kernel


def summand(xp: Any, name: str, x: Array, dtype: Any, accepted: Any = dtypes.STANDARD) -> Array:
    """`x` in the dtype of its sum or product: the one asked for, else int64 for any integer or bool."""
    if dtype is None:
        dtype = index_dtype(xp) if kind_of(x) < dtypes.FLOATING else x.dtype
    require_dtype(name, dtype, accepted)
    return cast(x, dtype)


def _total(x: Array, dim: Dims, keepdim: bool) -> Array:
    axes = axes_of(dim, x.ndim)
    if x.dtype == bool:
        return x.any(axes, keepdims=keepdim)
    return x.sum(axes, dtype=accumulator(x.dtype), keepdims=keepdim).astype(x.dtype)


@kernel("sum", **INTEGER_LANE)
def sum_(xp: Any, x: Array, /, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Array:
    return _total(summand(xp, "sum", x, dtype), dim, keepdim)


@kernel("nansum", check=refusing("nansum", dtypes.COMPLEXES), **INTEGER_LANE)
def nansum(xp: Any, x: Array, /, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    known = xp.where(x != x, xp.zeros((), x.dtype), x)
    return _total(summand(xp, "nansum", known, dtype, dtypes.REALS | dtypes.BOOL), dim, keepdim)


@kernel("prod", **INTEGER_LANE)
def prod(xp: Any, x: Array, /, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Array:
    x, axes = summand(xp, "prod", x, dtype), axes_of(dim, x.ndim)
    if x.dtype == bool:
        return x.all(axes, keepdims=keepdim)
    if kind_of(x) < dtypes.FLOATING or x.size == 0:
        return x.prod(axes, dtype=accumulator(x.dtype), keepdims=keepdim).astype(x.dtype)
    return dropped(_product(widened(x), axes), axes, keepdim).astype(x.dtype)


def _plain_product(x: Array, axes: tuple[int, ...]) -> Array:
    if not any(map(sizes.is_padded, x.shape)):
        return x.prod(axes, keepdims=True)
    for axis in axes:
        x = jax.lax.slice_in_dim(by_doubling(jnp.multiply, x, axis), -1, None, axis=axis)
    return x


_product = jax.custom_jvp(_plain_product, nondiff_argnums=(1,))


@_product.defjvp
def _product_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Each slope is taken whole, and in more precision: a partial product may overflow where the slope does not."""
    (x,), result = primals, _product(primals[0], axes)
    wide, pull = jax.vjp(lambda each: _plain_product(each, axes), precise(x))
    # Without a zero, PyTorch divides each factor out of the result, even an infinite one.
    overflows = jnp.isinf(result) & (x != 0).all()
    slope = jnp.where(overflows, jax.lax.stop_gradient(result / x), cast(pull(jnp.ones_like(wide))[0], x.dtype))
    return result, (slope * tangents[0]).sum(axes, keepdims=True)


def _mean_dtype(name: str, dtype: Any) -> Any:
    if dtypes.from_numpy(dtype).kind < dtypes.FLOATING:
        raise RuntimeError(
            f"{name}(): could not infer output dtype: {dtypes.from_numpy(dtype)} is not a floating point or complex "
            "dtype. Convert the tensor first, as with .float()."
        )
    require_dtype(name, dtype, dtypes.INEXACT)
    return dtype


@kernel("mean")
def mean(x: Array, /, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Array:
    dtype, axes = _mean_dtype("mean", x.dtype if dtype is None else dtype), axes_of(dim, x.ndim)
    total = cast(x, accumulator(dtype)).sum(axes, keepdims=keepdim)
    return cast(averaged(total, count_over(x.shape, axes)), dtype)


@kernel("nanmean", check=refusing("nanmean", WHOLE | dtypes.COMPLEXES), node="DivBackward0", saves=("x",))
def nanmean(x: Array, /, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    dtype, axes = _mean_dtype("nanmean", x.dtype if dtype is None else dtype), axes_of(dim, x.ndim)
    known = x == x
    total = widened(cast(jnp.where(known, x, 0), dtype)).sum(axes, keepdims=keepdim)
    return cast(averaged(total, known.sum(axes, keepdims=keepdim)), dtype)


@kernel("logsumexp", promote=Promote.FLOAT, accepts=dtypes.INEXACT, opmath=True)
def logsumexp(x: Array, /, dim: Dims, keepdim: bool) -> Array:
    if dim == () and x.ndim and not keepdim:
        raise RuntimeError("logsumexp(): `dim` must name at least one dimension")
    axes = axes_of(dim, x.ndim)
    peak = jax.lax.stop_gradient(x.real).max(axes, keepdims=True, initial=-np.inf)
    peak = jnp.where(jnp.isfinite(peak), peak, 0)
    return dropped(jnp.log(jnp.exp(x - peak).sum(axes, keepdims=True)) + peak, axes, keepdim)


@composite("special_logsumexp")
def special_logsumexp(self: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    return aten.logsumexp(self, dim, keepdim)


@kernel("trace", accepts=dtypes.NUMBERS, accelerators_accept=dtypes.BOOL, **INTEGER_LANE)
def trace(xp: Any, x: Array, /) -> Array:
    if x.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but the tensor has {x.ndim} dimensions")
    return _total(summand(xp, "trace", x.diagonal(), None), None, False)


@composite("sum_to_size")
def sum_to_size(self: Tensor, size: tuple[int, ...]) -> Tensor:
    if not sizes.expands_to(size, self.shape):
        raise RuntimeError(f"size {list(size)} is not expandable to size {list(self.shape)}")
    if not size:
        return aten.sum(self)
    extra = self.ndim - len(size)
    dims = [dim for dim, full in enumerate(self.shape) if dim < extra or size[dim - extra] != full]
    if not dims:
        return self
    total = aten.sum(self, dims, True)
    return total.view(size) if extra else total
