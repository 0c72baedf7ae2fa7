"""Sliding windows, as slices and reshapes. XLA's CPU backend runs these faster than `reduce_window`."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core.sizes import is_symbolic, less
from tshim._ops.helpers import Array

# Beyond this many taps along an axis, one gather compiles faster than a slice for each.
_FEW_TAPS = 16


class Window(NamedTuple):
    """How a window moves along one axis. `before` and `after` are the padding, and `count` the number of stops."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int  # type: ignore[assignment]

    @property
    def span(self) -> int:
        return (self.count - 1) * self.stride + self.dilation * (self.size - 1) + 1

    @property
    def is_wide(self) -> bool:
        """Whether it has too many positions for a slice each."""
        return is_symbolic(self.size) or self.size > _FEW_TAPS

    @property
    def tiles(self) -> bool:
        """Whether the stops lie side by side, so that a reshape separates them."""
        return self.dilation == 1 and (self.stride == self.size or self.count == 1)


# By axis, counted from the end, in increasing order.
Windows = dict[int, Window]


def sliding(
    lengths: Sequence[int],
    size: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    before: Sequence[int],
    after: Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Windows:
    """The windows over trailing axes of these lengths. A count is below 1 where the window does not fit."""
    for name, values in (("kernel size", size), ("stride", stride), ("dilation", dilation)):
        if any(less(value, 1) for value in values):
            raise RuntimeError(f"{name} should be greater than zero, but got {list(values)}")
    if any(less(value, 0) for value in before):
        raise RuntimeError(f"negative padding is not supported: pad must be non-negative, but got {list(before)}")
    windows = {}
    for axis in range(-len(lengths), 0):
        step, low, high = stride[axis], before[axis], (after or before)[axis]
        room = lengths[axis] + low + high - dilation[axis] * (size[axis] - 1) - 1
        count = (room + (step - 1 if ceil_mode else 0)) // step + 1
        if ceil_mode and not less((count - 1) * step, lengths[axis] + low):
            count -= 1  # no window may start in the trailing padding
        windows[axis] = Window(size[axis], step, dilation[axis], low, high, count)
    return windows


def counts(windows: Windows) -> tuple[int, ...]:
    return tuple(window.count for window in windows.values())


def all_fit(windows: Windows) -> bool:
    return not any(less(count, 1) for count in counts(windows))


def padded(x: Array, windows: Windows, fill: Any = 0) -> Array:
    """`x` padded or cropped to exactly what the windows cover."""
    widths = [(0, 0, 0)] * x.ndim
    for axis, window in windows.items():
        widths[axis] = (window.before, window.span - window.before - x.shape[axis], 0)
    return x if all(width == (0, 0, 0) for width in widths) else lax.pad(x, jnp.asarray(fill, x.dtype), widths)


def taps(x: Array, windows: Windows, fill: Any = 0) -> list[Array]:
    """For each position inside the window, in row-major order, what it sees at every stop."""
    x = padded(x, windows, fill)
    found = []
    for position in itertools.product(*(range(window.size) for window in windows.values())):
        starts, limits, steps = [0] * x.ndim, list(x.shape), [1] * x.ndim
        for offset, (axis, window) in zip(position, windows.items(), strict=True):
            starts[axis], steps[axis] = offset * window.dilation, window.stride
            limits[axis] = starts[axis] + (window.count - 1) * window.stride + 1
        found.append(lax.slice(x, starts, limits, steps))
    return found


def patches(x: Array, windows: Windows, fill: Any = 0) -> Array:
    """`x` with each windowed axis split in two: the stop, then the position inside the window."""
    for axis, window in windows.items():
        if window.tiles:
            x = padded(x, {axis: window}, fill)
            x = x.reshape(*x.shape[:axis], window.count, window.size, *x.shape[x.ndim + axis + 1 :])
        elif window.is_wide:
            table = window.stride * jnp.arange(window.count)[:, None] + window.dilation * jnp.arange(window.size)
            x = take(padded(x, {axis: window}, fill), table, axis)
        else:
            x = jnp.stack(taps(x, {axis: window}, fill), axis)
    return x


def inner_axes(rank: int) -> tuple[int, ...]:
    """The axes of `patches` that run inside a window."""
    return tuple(range(1 - 2 * rank, 0, 2))


def take(x: Array, table: Array, axis: int) -> Array:
    """`x` at the positions in `table`, which are all in range."""
    return jnp.take(x, table.astype(np.int32), axis, mode="clip")
