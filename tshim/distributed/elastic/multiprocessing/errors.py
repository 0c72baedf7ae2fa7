"""A worker's failure."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

from tshim.multiprocessing.spawn import signal_name

__all__ = ["ChildFailedError", "ProcessFailure", "record"]


@dataclasses.dataclass
class ProcessFailure:
    """How one worker ended. A negative `exitcode` is the number of the signal that killed it."""

    local_rank: int
    pid: int
    exitcode: int

    def signal_name(self) -> str:
        return signal_name(self.exitcode) or "<N/A>"


class ChildFailedError(Exception):
    """`failures` has the workers that ended by themselves, by global rank."""

    def __init__(self, name: str, failures: dict[int, ProcessFailure]) -> None:
        self.name, self.failures = name, failures
        lines = [
            f"rank {rank} (local rank {each.local_rank}, pid {each.pid}) "
            + (f"was killed by {each.signal_name()}" if each.exitcode < 0 else f"exited with status {each.exitcode}")
            for rank, each in failures.items()
        ]
        super().__init__(f"{name} FAILED: {'; '.join(lines)}")

    def get_first_failure(self) -> tuple[int, ProcessFailure]:
        return next(iter(self.failures.items()))


def record(fn: Callable[..., Any], error_handler: Any = None) -> Callable[..., Any]:
    """Gives `fn` itself: a worker's traceback goes to the launcher's standard error in any case."""
    if error_handler is not None:
        warnings.warn("tshim's record does not call an error_handler", stacklevel=2)
    return fn
