"""Reshaping, slicing, joining, padding and reversing: values are moved to the start of their new axes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core.sizes import is_symbolic
from tshim._execute.padding import arrays
from tshim._execute.padding.evaluation import Equation, rule
from tshim._ops.helpers import Array

Dims = Sequence[Any]


def _groups(old: Dims, new: Dims) -> list[tuple[Dims, Dims]]:
    """The shortest stretches of the two shapes that hold the same elements."""
    old, new = ([size for size in shape if size != 1] for shape in (old, new))
    for a, b in itertools.product(range(1, len(old)), range(1, len(new))):
        if math.prod(old[:a]) == math.prod(new[:b]):
            return [(old[:a], new[:b]), *_groups(old[a:], new[b:])]
    return [(old, new)]


@rule("reshape")
def reshape(call: Equation, x: Array) -> Array:
    sizes, old = call.sizes, call.shapes[0]
    if x.size == 0:
        return jnp.zeros(sizes.shape(call.result), x.dtype)
    if (order := call.params["dimensions"]) is not None:
        x, old = x.transpose(order), [old[axis] for axis in order]
    groups = _groups(old, call.result)
    x = x.reshape([math.prod(sizes.shape(group)) for group, _ in groups])
    for axis, (before, after) in enumerate(groups):
        x = arrays.regrouped(x, axis, sizes.segments(before), sizes.segments(after))
    return x.reshape(sizes.shape(call.result))


@rule("slice")
def sliced(call: Equation, x: Array) -> Array:
    steps = call.params["strides"] or [1] * x.ndim
    call.require(not any(map(is_symbolic, steps)), "its steps")
    for axis, (start, size, step) in enumerate(zip(call.params["start_indices"], call.result, steps, strict=True)):
        x = arrays.stretch(x, axis, call.sizes.true(start), max(0, (call.sizes.room(size) - 1) * step + 1))
    return lax.slice(x, [0] * x.ndim, x.shape, steps)


@rule("split")
def split(call: Equation, x: Array) -> list[Array]:
    axis, lengths = call.params["axis"], call.params["sizes"]
    pairs = zip(itertools.accumulate(lengths, initial=0), lengths, strict=False)
    return [arrays.stretch(x, axis, call.sizes.true(start), call.sizes.room(length)) for start, length in pairs]


def _in_box(call: Equation, x: Array, box: Dims, starts: Sequence[Array]) -> tuple[Array, list[Array]]:
    """`x` with room for a padded box wherever that starts, and the starts, clamped so that the true box fits."""
    sizes, clamped, rooms = call.sizes, [], []
    for whole, part, start in zip(call.shapes[0], box, starts, strict=True):
        clamped.append(jnp.clip(jnp.asarray(start).astype(int), 0, sizes.true(whole - part)))
        overhang = sizes.room(part) if is_symbolic(part) and part != whole else 0
        rooms.append(sizes.room(whole) + overhang)
    return arrays.fitted(x, rooms), clamped


@rule("dynamic_slice")
def dynamic_slice(call: Equation, x: Array, *starts: Array) -> Any:
    x, clamped = _in_box(call, x, call.result, starts)
    return call.bind(x, *clamped, slice_sizes=call.sizes.shape(call.result))


@rule("dynamic_update_slice")
def dynamic_update_slice(call: Equation, x: Array, update: Array, *starts: Array) -> Any:
    whole, box = call.shapes[:2]
    x, clamped = _in_box(call, x, box, starts)
    if partial := call.sizes.padded(box, [axis for axis, size in enumerate(box) if size != whole[axis]]):
        old = lax.dynamic_slice(x, clamped, update.shape, allow_negative_indices=False)
        update = jnp.where(arrays.inside(update.shape, partial), update, old)
    return call.bind(x, update, *clamped)


@rule("concatenate")
def concatenate(call: Equation, *pieces: Array) -> Any:
    """Each piece is written over the padding of those before it."""
    axis = call.params["dimension"]
    lengths = [shape[axis] for shape in call.shapes]
    first = next((n for n, length in enumerate(lengths[:-1]) if is_symbolic(length)), len(pieces) - 1)
    joined, later = lax.concatenate(pieces[: first + 1], axis), range(first + 1, len(pieces))
    overhang = max((pieces[n].shape[axis] for n in later if is_symbolic(lengths[n])), default=0)
    joined = arrays.with_length(joined, axis, call.sizes.room(call.result[axis]) + overhang)
    for n in later:
        start = call.sizes.true(sum(lengths[:n]))
        joined = lax.dynamic_update_slice_in_dim(joined, pieces[n], start, axis, allow_negative_indices=False)
    return joined


@rule("pad")
def pad(call: Equation, x: Array, value: Array) -> Array:
    sizes = call.sizes
    for axis, (low, high, gap) in enumerate(call.params["padding_config"]):
        call.require(not is_symbolic(gap), "its gaps")
        room, widths = sizes.room(call.result[axis]), [(0, 0, 0)] * x.ndim
        x = x if not is_symbolic(high) and high <= 0 else call.masked(x, [axis], value)
        if is_symbolic(low):
            widths[axis] = room, room, gap
            x = lax.pad(x, value, widths)
            start = jnp.maximum(room - sizes.true(low), 0)
            x = lax.dynamic_slice_in_dim(x, start, room, axis, allow_negative_indices=False)
        elif low or gap or room != x.shape[axis]:
            widths[axis] = low, room - low - max(0, (x.shape[axis] - 1) * (gap + 1) + 1), gap
            x = lax.pad(x, value, widths)
    return x


@rule("rev")
def reverse(call: Equation, x: Array) -> Array:
    (x,) = call.bind(x)
    for axis, size in call.sizes.padded(call.result, call.params["dimensions"]).items():
        x = arrays.stretch(x, axis, x.shape[axis] - size, x.shape[axis])
    return x


@rule("tile")
def tile(call: Equation, x: Array) -> Array:
    for axis, (size, length) in enumerate(zip(call.shapes[0], call.result, strict=True)):
        if size != length:
            places = jnp.arange(call.sizes.room(length)) % call.sizes.true(size)
            x = jnp.take(x, places, axis, mode="clip")
    return x
