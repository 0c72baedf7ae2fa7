"""Which input positions each output position of a resize reads along one axis, and with what weights.

These tables depend on sizes alone, so they are constants of the kernel. They are worked out in NumPy, where rounding
is under control: one rounding the other way would pick a neighbouring pixel. For symbolic sizes they are traced.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tshim._core.sizes import equal, is_symbolic, largest
from tshim._ops.helpers import Array, divide


class Axis(NamedTuple):
    """One axis of a resize. `factor` is the caller's scale factor or 0, and `real` the type of the arithmetic."""

    length: int
    count: int  # type: ignore[assignment]
    factor: float
    align_corners: bool
    real: Any

    @property
    def xp(self) -> Any:
        return jnp if is_symbolic(self.length) or is_symbolic(self.count) else np

    @property
    def step(self) -> Array:
        """The distance between output pixels, in input pixels."""
        if self.factor > 0 and not self.align_corners:
            return self.real(1 / self.factor)
        # A GPU does not round a float32 quotient correctly.
        length, count = (self.xp.asarray(size).astype(float) for size in (self.length, self.count))
        if self.align_corners:
            length, count = (count > 1) * (length - 1), self.xp.maximum(count - 1, 1)
        return divide(length, count).astype(self.real)

    @property
    def whole_step(self) -> int:
        """A whole number, perhaps symbolic, that is at least 1 and at least `step`."""
        if self.factor > 0 and not self.align_corners:
            return math.ceil(self.step)
        return self.length // largest(self.count - self.align_corners, 1) + 1

    def scaled(self, shift: float) -> Array:
        """`step * (n + shift)` for each output pixel, not yet rounded to `real`."""
        return self.step.astype(float) * (self.xp.arange(self.count) + shift)

    def centres(self) -> Array:
        """Where each output pixel lies among the input pixels."""
        shift = 0 if self.align_corners else 0.5
        return (self.scaled(shift) - shift).astype(self.real)


class Table(NamedTuple):
    """Arrays of (outputs, taps). `live` marks the taps that count, where some rows have fewer than others."""

    positions: Array
    weights: Array
    live: Array | None = None


def _whole(axis: Axis, sources: Array) -> Array:
    return axis.xp.minimum(axis.xp.floor(sources.astype(np.float32)).astype(int), axis.length - 1)


def nearest(axis: Axis, exact: bool, direct: bool) -> Array:
    """PyTorch has two sets of nearest kernels, which round apart. The `direct` ones always work in float32."""
    if direct:
        ignores_factor = not exact and axis.factor and any(equal(axis.count, n * axis.length) for n in (1, 2))
        axis = axis._replace(real=np.float32, factor=0 if ignores_factor else axis.factor)
    sources = axis.centres().astype(float) + 0.5 if exact and not direct else axis.scaled(0.5 if exact else 0)
    return _whole(axis, sources)


def cubic_weights(fraction: Array, sharpness: float = -0.75) -> list[Array]:
    """The weights of the four pixels around a point that lies `fraction` past the second."""
    rest = 1 - fraction
    return [
        _far(fraction + 1, sharpness),
        _near(fraction, sharpness),
        _near(rest, sharpness),
        _far(rest + 1, sharpness),
    ]


def _near(distance: Array, sharpness: float) -> Array:
    """Keys' cubic, within one pixel."""
    return 1 + distance * distance * ((sharpness + 2) * distance - (sharpness + 3))


def _far(distance: Array, sharpness: float) -> Array:
    """Keys' cubic, between one and two pixels away."""
    return sharpness * (distance - 1) * (distance - 2) ** 2


def _around(axis: Axis, centres: Array, offsets: range) -> tuple[Array, Array]:
    """The pixels at these offsets from each centre, and how far the centre lies past the one at offset 0."""
    whole = _whole(axis, centres)
    return axis.xp.clip(whole[:, None] + np.array(offsets), 0, axis.length - 1), (centres - whole).clip(0, 1)


def linear(axis: Axis) -> Table:
    if equal(axis.length, axis.count):
        positions, fraction = axis.xp.arange(axis.count)[:, None].repeat(2, 1), axis.xp.zeros(axis.count)
    else:
        positions, fraction = _around(axis, axis.centres().clip(0), range(2))
    return Table(positions, axis.xp.stack([1 - fraction, fraction], 1))


def cubic(axis: Axis) -> Table:
    positions, fraction = _around(axis, axis.centres(), range(-1, 3))
    return Table(positions, axis.xp.stack(cubic_weights(fraction), 1))


def _antialiased(axis: Axis, radius: int, shape: Callable[[Array], Array]) -> Table:
    """The filter is widened by the step when that shrinks the image, then cut at the edges and normalised."""
    xp = axis.xp
    width = xp.maximum(axis.step, axis.real(1))
    reach = radius * width
    centres = axis.scaled(0.5).astype(axis.real)[:, None]
    starts = xp.maximum(((centres - reach).astype(float) + 0.5).astype(int), 0)
    ends = xp.minimum(((centres + reach).astype(float) + 0.5).astype(int), axis.length)
    most = 2 * radius * axis.whole_step + 1
    positions = starts + xp.arange(np.clip((ends - starts).max(), 1, 2 * math.ceil(reach) + 1) if xp is np else most)
    distances = xp.abs((positions - centres.astype(float) + 0.5) * divide(axis.real(1), width).astype(float))
    live = positions < ends
    weights = xp.where(live & (distances < radius), shape(distances), 0)
    totals = weights.cumsum(1)[:, -1:] if xp is np else weights.sum(1, keepdims=True)
    return Table(xp.minimum(positions, axis.length - 1), divide(weights, xp.where(totals == 0, 1, totals)), live)


def smooth_linear(axis: Axis) -> Table:
    return _antialiased(axis, 1, lambda distance: 1 - distance)


def smooth_cubic(axis: Axis) -> Table:
    return _antialiased(axis, 2, lambda d: axis.xp.where(d < 1, _near(d, -0.5), _far(d, -0.5)))


def lanczos(axis: Axis) -> Table:
    return _antialiased(axis, 3, lambda distance: axis.xp.sinc(distance) * axis.xp.sinc(distance / 3))


def fixed_point(xp: Any, table: Table) -> tuple[Table, Array]:
    """For uint8 images: the weights as 16-bit integers, and how many of their bits are fractional."""
    weights = table.weights
    if table.live is None:  # taps that were clamped to one pixel are rounded as one
        taps = list(weights.T)
        for tap in range(1, len(taps)):
            same = table.positions[:, tap] == table.positions[:, tap - 1]
            taps[tap - 1 : tap + 1] = xp.where(same, 0, taps[tap - 1]), taps[tap] + xp.where(same, taps[tap - 1], 0)
        weights = xp.stack(taps, 1)
    bits = (weights.max() * 2.0 ** np.arange(1, 23) + 0.5 < 2**15).sum().astype(np.int32)
    return Table(table.positions, xp.trunc(weights * (1 << bits) + xp.copysign(0.5, weights)), table.live), bits
