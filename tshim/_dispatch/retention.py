"""How many bindings and plans are kept. The bound is low while sizes never come back, and grows while they do.

Plans are kept for 4,096 signatures of calls, or for up to 32,768 while sizes keep coming back.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

FEWEST, MOST = 4096, 32_768
# Each drops what can be made again without compiling.
on_overflow: list[Callable[[], None]] = []


class _Generation:
    """What was made since the last overflow. Plans are known by a hash, so that none is kept alive."""

    def __init__(self) -> None:
        self.limit, self.count, self.returned = FEWEST, 0, 0
        self.made: set[int] = set()
        self.dropped: set[int] = set()

    def add(self, plan: Hashable = None) -> None:
        """Count a new binding, or a kernel's plan by something that stands for it."""
        self.count += 1
        if plan is not None:
            self.made.add(mark := hash(plan))
            self.returned += mark in self.dropped
        if self.count <= self.limit:
            return
        if 8 * self.returned > len(self.made) and self.limit < MOST:
            self.limit *= 2
            return
        self.dropped = self.made | self.dropped if len(self.dropped) < MOST // 4 else self.made
        self.made, self.count, self.returned = set(), 0, 0
        for drop in on_overflow:
            drop()


_current = _Generation()
add, reset = _current.add, _current.__init__  # type: ignore[misc]
