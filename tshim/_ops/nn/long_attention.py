"""Attention that never holds all its scores: by blocks of heads, and then of queries.

The backward pass computes each block's scores again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core.sizes import is_padded, less
from tshim._ops.helpers import Array, from_whole_chunks, in_whole_chunks
from tshim._ops.multiplying import on_cpu

# Scores beyond this many are computed in blocks of at most as many, but each of about this many queries or more.
MOST_SCORES, FEWEST_ROWS = 1 << 22, 128
# Causal queries go in stretches, each with only the keys up to its end. Each is compiled apart, so there are two, or
# four from this many queries on.
_MANY_QUERIES = 2048

# From the position of the first query, and the operands, to the output.
Attend = Callable[..., Array]
# The queries, keys and values, and then masks, which may be None.
Operands = Sequence[Any]


def _size(x: Array | None, axis: int) -> Any:
    return 1 if x is None or x.ndim < -axis else x.shape[axis]


def _batch_sizes(operands: Operands) -> dict[int, list[Any]]:
    """By axis, the outermost first: the sizes that do not broadcast. They differ only where heads are grouped."""
    axes = range(-max(x.ndim for x in operands[:3]), -2)
    return {axis: [size for x in operands if (size := _size(x, axis)) != 1] for axis in axes}


def _scores(operands: Operands) -> Any:
    batch = math.prod(sizes[0] for sizes in _batch_sizes(operands).values() if sizes)
    return batch * operands[0].shape[-2] * operands[1].shape[-2]


def _block_of(units: int, scores: Any, fewest: int) -> int:
    """How many to take at once of the units that share these scores. It divides them evenly, or nearly."""
    taken = units
    while taken >= 2 * fewest and less(MOST_SCORES * units, taken * scores):
        factor = next((n for n in (2, 3, 5, 7) if taken % n == 0 and taken >= n * fewest), 2)
        taken = -(-taken // factor)
    return taken


def _mapped(block: Attend, operands: Operands, axis: int, rows: Sequence[Any], length: Any) -> Array:
    """`block` of a count and of so many rows of each operand at a time. One with no rows is given whole."""
    chunks = [None if n is None else in_whole_chunks(x, axis, n) for x, n in zip(operands, rows, strict=True)]

    def step(given: Any) -> Array:
        return block(given[0], *(x if part is None else part for part, x in zip(given[1], operands, strict=True)))

    counts = lax.iota("int32", jax.tree.leaves(chunks)[0].shape[0])
    return from_whole_chunks(lax.map(jax.checkpoint(step, prevent_cse=False), (counts, chunks)), axis, length)


def _by_queries(attend: Attend, first: int, operands: Operands) -> Array:
    queries = operands[0].shape[-2]
    rows = FEWEST_ROWS if is_padded(queries) else _block_of(queries, _scores(operands), FEWEST_ROWS)
    if less(queries, 2 * FEWEST_ROWS) or not less(rows, queries):
        return jax.checkpoint(attend)(first, *operands)
    own = [rows, None, None, *(None if _size(mask, -2) == 1 else rows for mask in operands[3:])]
    return _mapped(lambda count, *parts: attend(first + count * rows, *parts), operands, -2, own, queries)


def _cut(mask: Array | None, axis: int, start: int, stop: int) -> Any:
    if mask is None or _size(mask, axis) == 1:
        return mask
    return lax.slice_in_dim(mask, start, min(stop, mask.shape[axis]), axis=axis)


def _by_stretches(attend: Attend, causal: bool, operands: Operands) -> Array:
    query, key, value, *masks = operands
    queries, parts = query.shape[-2], []
    if not causal or is_padded(queries) or is_padded(key.shape[-2]) or queries < 2 * FEWEST_ROWS:
        return _by_queries(attend, 0, operands)
    count = 2 if queries < _MANY_QUERIES else 4
    for start, stop in ((queries * n // count, queries * (n + 1) // count) for n in range(count)):
        own = [_cut(_cut(mask, -2, start, stop), -1, 0, stop) for mask in masks]
        seen = query[..., start:stop, :], key[..., :stop, :], value[..., :stop, :]
        parts.append(_by_queries(attend, start, [*seen, *own]))
    return jnp.concatenate(parts, axis=-2)


def _by_heads(attend: Attend, causal: bool, operands: Operands) -> Array:
    """Whole heads stay in the CPU's cache, and their keys' gradients are not added up block by block."""
    for axis, sizes in _batch_sizes(operands).items():
        units = math.gcd(*sizes) if all(type(size) is int for size in sizes) else 1
        if units > 1 and (taken := _block_of(units, _scores(operands), 1)) < units:
            rows = [None if _size(x, axis) == 1 else x.shape[axis] // units * taken for x in operands]
            return _mapped(lambda _, *parts: _by_heads(attend, causal, parts), operands, axis, rows, sizes[0])
    return _by_stretches(attend, causal, operands)


def in_blocks(attend: Attend, causal: bool, *operands: Any) -> Array:
    """The output of `attend` for all the queries, which takes them at once if the scores are few."""
    scores = _scores(operands)
    if (type(scores) is int or is_padded(scores)) and less(MOST_SCORES, scores):
        if on_cpu():
            return _by_heads(attend, causal, operands)
        if not less(operands[0].shape[-2], 2 * FEWEST_ROWS):
            return _by_stretches(attend, causal, operands)
    return attend(0, *operands)
