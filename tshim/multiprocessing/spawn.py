"""Running one function in several processes, and ending them all if one fails."""

from __future__ import annotations

import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any

from tshim.multiprocessing._context import CONTEXT

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

_SECONDS_TO_TERMINATE = 30


class ProcessException(Exception):
    """One of the processes failed."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid)


class ProcessRaisedException(ProcessException):
    """The function raised. The message holds its traceback."""


class ProcessExitedException(ProcessException):
    """A process exited with an error status, or was killed."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid, self.exit_code, self.signal_name)


def signal_name(exit_code: int) -> str | None:
    if exit_code >= 0:
        return None
    return {each.value: each.name for each in signal.Signals}.get(-exit_code, f"number {-exit_code}")


def _run(fn: Callable[..., Any], index: int, args: tuple[Any, ...], errors: Any) -> None:
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has had it too, and reports it
    except Exception:
        errors.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes of one `spawn`."""

    def __init__(self, processes: list[Any], error_files: list[Any]) -> None:
        self.processes, self.error_files = processes, error_files
        self.sentinels = {process.sentinel: index for index, process in enumerate(processes)}
        self._open = dict(zip(error_files, range(len(processes)), strict=True))
        self._tracebacks: dict[int, str] = {}

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def _read_tracebacks(self) -> None:
        for pipe in [pipe for pipe in self._open if pipe.poll()]:
            index = self._open.pop(pipe)
            try:
                self._tracebacks[index] = pipe.recv()
            except (EOFError, OSError):
                continue

    def _join_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(0, deadline - time.monotonic()))

    def _ended(self, timeout: float | None) -> list[int]:
        deadline = None if timeout is None else time.monotonic() + timeout
        while self.sentinels:
            left = None if deadline is None else max(0, deadline - time.monotonic())
            ready = wait([*self.sentinels, *self._open], left)
            self._read_tracebacks()
            ended = [self.sentinels.pop(each) for each in ready if each in self.sentinels]
            if ended or not ready:
                return ended
        return []

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait for a process to end, and tell whether all have. If one failed, end the others and raise."""
        for index in self._ended(timeout):
            self.processes[index].join()
            if self.processes[index].exitcode != 0:
                self._end_all(grace_period)
                raise self._failure(index)
        return not self.sentinels

    def _end_all(self, grace_period: float | None) -> None:
        self._join_all(grace_period or 0)
        for process in self.processes:
            process.terminate()
        self._join_all(_SECONDS_TO_TERMINATE if grace_period is None else grace_period)
        for process in self.processes:
            process.kill()
            process.join()

    def _failure(self, index: int) -> ProcessException:
        pid, code = self.processes[index].pid, self.processes[index].exitcode
        if index in self._tracebacks:
            return ProcessRaisedException(f"process {index} raised:\n{self._tracebacks[index]}", index, pid)
        name = signal_name(code)
        cause = f"exit code {code}" if name is None else f"signal {name}"
        return ProcessExitedException(f"process {index} terminated with {cause}", index, pid, code, name)


SpawnContext = ProcessContext


def start_processes(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(i, *args)` in `nprocs` processes. Every `start_method` takes them from the fork server."""
    context = CONTEXT.get_context(start_method)
    processes, pipes = [], []
    for index in range(nprocs):
        ours, theirs = context.Pipe(duplex=False)
        processes.append(context.Process(target=_run, args=(fn, index, args, theirs), daemon=daemon))
        processes[-1].start()
        theirs.close()
        pipes.append(ours)
    started = ProcessContext(processes, pipes)
    if not join:
        return started
    while not started.join():
        pass
    return None


def spawn(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(i, *args)` in `nprocs` processes. With `join=False`, return their context and do not wait."""
    return start_processes(fn, args, nprocs, join, daemon, start_method)
