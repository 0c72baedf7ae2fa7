"""The elements that an index picks along one dimension: reading, overwriting and reducing into them."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of, on_host
from tshim._core.spec import Spec
from tshim._ops.helpers import Array, divide, editable, index_dtype, require_within


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Places:
    """With `slices`, a vector that picks whole slices.

    Otherwise the index has one entry for each element picked, or if it has fewer dimensions for each row.
    """

    index: Array
    dim: int = dataclasses.field(metadata={"static": True})
    slices: bool = dataclasses.field(metadata={"static": True})

    @property
    def key(self) -> tuple[Any, ...]:
        if self.slices:
            return (*[slice(None)] * self.dim, self.index)
        xp: Any = np if on_host(self.index) else jnp
        index, last = self.index, self.index.ndim - 1
        return tuple(
            index if dim == self.dim else xp.arange(size, dtype=index.dtype).reshape(size, *[1] * (last - dim))
            for dim, size in enumerate(index.shape)
        )

    def read(self, x: Array) -> Array:
        if on_host(x):
            return x.take(self.index, self.dim) if self.slices else x[self.key]
        if self.index.size == 0 or x.size == 0:
            shape = (*x.shape[: self.dim], self.index.size, *x.shape[self.dim + 1 :])
            return jnp.zeros(shape if self.slices else (*self.index.shape, *x.shape[self.index.ndim :]), x.dtype)
        if self.slices:
            return jnp.take(x, self.index, self.dim, mode="clip")
        box = tuple(slice(None if dim == self.dim else size) for dim, size in enumerate(self.index.shape))
        index = jnp.expand_dims(self.index, range(self.index.ndim, x.ndim))
        return jnp.take_along_axis(x[box], index, self.dim, mode="clip")

    def update(self, x: Array, values: Array, how: str) -> Array:
        """`x` after `how` ("set", "add", "multiply", "max" or "min") at each place in turn. The host lane edits `x`."""
        if x.dtype == bool:
            how = {"add": "max", "multiply": "min"}.get(how, how)
        if not on_host(x):
            return x if self.index.size == 0 or x.size == 0 else getattr(x.at[self.key], how)(values, mode="drop")
        if how == "set":
            x[self.key] = values
        else:
            getattr(np, {"max": "maximum", "min": "minimum"}.get(how, how)).at(x, self.key, values)
        return x


def checked(
    xp: Any, x: Array, index: Array, dim: int, slices: bool, error: type[Exception], wraps: bool = False
) -> Places:
    """The places that `index` names in `x`. With `wraps`, negative entries count from the end."""
    size = x.shape[dim]
    message = f"index {{}} is out of bounds for dimension {dim} with size {size}: index out of range in self"
    ok = require_within(xp, index, -size if wraps else 0, size, error, message, harmless=True)
    index = index.reshape(-1) if slices else index
    index = xp.where(index < 0, index + size, index) if wraps else index
    if xp is not np:
        # One bad entry sends all of them out of range, where XLA drops writes, so that `x` stays as it was.
        index = jnp.where(ok, index.astype(index_dtype()), size)
    return Places(index, dim, slices)


def check_index(name: str, index: Spec, allow_int32: bool = True, error: type[Exception] = RuntimeError) -> None:
    if index.dtype is not dtypes.int64 and not (allow_int32 and index.dtype is dtypes.int32):
        wanted = "int32 or int64" if allow_int32 else "int64"
        raise error(f"{name}(): Expected dtype {wanted} for index, but got {index.dtype}")


def check_same_dtype(name: str, x: Spec, source: Spec) -> None:
    if x.dtype is not source.dtype:
        raise RuntimeError(f"{name}(): the input and the source need the same dtype, not {x.dtype} and {source.dtype}")


def with_a_dim(x: Array) -> Array:
    """A 0-d tensor is indexed as if it had one dimension."""
    return x if x.ndim else x.reshape(1)


def shaped_as(value: Array, like: Array) -> Array:
    """Undoes `with_a_dim`. Otherwise it is the same object, by which the host lane knows an edit in place."""
    return value if like.ndim else value.reshape(())


def own(x: Array) -> Array:
    return editable(x) if on_host(x) else x


def overwrite(x: Array, places: Places, values: Array) -> Array:
    """The last write to a place stays, and yet every write gets its gradient, as in PyTorch."""
    return places.update(editable(x), values, "set") if on_host(x) else _overwrite(x, places, values)


@jax.custom_jvp
def _overwrite(x: Array, places: Places, values: Array) -> Array:
    return places.update(x, values, "set")


def _kept(x: Array, places: Places) -> Array:
    return places.update(jnp.ones(x.shape, bool), False, "set")


@_overwrite.defjvp
def _overwrite_jvp(primals: Any, tangents: Any) -> Any:
    (x, places, _), (dx, _, dvalues) = primals, tangents
    return _overwrite(*primals), places.update(jnp.where(_kept(x, places), dx, 0), dvalues, "add")


def reduce_into(x: Array, places: Places, values: Array, reduce: str, include_self: bool = True) -> Array:
    """`reduce` is "sum", "prod", "mean", "amax" or "amin". A place that no value reaches keeps its element."""
    if reduce in ("amax", "amin"):
        how = reduce[1:]
        exact = on_host(x) or kind_of(x) < dtypes.FLOATING
        return (_extreme_of if exact else _extreme)(own(x), places, values, how, include_self)
    x = own(x)
    if not include_self:
        start = np.asarray(reduce == "prod", x.dtype)
        x = places.update(x, start, "set") if on_host(x) else jnp.where(_kept(x, places), x, start)
    if reduce == "prod":
        exact = on_host(x) or kind_of(x) < dtypes.FLOATING
        return places.update(x, values, "multiply") if exact else _product(x, places, values)
    total = places.update(x, values, "add")
    if reduce == "sum":
        return total
    xp: Any = np if on_host(x) else jnp
    counts = xp.maximum(places.update(xp.full(x.shape, include_self, np.int32), np.int32(1), "add"), 1)
    if kind_of(x) < dtypes.FLOATING:
        return cast(total // counts, x.dtype)
    return divide(total, cast(counts, x.dtype))


def _extreme_of(x: Array, places: Places, values: Array, how: str, include_self: bool) -> Array:
    # Without `x`, any one of the values that reach a place will do to start from.
    return places.update(x if include_self else places.update(x, values, "set"), values, how)


_extreme = jax.custom_jvp(_extreme_of, nondiff_argnums=(3, 4))


@_extreme.defjvp
def _extreme_jvp(how: str, include_self: bool, primals: Any, tangents: Any) -> Any:
    (x, places, values), (dx, _, dvalues) = primals, tangents
    result = _extreme(x, places, values, how, include_self)
    x_wins, value_wins = (x == result).astype(x.dtype), (values == places.read(result)).astype(x.dtype)
    # Ties share evenly. PyTorch counts an equal element of `x` among them even when it took no part.
    ties = places.update(x_wins, value_wins, "add")
    share = dx * (x_wins / ties)
    share = share if include_self else jnp.where(_kept(x, places), share, 0)
    return result, places.update(share, dvalues * (value_wins / places.read(ties)), "add")


@jax.custom_jvp
def _product(x: Array, places: Places, values: Array) -> Array:
    return places.update(x, values, "multiply")


@_product.defjvp
def _product_jvp(primals: Any, tangents: Any) -> Any:
    (x, places, values), (dx, _, dvalues) = primals, tangents
    result, zero = _product(x, places, values), values == 0
    nonzero = jnp.where(zero, 1, values)
    # Dividing a factor out fails for a zero. If it is the only zero, the others' product is taken afresh.
    alone = zero & (places.read(places.update(jnp.zeros(x.shape, np.int32), zero.astype(np.int32), "add")) == 1)
    others = jnp.where(alone, places.read(_product(x, places, nonzero)), places.read(result) / nonzero)
    return result, places.update(dx * _product(jnp.ones_like(x), places, values), dvalues * others, "add")
