"""Gathers and scatters: an index is held to the true bounds, and one that lies in padding writes nothing."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core.sizes import is_symbolic
from tshim._execute.padding import arrays
from tshim._execute.padding.evaluation import Equation, rule
from tshim._execute.padding.rules.reducing import neutral
from tshim._ops.helpers import Array

_CLIP, _DROP = lax.GatherScatterMode.CLIP, lax.GatherScatterMode.FILL_OR_DROP
# Indices in padding keep no such promise.
_NO_PROMISES = {"indices_are_sorted": False, "unique_indices": False}


def _bounded(call: Equation, x: Array, indices: Array, box: Sequence[Any], indexed: Sequence[int]) -> tuple[Any, Any]:
    """`x` with room for a padded box at any index, and signed indices: clipped, or -1 for a box that does not fit."""
    sizes, shape, rooms = call.sizes, call.shapes[0], list(x.shape)
    for axis, (whole, part) in enumerate(zip(shape, box, strict=True)):
        if is_symbolic(part) and part != whole:
            rooms[axis] = rooms[axis] + sizes.room(part) if axis in indexed else max(rooms[axis], sizes.room(part))
    indices = indices if indices.dtype in (np.int32, np.int64) else indices.astype(np.int64)
    if any(is_symbolic(shape[axis]) or is_symbolic(box[axis]) for axis in indexed):
        last = jnp.stack([jnp.asarray(sizes.true(shape[axis] - box[axis])).astype(indices.dtype) for axis in indexed])
        indices = jnp.minimum(indices, last) if call.params["mode"] is _CLIP else jnp.where(indices > last, -1, indices)
    return arrays.fitted(x, rooms), indices


@rule("gather")
def gather(call: Equation, x: Array, indices: Array) -> Any:
    box, mode = call.params["slice_sizes"], _DROP if call.params["mode"] is _DROP else _CLIP
    call.params = call.params | {"mode": mode}
    x, indices = _bounded(call, x, indices, box, call.params["dimension_numbers"].start_index_map)
    return call.bind(x, indices, slice_sizes=call.sizes.shape(box), mode=mode, **_NO_PROMISES)


@rule("scatter", *(f"scatter-{name}" for name in ("add", "max", "min", "mul", "sub")))
def scatter(call: Equation, x: Array, indices: Array, updates: Array) -> Any:
    (shape, listed, given), numbers = call.shapes, call.params["dimension_numbers"]
    indexed, single = (
        numbers.scatter_dims_to_operand_dims,
        (*numbers.inserted_window_dims, *numbers.operand_batching_dims),
    )
    # For each axis of `x` that a box spans, that of the updates.
    spans = dict(zip((axis for axis in range(x.ndim) if axis not in single), numbers.update_window_dims, strict=True))
    box = [given[spans[axis]] if axis in spans else 1 for axis in range(x.ndim)]
    x, indices = _bounded(call, x, indices, box, indexed)
    indices = jnp.maximum(indices, 0) if call.params["mode"] is _CLIP else indices
    lists = [axis for axis in range(indices.ndim - 1) if axis not in numbers.scatter_indices_batching_dims]
    call.require(bool(indexed) or not call.sizes.padded(listed, lists), "a list of empty indices")
    indices = call.masked(indices, range(indices.ndim - 1), -1, position=1)
    # Where a box is part of an axis, its padding falls on values.
    overhanging = [axis for axis in spans if is_symbolic(box[axis]) and box[axis] != shape[axis]]
    if call.name != "scatter" or not overhanging:
        updates = call.masked(updates, map(spans.__getitem__, overhanging), neutral(call.name, x.dtype), position=2)
        return call.bind(x, indices, updates, mode=_DROP, **_NO_PROMISES)
    call.require(indices.size == indices.shape[-1] or set(overhanging).isdisjoint(indexed), "boxes that may overlap")
    counts = call.masked(jnp.ones(updates.shape, bool), map(spans.__getitem__, overhanging), False, position=2)
    is_written = lax.scatter(jnp.zeros(x.shape, bool), indices, counts, numbers, mode=_DROP)
    return jnp.where(is_written, call.bind(x, indices, updates, mode=_DROP, **_NO_PROMISES)[0], x)
