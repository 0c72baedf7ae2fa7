"""Attention that never holds the whole matrix of scores: by blocks of queries."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core.sizes import is_padded, less
from tshim._ops.helpers import Array, from_whole_chunks, in_whole_chunks

# Scores beyond this many are computed in blocks of at most as many, but each of at least this many queries.
MOST_SCORES, FEWEST_ROWS = 1 << 22, 128
# Causal queries go in stretches, each with only the keys up to its end. Each is compiled apart, so there are two, or
# four from this many blocks on.
_MANY_BLOCKS = 32

# From the position of the first query, the queries, keys and values, and the masks, to the output.
Attend = Callable[..., Array]


def rows_per_block(count: Any, queries: Any) -> int | None:
    """How many queries to take at once, for this count of scores. None to take them all."""
    if (type(count) is not int and not is_padded(count)) or not less(MOST_SCORES, count):
        return None
    if less(queries, 2 * FEWEST_ROWS):
        return None
    if is_padded(count):
        return FEWEST_ROWS
    return max(FEWEST_ROWS, 1 << max(0, (queries * MOST_SCORES // count).bit_length() - 1))


def _cut(mask: Array | None, axis: int, start: int, stop: int) -> Any:
    """Part of an operand, unless it broadcasts along this axis."""
    if mask is None or mask.ndim < -axis or mask.shape[axis] == 1:
        return mask
    return lax.slice_in_dim(mask, start, min(stop, mask.shape[axis]), axis=axis)


def _stretch(attend: Attend, rows: int, first: int, query: Array, key: Array, value: Array, *masks: Any) -> Array:
    queries = query.shape[-2]
    if less(queries, 2 * rows):
        return jax.checkpoint(attend)(first, query, key, value, *masks)

    def stacked(x: Array | None) -> Array | None:
        if x is None or x.ndim < 2 or x.shape[-2] == 1:
            return None
        return in_whole_chunks(x, -2, rows)

    # The gradients of these are added up block by block, and this is the order in which products give them soonest.
    columns = key.mT, value.mT

    def block(given: Any) -> Array:
        start, queries, *own = given
        return attend(
            start,
            queries,
            *(each.mT for each in columns),
            *(b if a is None else a for a, b in zip(own, masks, strict=True)),
        )

    starts = first + rows * lax.iota("int32", (queries + rows - 1) // rows)
    # The backward pass computes each block's scores again.
    found = lax.map(jax.checkpoint(block, prevent_cse=False), (starts, *map(stacked, (query, *masks))))
    return from_whole_chunks(found, -2, queries)


def in_blocks(attend: Attend, rows: int, causal: bool, query: Array, key: Array, value: Array, *masks: Any) -> Array:
    queries, parts = query.shape[-2], []
    if is_padded(queries) or is_padded(key.shape[-2]):
        return _stretch(attend, rows, 0, query, key, value, *masks)
    blocks = queries // rows
    count = 1 if not causal else 2 if blocks < _MANY_BLOCKS else 4
    edges = sorted({blocks * n // count * rows for n in range(count + 1)} | {queries})
    for start, stop in zip(edges, edges[1:], strict=False):
        seen = stop if causal else key.shape[-2]
        own = [_cut(_cut(mask, -2, start, stop), -1, 0, seen) for mask in masks]
        operands = query[..., start:stop, :], key[..., :seen, :], value[..., :seen, :]
        parts.append(_stretch(attend, rows, start, *operands, *own))
    return jnp.concatenate(parts, axis=-2)
