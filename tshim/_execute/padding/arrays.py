"""Moving and masking the values of padded arrays, inside a program.

An array's values lie at the start of each axis, and the rest may hold anything. A true size is an int or a traced one.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._ops.helpers import Array

Size = Any


def index_type(count: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if count < 2**30 else np.int64)


def fitted(x: Array, shape: Sequence[int], fill: Any = 0) -> Array:
    """`x` with each axis cut or filled to this shape."""
    if tuple(shape) == jnp.shape(x):
        return x
    if any(map(operator.lt, shape, x.shape)):
        x = lax.slice(x, [0] * x.ndim, list(map(min, shape, x.shape)))
    widths = [(0, wanted - size, 0) for wanted, size in zip(shape, x.shape, strict=True)]
    return x if x.shape == tuple(shape) else lax.pad(x, jnp.asarray(fill, x.dtype), widths)


def with_length(x: Array, axis: int, length: int, fill: Any = 0) -> Array:
    return fitted(x, (*x.shape[:axis], length, *x.shape[axis + 1 :]), fill)


def inside(shape: Sequence[int], sizes: Mapping[int, Size]) -> Array:
    """Which elements are values, in a shape that broadcasts to this one. `sizes` has those of the padded axes."""
    flags = []
    for axis, size in sizes.items():
        kind, own = index_type(shape[axis]), [length if n == axis else 1 for n, length in enumerate(shape)]
        flags.append(lax.broadcasted_iota(kind, own, axis) < jnp.asarray(size).astype(kind))
    return functools.reduce(operator.and_, flags)


def masked(x: Array, sizes: Mapping[int, Size], fill: Any) -> Array:
    return jnp.where(inside(x.shape, sizes), x, jnp.asarray(fill, x.dtype)) if sizes else x


def stretch(x: Array, axis: int, start: Size, length: int) -> Array:
    """So many elements from `start` on, which is within the axis. They may run past its end."""
    if type(start) is int:
        return with_length(lax.slice_in_dim(x, start, min(start + length, x.shape[axis]), axis=axis), axis, length)
    longer = with_length(x, axis, x.shape[axis] + length)
    return lax.dynamic_slice_in_dim(longer, start, length, axis, allow_negative_indices=False)


class Segment(NamedTuple):
    """Neighbouring axes as one, of which only the first is padded. The others have `tail` elements together."""

    length: Size
    room: int
    tail: int
    is_padded: bool

    def in_units_of(self, width: int) -> Segment:
        return Segment(self.length // width, self.room // width, max(self.tail // width, 1), self.is_padded)


def segments_of(sizes: Sequence[Size], rooms: Sequence[int], padded: Sequence[bool]) -> list[Segment]:
    """An array's segments, outermost first."""
    found = [Segment(1, 1, 1, False)]
    for size, room, is_padded in zip(sizes, rooms, padded, strict=True):
        if is_padded:
            found.append(Segment(size, room, 1, True))
        else:
            last = found[-1]
            found[-1] = Segment(last.length * size, last.room * size, last.tail * size, last.is_padded)
    return found[1:] if found[0].room == 1 and found[1:] else found


def recounted(index: Array, old: Sequence[Size], new: Sequence[Size]) -> Array:
    """The flat index, in an array of the shape `new`, of the element that has this one in the shape `old`."""
    found: Array = 0
    unit: Array = 1
    for before, after in zip(old[:0:-1], new[:0:-1], strict=True):
        before, after = (jnp.asarray(each).astype(index.dtype) for each in (before, after))
        outer = lax.div(index, before)
        found, index, unit = found + (index - outer * before) * unit, outer, unit * after
    return found + index * unit


def regrouped(x: Array, axis: int, old: Sequence[Segment], new: Sequence[Segment]) -> Array:
    """One axis holds the segments `old`, flattened. Gives the same values in the same order, as the segments `new`."""
    total = math.prod(each.room for each in new)
    if len(old) == len(new) == 1:
        return with_length(x, axis, total)
    width = math.gcd(old[-1].tail, new[-1].tail)
    (lengths, rooms, *_), (new_lengths, new_rooms, *_) = (
        zip(*each[:-1], each[-1].in_units_of(width), strict=True) for each in (old, new)
    )
    rows = lax.iota(index_type(max(total, x.shape[axis])), total // width)
    rows = recounted(recounted(rows, new_rooms, new_lengths), lengths, rooms)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    return jnp.take(x.reshape(*before, -1, width, *after), rows, axis, mode="clip").reshape(*before, total, *after)
