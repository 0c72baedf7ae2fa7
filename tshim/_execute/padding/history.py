"""Telling sizes that keep changing from the several widths of one model.

Only counts decide, never clocks, so a script pads the same calls each time that it runs.

Each kernel compares a new call with its earlier ones that differed in just some sizes. It pads those sizes after:

- 1 earlier call, if it came in another training step, or an operand is padded along those sizes already.
- 2, if they grew by one each time, as in decoding.
- 3, if they differed in one size.
- 5, if they differed in several, such as nodes and edges.

The other rules:

- Sizes of 0 and 1 are never padded. A size that one of the latest parameters has starts no padding, since it is likely
  to be a layer's width.
- A bucket is a power of two. For a kernel with a tensor of 2²¹ elements there is one more between each two. The first
  is 64, or 256 for a size that grows, or less where each unit of the size is large, as in a batch of images.
- A size that stays gets a program of its own: after 12 training steps if it has one in three, or after 1,024 calls if
  it has one in eight.
"""

from __future__ import annotations

import collections
import math
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tshim._core.sizes import Shape
from tshim._core.tensor import Tensor

# "auto", "off", or "always", which is for testing.
mode = os.environ.get("TSHIM_BUCKETS") or "auto"
if mode not in ("auto", "off", "always"):
    raise ValueError(f"TSHIM_BUCKETS must be auto, off or always, not {mode!r}")

# The sizes of the latest parameters, as a set in order. They differ from layer to layer, and not from call to call.
WIDTHS: collections.OrderedDict[int, None] = collections.OrderedDict()
_MOST_WIDTHS = 128
# Sizes change once so many earlier calls differed in just those: if they grow by one, if they are one size, and if
# they are several. One is enough if it came in another training step, or if an operand is padded along them.
_OTHERS_IF_GROWING, _OTHERS_FOR_ONE, _OTHERS_FOR_SEVERAL = 2, 3, 5
_REMEMBERED, _SMALLEST_LEVEL = 48, 4


def note_widths(parameter: Tensor) -> Tensor:
    for size in parameter._spec.shape:
        WIDTHS.pop(size, None)
        WIDTHS[size] = None
    while len(WIDTHS) > _MOST_WIDTHS:
        WIDTHS.popitem(last=False)
    return parameter


class Change(NamedTuple):
    """The positions of the sizes that keep changing, and whether they grow by one, as in decoding."""

    positions: tuple[int, ...]
    grows: bool = False


class History:
    """The latest sizes of calls that are otherwise alike, each with the count of backward passes before it."""

    def __init__(self) -> None:
        self._calls: collections.deque[tuple[Shape, int]] = collections.deque(maxlen=_REMEMBERED)

    def note(self, sizes: Shape, step: int, suspects: Collection[int] | None) -> list[Change]:
        """Remember a call of this step, and give the ways in which it may be one of many, the commonest first.

        If an operand is padded, `suspects` has its padded sizes.
        """
        lines = collections.defaultdict(list)
        for call in list(self._calls):
            positions = tuple([n for n, size in enumerate(call[0]) if size != sizes[n]])
            if suspects or not positions or not all(_are_levels(sizes[n], call[0][n]) for n in positions):
                lines[positions].append(call)
        self._calls.append((sizes, step))
        found = []
        for positions, others in sorted(lines.items(), key=lambda line: (-len(line[1]), len(line[0]))):
            values = {sizes[n] for n in positions}
            if any(value < 2 or value in WIDTHS for value in values):
                continue
            steps = {step, *(other for _, other in others)}
            grows = bool(positions) and all(
                sizes[n] - other[n] == back for back, (other, _) in enumerate(others[:-3:-1], 1) for n in positions
            )
            if (
                len(others) >= (_OTHERS_FOR_ONE if len(values) < 2 else _OTHERS_FOR_SEVERAL)
                or (grows and len(others) >= _OTHERS_IF_GROWING)
                or len(steps) > 1
                or (suspects is not None and values.issubset(suspects))
            ):
                found.append(Change(positions, grows and len(steps) == 1))
        return found


def _are_levels(size: int, other: int) -> bool:
    """Whether halving one gives the other, as down a U-Net. There are only so many such sizes."""
    small, large = sorted((size, other))
    halvings = round(math.log2(large / small)) if small >= _SMALLEST_LEVEL else 0
    return halvings > 0 and abs(large - (small << halvings)) < 1 << halvings


def positions_of(values: Collection[int], sizes: Sequence[int]) -> Change:
    return Change(tuple([n for n, size in enumerate(sizes) if size > 1 and size in values]))


class Share:
    """Whether something has come `needed` times, and at least once in every `period` ticks of a clock on average."""

    __slots__ = ("count", "needed", "period", "since")

    def __init__(self, needed: int, period: int) -> None:
        self.needed, self.period, self.count, self.since = needed, period, 0, 0

    def add(self, now: int) -> bool:
        if not self.count or now - self.since > self.period * (self.count + 1):
            self.count, self.since = 0, now
        self.count += 1
        return self.count >= self.needed
