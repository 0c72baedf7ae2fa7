"""The times of a statement, and their statistics."""

import dataclasses
import math
import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

UNITS = {"ns": (1e-9, "nanosecond"), "us": (1e-6, "microsecond"), "ms": (1e-3, "millisecond"), "s": (1.0, "second")}


def select_unit(t: float) -> tuple[str, float]:
    """The largest unit that `t` seconds fill, and its length in seconds."""
    unit = next((name for name in reversed(UNITS) if t >= UNITS[name][0]), "ns")
    return unit, UNITS[unit][0]


def trim_sigfig(x: float, n: int) -> float:
    """`x` rounded to `n` significant figures."""
    return float(f"{x:.{n}g}")


def _plural(count: int, word: str) -> str:
    return f"{count} {word}{'s' * (count != 1)}"


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """What was timed, and the labels that place it in a table."""

    stmt: str
    setup: str
    global_setup: str = ""
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1

    @property
    def title(self) -> str:
        return ": ".join(filter(None, [self.stmt if self.label is None else self.label, self.sub_label]))

    def summarize(self) -> str:
        setup = None if self.setup == "pass" else f"setup: {self.setup}"
        return "\n".join(filter(None, [self.title, self.description, setup]))


@dataclasses.dataclass(repr=False)
class Measurement:
    """The seconds that each block of `number_per_run` runs took. The task's fields are attributes too."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec
    metadata: dict[Any, Any] | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in TaskSpec.__dataclass_fields__ and name != "title":
            raise AttributeError(f"'Measurement' object has no attribute {name!r}")
        return getattr(self.task_spec, name)

    @property
    def times(self) -> list[float]:
        """For each block, the seconds of one run."""
        return [each / self.number_per_run for each in self.raw_times]

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.times)

    def _quartiles(self) -> list[float]:
        return [float(each) for each in np.percentile(self.times, [25, 75])]

    @property
    def iqr(self) -> float:
        low, high = self._quartiles()
        return high - low

    @property
    def significant_figures(self) -> int:
        """How many digits of the median, from 1 to 5, the middle half of the times leave certain at 90% confidence."""
        count = len(self.raw_times)
        middle = sorted(self.times)[count // 4 : math.ceil(3 * count / 4)]
        error = 1.645 * statistics.pstdev(middle) / math.sqrt(len(middle))
        return 5 if not error else min(max(math.floor(math.log10(self.median / error)), 1), 5)

    def meets_confidence(self, threshold: float = 0.1) -> bool:
        """Whether the interquartile range is less than this share of the median."""
        return self.iqr < threshold * self.median

    @property
    def has_warnings(self) -> bool:
        return not self.meets_confidence()

    @property
    def env(self) -> str:
        return self.task_spec.env or "Unspecified env"

    @property
    def as_row_name(self) -> str:
        return self.task_spec.sub_label or self.task_spec.stmt or "[Unknown]"

    @staticmethod
    def merge(measurements: Iterable["Measurement"]) -> list["Measurement"]:
        """One measurement for each task, with all of its times."""
        times: dict[TaskSpec, list[float]] = {}
        for each in measurements:
            times.setdefault(each.task_spec, []).extend(each.times)
        return [Measurement(1, found, task) for task, found in times.items()]

    def __repr__(self) -> str:
        (unit, scale), count = select_unit(self.median), len(self.raw_times)
        lines = [f"{'Median: ' * (count > 1)}{self.median / scale:.2f} {unit}"]
        if count >= 4:
            low, high = (each / scale for each in self._quartiles())
            lines.append(f"IQR:    {high - low:.2f} {unit} ({low:.2f} to {high:.2f})")
        runs = f"{self.number_per_run} runs {'per measurement' * (count > 1)}"
        lines.append(f"{_plural(count, 'measurement')}, {runs}, {_plural(self.task_spec.num_threads, 'thread')}")
        if self.has_warnings and self.median:
            lines.append(f"WARNING: the times vary: their IQR is {self.iqr / self.median:.1%} of the median.")
        return "\n".join([object.__repr__(self), self.task_spec.summarize(), *(f"  {line}" for line in lines)])
