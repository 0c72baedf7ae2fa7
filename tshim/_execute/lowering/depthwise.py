"""Convolutions in which each output channel reads one input channel, as sums of shifted copies."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax

from tshim._execute.lowering.values import Value
from tshim._ops.helpers import Array
from tshim._ops.vision.windows import Window, Windows, padded, taps

# A larger kernel goes some rows at a time, in a loop.
_MOST_TAPS = 49
# More sums than this do not stay in registers.
_SUMS_AT_ONCE = 9


class _Shifts:
    """The taps of an image as it lies, with an axis after its channels for the outputs that share one."""

    def __init__(self, x: Value, windows: Sequence[Window], is_last: bool) -> None:
        rank = len(windows)
        self.dims = [0, *range(2, 2 + rank), 1] if is_last else list(range(2 + rank))
        self.channel = self.dims.index(1)
        self.windows: Windows = {n - rank - 2 * is_last: window for n, window in enumerate(windows)}
        self.array = padded(jnp.expand_dims(x.arranged(self.dims), self.channel + 1), self.windows)
        self.first, row = min(self.windows), math.prod(window.size for window in windows[1:])
        self.rows = max(n for n in range(1, max(_MOST_TAPS // row, 1) + 1) if windows[0].size % n == 0)
        self.turns = windows[0].size // self.rows

    def at(self, turn: Array | int) -> list[Array]:
        windows = {axis: window._replace(before=0) for axis, window in self.windows.items()}
        own = windows[self.first] = windows[self.first]._replace(size=self.rows)
        if self.turns == 1:
            return taps(self.array, windows)
        axis = self.array.ndim + self.first
        return taps(lax.dynamic_slice_in_dim(self.array, turn * self.rows * own.dilation, own.span, axis), windows)

    def shared(self, channels: int, shape: Sequence[int]) -> list[int]:
        """The shape of an image with these lengths, with the new axis."""
        found = [shape[dim] for dim in self.dims]
        found[self.channel : self.channel + 1] = channels, shape[1] // channels
        return found


def correlated(x: Value, weight: Value, windows: Sequence[Window]) -> Value:
    shifts, shape = _Shifts(x, windows, x.inner == 1), [x.shape[0], weight.shape[0], *(w.count for w in windows)]
    each = shifts.shared(x.shape[1], [1, shape[1], *[1] * len(windows)])
    factors = weight.viewed([*range(2, 2 + len(windows)), 0, 1]).reshape(shifts.turns, -1, *each)

    def some(turn: Array | int) -> Array:
        return functools.reduce(operator.add, map(operator.mul, shifts.at(turn), jnp.unstack(factors[turn])))

    if shifts.turns == 1:
        total = some(0)
    else:
        zeros = jnp.zeros(shifts.shared(x.shape[1], shape), x.array.dtype)
        total = lax.fori_loop(0, shifts.turns, lambda turn, total: total + some(turn), zeros)
    return Value(total.reshape([shape[dim] for dim in shifts.dims]), shifts.dims)


def weight_gradient(x: Value, grad: Value, windows: Sequence[Window]) -> Value:
    """XLA would store each tap's products before it sums them, unless several sums are one reduction."""
    shifts = _Shifts(x, windows, x.inner == grad.inner == 1)
    factor = grad.arranged(shifts.dims).reshape(shifts.shared(x.shape[1], grad.shape))
    axes = [factor.ndim + axis for axis in shifts.windows]
    # Each of these sums is taken term by term, so it is kept to rows and columns.
    first = axes[-1:] if shifts.channel > 1 else axes[-2:]

    def some(turn: Array | int) -> Array:
        products, sums = [tap * factor for tap in shifts.at(turn)], list[Array]()
        step = -(-len(products) // -(-len(products) // _SUMS_AT_ONCE))
        for start in range(0, len(products), step):
            terms = products[start : start + step]
            zeros = [jnp.zeros((), factor.dtype)] * len(terms)
            sums += lax.reduce(terms, zeros, lambda a, b: list(map(operator.add, a, b)), first)
        rest = [1, *(1 + axis for axis in axes if axis not in first)]
        return jnp.stack(sums).sum(rest)

    found = some(0) if shifts.turns == 1 else lax.map(some, jnp.arange(shifts.turns))
    sizes = [window.size for window in windows]
    return Value(found.reshape(*sizes, grad.shape[1], 1), [*range(2, 2 + len(sizes)), 0, 1])
