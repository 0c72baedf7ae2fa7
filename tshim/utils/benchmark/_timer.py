"""Timing a statement, with the work that it leaves running on the devices."""

import enum
import textwrap
import time
import timeit
from collections.abc import Callable
from typing import Any, NoReturn

import tshim
from tshim import _settings, accelerator
from tshim._compat.placeholders import refuse
from tshim._core.device import CPU
from tshim._devices import markers
from tshim.utils.benchmark._measurement import Measurement, TaskSpec

Callback = Callable[[int, float], object]


class Language(enum.Enum):
    PYTHON = 0
    CPP = 1


def timer() -> float:
    """The clock in seconds, once every kernel that was started has finished."""
    markers.synchronize(CPU)
    if accelerator.is_available():
        accelerator.synchronize()
    return time.perf_counter()


set_torch_threads = _settings.threads_reported_as


def _code(text: str) -> str:
    return textwrap.dedent(text).strip("\n").rstrip()


class Timer:
    """`timeit.Timer` with a warm-up, which compiles the kernels, and a clock that waits for them.

    `num_threads` labels the measurement. XLA's pool of threads keeps its size.
    """

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        global_setup: str = "",
        timer: Callable[[], float] = timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
        language: Language | str = Language.PYTHON,
    ) -> None:
        if not isinstance(stmt, str):
            raise ValueError(f"stmt must be a str, not a {type(stmt).__name__}")
        if language in (Language.CPP, "cpp", "c++"):
            refuse("torch.utils.benchmark.Timer for C++", "There is no libtorch to link against.")
        if language not in (Language.PYTHON, "py", "python") or global_setup:
            raise ValueError(f"the language must be Python, and global_setup is for C++: got {language!r}")
        stmt, setup = _code(stmt), _code(setup)
        self._timer = timeit.Timer(stmt, setup, timer, {"torch": tshim, **(globals or {})})
        self._task_spec = TaskSpec(stmt, setup, global_setup, label, sub_label, description, env, num_threads)

    def timeit(self, number: int = 1000000) -> Measurement:
        """One block of `number` runs."""
        self._timer.timeit(max(number // 100, 2))
        return Measurement(number, [self._timer.timeit(number)], self._task_spec)

    def _blocks(
        self, shortest: float, is_enough: Callable[[Measurement, float], bool], callback: Callback | None
    ) -> Measurement:
        self._timer.timeit(2)
        number = 1
        while self._timer.timeit(number) < shortest:
            number *= 10
        found, total = Measurement(number, [], self._task_spec), 0.0
        while not found.raw_times or not is_enough(found, total):
            found.raw_times.append(seconds := self._timer.timeit(number))
            total += seconds
            if callback is not None:
                callback(number, seconds)
        return found

    def blocked_autorange(self, callback: Callback | None = None, min_run_time: float = 0.2) -> Measurement:
        """Blocks that are long beside the cost of reading the clock, until they add up to `min_run_time`."""
        return self._blocks(min_run_time / 50, lambda _, total: total >= min_run_time, callback)

    def adaptive_autorange(
        self,
        threshold: float = 0.1,
        *,
        min_run_time: float = 0.01,
        max_run_time: float = 10.0,
        callback: Callback | None = None,
    ) -> Measurement:
        """Blocks until their interquartile range is under `threshold` of the median, or the time is up."""

        def is_enough(found: Measurement, total: float) -> bool:
            is_steady = len(found.raw_times) > 3 and found.meets_confidence(threshold)
            return total > max_run_time or (total >= min_run_time and is_steady)

        return self._blocks(min_run_time / 4, is_enough, callback)

    def collect_callgrind(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("torch.utils.benchmark.Timer.collect_callgrind")
