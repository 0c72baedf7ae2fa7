"""Reductions over consecutive stretches of one axis."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes
from tshim._ops.helpers import Array, Scalar, index_dtype, require
from tshim._ops.reduction.common import averaged, require_dtype
from tshim._ops.reduction.searching import bisect
from tshim._registry import kernel

_IDENTITIES = {"sum": 0, "mean": 0, "prod": 1, "max": -np.inf, "amax": -np.inf, "min": np.inf, "amin": np.inf}


def _products(data: Array, segment: Array, offsets: Array) -> Array:
    # A scatter that multiplies has no derivative, so this is a scan that starts afresh with each segment.
    def combine(left: Any, right: Any) -> tuple[Array, Array]:
        return jnp.where(left[1] == right[1], left[0] * right[0], right[0]), right[1]

    running, _ = jax.lax.associative_scan(combine, (data, segment[:, None]))
    running = jnp.concatenate([jnp.ones((1, data.shape[1]), data.dtype), running])
    return running[jnp.where(jnp.diff(offsets) > 0, offsets[1:], 0)]


def _reduce_rows(data: Array, offsets: Array, reduce: str, initial: Scalar) -> Array:
    """Reduce the rows of a matrix between each pair of offsets."""
    count, lengths = offsets.size - 1, jnp.diff(offsets)[:, None]
    segment = bisect(jnp, offsets, jnp.arange(data.shape[0], dtype=offsets.dtype), right=True) - 1
    start = jnp.asarray(_IDENTITIES[reduce] if initial is None else initial).astype(data.dtype)
    if reduce == "prod":
        return start * _products(data, segment, offsets)
    # Rows outside every segment go to a spare one.
    empty = jnp.full((count + 1, data.shape[1]), _IDENTITIES[reduce], data.dtype)
    bins = empty.at[jnp.where(segment < 0, count, segment)]
    if reduce in ("max", "amax"):
        found = bins.max(data)[:count]
        return jnp.where(start > found, start, found)
    if reduce in ("min", "amin"):
        found = bins.min(data)[:count]
        return jnp.where(start < found, start, found)
    total = start + bins.add(data)[:count]
    return total if reduce == "sum" else averaged(total, lengths if initial is None else jnp.maximum(lengths, 1))


@kernel("segment_reduce", accepts=dtypes.FLOATS, operands=("data",), opmath=True)
def segment_reduce(
    data: Array,
    /,
    reduce: str,
    lengths: Array,
    indices: Array,
    offsets: Array,
    axis: int,
    unsafe: bool,
    initial: Scalar,
) -> Array:
    axis, bounds = sizes.wrap_dim(axis, data.ndim), lengths if offsets is None else offsets
    if reduce not in _IDENTITIES:
        raise RuntimeError(f"segment_reduce(): reduce must be one of {', '.join(_IDENTITIES)}, not {reduce!r}")
    if indices is not None or bounds is None:
        raise RuntimeError("segment_reduce(): Either lengths or offsets must be defined, and indices must not be.")
    require_dtype("segment_reduce", bounds.dtype, (dtypes.int32, dtypes.int64))
    if data.ndim == 0 or bounds.ndim != axis + 1 or bounds.shape[:-1] != data.shape[:axis]:
        raise RuntimeError(
            f"segment_reduce(): Expected axis {axis} to be the last dimension of lengths or offsets, "
            f"{list(bounds.shape)}, and those before it to be the data's, {list(data.shape)}"
        )
    bounds = bounds.astype(index_dtype())
    if offsets is None:
        if not unsafe:
            require((bounds >= 0).all(), RuntimeError, "segment_reduce(): lengths contains a negative value")
            message = f"segment_reduce(): Expected all rows of lengths to sum to {data.shape[axis]}"
            require((bounds.sum(-1) == data.shape[axis]).all(), RuntimeError, message)
        bounds = jnp.cumulative_sum(bounds, axis=-1, include_initial=True)
    before, after = data.shape[:axis], data.shape[axis + 1 :]
    rows = data.reshape(math.prod(before), data.shape[axis], math.prod(after))
    reduce_each = jax.vmap(functools.partial(_reduce_rows, reduce=reduce, initial=initial))
    found = reduce_each(rows, bounds.reshape(rows.shape[0], bounds.shape[-1]))
    return found.reshape(*before, bounds.shape[-1] - 1, *after)
