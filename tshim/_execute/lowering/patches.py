"""Convolutions as matrix products with the image's patches, which are gathered a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._execute.lowering.reductions import without_library
from tshim._execute.lowering.values import Value, stored
from tshim._ops.helpers import Array
from tshim._ops.vision.windows import Window, padded

Windows = Sequence[Window]
# A block's patches have up to this many elements, but enough stops to be worth reading the weights for.
BLOCK, FEWEST_STOPS = 1 << 21, 512
# Among the dimensions of patches, the one that runs over a window's taps.
_TAP = -1
# Images with fewer channels are not worth keeping channels-last.
_FEW_CHANNELS = 8


def _taps(windows: Windows) -> int:
    return math.prod(window.size for window in windows)


def _share(count: int, most: int) -> int:
    """The size of the fewest equal parts, of at most this size, that cover a count."""
    return -(-count // -(-count // max(most, 1)))


class _Blocks:
    """A block is some whole images, or some rows of one. Each stop takes `width` elements of it, or 0 if it is no copy.

    Where they do not come out even, the last blocks either reach into zeros or go back to `overlap` the ones before.
    """

    def __init__(self, batch: int, windows: Windows, width: int, overlap: bool) -> None:
        length, row = windows[0].count, math.prod(window.count for window in windows[1:])
        rows = max(BLOCK // width, FEWEST_STOPS) // row if width else batch * length
        self.images, self.rows = _share(batch, rows // length), _share(length, rows)
        across, self.down = -(-batch // self.images), -(-length // self.rows)
        self.count = across * self.down
        self.batch, self.length = (batch, length) if overlap else (across * self.images, self.down * self.rows)

    def start(self, block: Array | int) -> tuple[Array, Array]:
        image, row = block // self.down * self.images, block % self.down * self.rows
        return jnp.minimum(image, self.batch - self.images), jnp.minimum(row, self.length - self.rows)


def _gatherer(x: Value, windows: Windows, blocks: _Blocks, order: Sequence[int]) -> Callable[[Array | int], Array]:
    """A function from a block's number to its patches, with their dimensions in this order."""
    dims = [dim for dim in order if dim != _TAP]
    if dims[-1] == x.inner or (x.inner or 0) > 1 < dims[-1]:
        dims = list(x.dims)
    axes = [dims.index(dim) for dim in (0, *range(2, len(dims)))]
    covered = Window(1, 1, 1, 0, 0, blocks.batch), windows[0]._replace(count=blocks.length), *windows[1:]
    array = padded(x.arranged(dims), dict(zip(axes, covered, strict=True)))
    sizes, steps, last = list(array.shape), [1] * array.ndim, windows[-1]
    sizes[axes[0]] = blocks.images
    for axis, window, count in zip(axes[1:], windows, [blocks.rows, *(w.count for w in windows[1:])], strict=True):
        sizes[axis], steps[axis] = (count - 1) * window.stride + 1, window.stride
    # A copy with a stride is slow, so rows that are copied many times are first sorted into their phases.
    phases = last.stride if axes[-1] == array.ndim - 1 and _taps(windows) > math.prod(steps) else 1
    if phases > 1:
        array = jnp.pad(array, [(0, 0)] * axes[-1] + [(0, -array.shape[-1] % phases)])
        array = stored(array.reshape(*array.shape[:-1], -1, phases).mT).reshape(array.shape)
        sizes[-1], steps[-1] = -(-sizes[-1] // phases), 1

    def gather(block: Array | int) -> Array:
        image, row = blocks.start(block)
        taps = jnp.indices([1, *(window.size for window in windows)], np.int32).reshape(len(axes), -1)
        starts = [taps[0] + image, *(each * w.dilation for each, w in zip(taps[1:], windows, strict=True))]
        starts[1] += row * windows[0].stride
        starts[-1] = starts[-1] % phases * (array.shape[-1] // phases) + starts[-1] // phases
        if _taps(windows) == blocks.count == 1:
            found = array[None]
        else:
            numbers = lax.GatherDimensionNumbers(tuple(range(1, array.ndim + 1)), (), tuple(axes))
            table = lax.optimization_barrier(jnp.stack(starts, 1).astype(np.int32))
            found = lax.gather(array, table, numbers, sizes, mode="promise_in_bounds")
        found = lax.slice(found, [0] * found.ndim, found.shape, [1, *steps])
        found = found.transpose([[_TAP, *dims].index(dim) for dim in order])
        return found if found.size == x.size and order[:2] != [1, _TAP] and _taps(windows) == 1 else stored(found)

    return gather


def _keeps_last(x: Value, groups: int) -> bool:
    return x.inner == 1 and groups == 1 and x.shape[1] >= _FEW_CHANNELS


def _goes_by_images(x: Value, out: int, windows: Windows, groups: int) -> bool:
    """Whether each image is multiplied where it lies, by a copy of the weights, which must be few."""
    channels, stops = x.shape[1], math.prod(window.count for window in windows)
    is_apart = x.shape[0] > 1 and x.dims.index(0) < x.dims.index(1)
    return is_apart and _taps(windows) == groups == 1 and 2 * channels * out <= (channels + out) * stops


def _product(left: Array, right: Array, names: str) -> Array:
    """XLA would copy a transposed operand to give it a batch of one."""
    if len(left) == 1:
        return jnp.einsum(names.replace("g", ""), left[0], right[0])[None]
    return jnp.einsum(names, left, right)


def correlated(x: Value, weight: Value, windows: Windows, groups: int) -> Value:
    (batch, channels), out, taps = x.shape[:2], weight.shape[0], _taps(windows)
    spatial, shape = range(2, 2 + len(windows)), [batch, out, *(window.count for window in windows)]
    blocks, is_last = _Blocks(batch, windows, (taps > 1) * channels * taps, overlap=True), _keeps_last(x, groups)
    terms = [*spatial, 1] if is_last else [1, *spatial]
    if groups == 1 and (weight.inner == 0 or (taps == 1 and weight.dims.index(1) < weight.dims.index(0))):
        matrix, own = weight.merged([*terms, 0], 1, -1, out), "gio"
    else:
        matrix, own = weight.merged([0, *terms], groups, out // groups, -1), "goi"
    count = channels * taps // groups
    if is_last:
        order, flat, made = [0, *spatial, _TAP, 1], (1, -1, count), [0, *spatial, 1]
    elif _goes_by_images(x, out, windows, groups):
        order, flat, made = [0, 1, _TAP, *spatial], (batch, count, -1), [0, 1, *spatial]
        matrix = jnp.broadcast_to(matrix, (batch, *matrix.shape[1:]))
    else:
        order, flat, made = [1, _TAP, 0, *spatial], (groups, count, -1), [1, 0, *spatial]
    gather = _gatherer(x, windows, blocks, order)

    def part(block: Array | int) -> Value:
        seen, sizes = gather(block).reshape(flat), [blocks.images, out, blocks.rows, *shape[3:]]
        found = _product(seen, matrix, f"gpi,{own}->gpo") if is_last else _product(matrix, seen, f"{own},gip->gop")
        return Value(found.reshape([sizes[dim] for dim in made]), made)

    if blocks.count == 1:
        return part(0)
    dims = made if is_last else sorted(made)

    def write(block: Array, whole: Array) -> Array:
        starts = dict(zip((0, 2), blocks.start(block), strict=True))
        return lax.dynamic_update_slice(whole, part(block).viewed(dims), [starts.get(dim, 0 * block) for dim in dims])

    return Value(lax.fori_loop(0, blocks.count, write, jnp.zeros([shape[dim] for dim in dims], x.array.dtype)), dims)


def weight_gradient(x: Value, grad: Value, windows: Windows, groups: int) -> Value:
    """Along the first axis `grad` is shifted in place of `x` where that takes fewer copies: six for 3 × 3, not nine."""
    (batch, channels), out, first = x.shape[:2], grad.shape[1], windows[0]
    spatial, ours, theirs = range(2, 2 + len(windows)), list(windows), [Window(1, 1, 1, 0, 0, w.count) for w in windows]
    copies = _taps(windows) // first.size * channels + first.size * out
    # It must add few stops, and they must be enough to outweigh turning the result round.
    suits = first.stride == 1 and 8 * x.shape[2] <= 9 * first.count and grad.size >= out * channels // groups
    if is_shared := suits and copies < _taps(windows) * channels + out:
        ours[0] = Window(1, 1, 1, 0, 0, x.shape[2])
        theirs[0] = first._replace(before=first.dilation * (first.size - 1) - first.before, count=x.shape[2])
    widths = out * _taps(theirs), channels * _taps(ours)
    blocks = _Blocks(batch, ours, (_taps(windows) > 1) * sum(widths), overlap=False)
    if is_last := _keeps_last(x, groups) and _keeps_last(grad, groups):
        order, shapes = [0, *spatial, _TAP, 1], [(1, -1, width) for width in widths]
    elif _goes_by_images(x, out, windows, groups):
        order, shapes = [0, 1, _TAP, *spatial], [(batch, width, -1) for width in widths]
    else:
        order, shapes = [1, _TAP, 0, *spatial], [(groups, width // groups, -1) for width in widths]
    gathers = _gatherer(grad, theirs, blocks, order), _gatherer(x, ours, blocks, order)

    def part(block: Array | int) -> Array:
        left, right = (gather(block).reshape(shape) for gather, shape in zip(gathers, shapes, strict=True))
        found = _product(left, right, "gpo,gpi->goi" if is_last else "gop,gip->goi")
        return found if len(found) == groups else without_library("reduce_sum", found, (0,))[None]

    if blocks.count == 1:
        total = part(0)
    else:
        zeros = jnp.zeros((groups, widths[0] // groups, widths[1] // groups), x.array.dtype)
        total = lax.fori_loop(0, blocks.count, lambda block, total: total + part(block), zeros)
    rows, columns = [2] * is_shared, list(spatial[is_shared:])
    dims = [*rows, 0, *columns, 1] if is_last else [0, *rows, 1, *columns]
    shape = [out, channels // groups, *(window.size for window in windows)]
    total = total.reshape([shape[dim] for dim in dims])
    return Value(jnp.flip(total, dims.index(2)) if is_shared else total, dims)
