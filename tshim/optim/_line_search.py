"""A line search for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

SUFFICIENT_DECREASE, CURVATURE = 1e-4, 0.9
_SMALLEST_MOVE = 1e-9


class Point(NamedTuple):
    """The objective at the distance `t` along the line."""

    t: float
    loss: float
    slope: float
    grad: Any


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic with these points' values and slopes is least, kept within bounds."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    try:
        mixed = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        root = math.sqrt(mixed * mixed - a.slope * b.slope)
        t = b.t - (b.t - a.t) * (b.slope + root - mixed) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)


class StrongWolfe:
    """One search from `start`. `evaluations` counts the calls of `measure`, of which `retries` follow the first."""

    def __init__(self, measure: Callable[[float], Point], start: Point, reach: float, retries: int) -> None:
        self.measure, self.start, self.reach, self.retries = measure, start, reach, retries
        self.evaluations = 0

    def _at(self, t: float) -> Point:
        self.evaluations += 1
        return self.measure(t)

    def _too_high(self, point: Point) -> bool:
        return point.loss > self.start.loss + SUFFICIENT_DECREASE * point.t * self.start.slope

    def _flat(self, point: Point) -> bool:
        return abs(point.slope) <= -CURVATURE * self.start.slope

    def search(self, t: float) -> Point:
        """Lengthen the step `t` until an acceptable one is enclosed, then close in on it."""
        last, point = self.start, self._at(t)
        while self.evaluations <= self.retries:
            if self._too_high(point) or (self.evaluations > 2 and point.loss >= last.loss):
                return self._narrow(last, point)
            if self._flat(point):
                return point
            if point.slope >= 0:
                return self._narrow(last, point)
            further = _cubic_minimum(last, point, point.t + (point.t - last.t) / 100, 10 * point.t)
            last, point = point, self._at(further)
        return self._narrow(self.start, point)

    def _narrow(self, best: Point, other: Point) -> Point:
        if not best.loss <= other.loss:
            best, other = other, best
        stalled = False
        while self.evaluations <= self.retries and abs(best.t - other.t) * self.reach >= _SMALLEST_MOVE:
            low, high = sorted((best.t, other.t))
            t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
            # A trial close to an end shrinks the interval little. One such is allowed, but not two in a row.
            near_end = min(high - t, t - low) < margin
            stalled = near_end and not stalled and low < t < high
            if near_end and not stalled:
                t = high - margin if high - t < t - low else low + margin
            point = self._at(t)
            if self._too_high(point) or point.loss >= best.loss:
                best, other = (best, point) if best.loss <= point.loss else (point, best)
            elif self._flat(point):
                return point
            else:
                best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
        return best
