"""Runs entries, in this process or in workers that may crash or hang without ending the run."""

import contextlib
import dataclasses
import importlib
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from conformance import checks, compare, probes, store
from conformance.checks import Options, Result

# The (mode, id) of the checks of an entry that need not run.
Done = Collection[tuple[str, str]]


def replay_entry(torch: Any, path: Path, options: Options, done: Done = (), failures: int = 0) -> Iterator[Result]:
    entry = store.read_entry(path)
    with probes.forcing_buckets() if options.buckets else contextlib.nullcontext():
        for check in _remaining(entry, options, done):
            if options.max_failures and failures >= options.max_failures:
                return
            result = checks.run_check(torch, entry, check, options)
            failures += bool(result.kind)
            yield result


def _remaining(entry: store.Record, options: Options, done: Done) -> list[checks.Check]:
    return [check for check in checks.plan(entry, options) if (check.mode, check.id) not in done]


@dataclasses.dataclass
class Job:
    """An entry to replay. It may start with results of an earlier run, whose checks are then skipped."""

    path: Path
    results: list[Result] = dataclasses.field(default_factory=list)
    on_result: Callable[[Result], None] = lambda result: None

    def add(self, result: Result) -> None:
        self.results.append(result)
        self.on_result(result)

    def progress(self) -> tuple[Done, int]:
        return {(result.mode, result.id) for result in self.results}, sum(bool(r.kind) for r in self.results)


def replay(jobs: Iterable[Job], options: Options, workers: int = 0, timeout: float = 300) -> Iterator[list[Result]]:
    """The results of each entry, as it finishes. `timeout` is the seconds that a worker may spend on one check."""
    if not workers:
        torch = importlib.import_module(options.library)
        for job in jobs:
            for result in replay_entry(torch, job.path, options, *job.progress()):
                job.add(result)
            yield job.results
        return
    waiting = deque(jobs)
    pool = [_Worker(options) for _ in range(min(workers, len(waiting)))]
    try:
        while waiting or any(worker.job for worker in pool):
            for worker in pool:
                if waiting and not worker.job:
                    worker.assign(waiting.popleft())
            wait([worker.pipe for worker in pool if worker.job], timeout=1)
            for worker in pool:
                if worker.job and (finished := worker.collect(timeout)):
                    yield finished.results
    finally:
        for worker in pool:
            worker.stop()


class _Worker:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.job: Job | None = None
        self._start()

    def _start(self) -> None:
        # A child forked after JAX has computed hangs on its first compilation.
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, self.options), daemon=True)
        self.process.start()
        far_end.close()
        self.ready = False

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def assign(self, job: Job) -> None:
        self.job, self.heard = job, time.monotonic()
        # A worker that has died shows as the end of its pipe, in `collect`.
        with contextlib.suppress(ConnectionError):
            self.pipe.send((job.path, *job.progress()))

    def collect(self, timeout: float) -> Job | None:
        """Takes in what the worker has sent, and returns its job if that is finished."""
        job = self.job
        assert job is not None
        try:
            while self.pipe.poll():
                message, self.heard = self.pipe.recv(), time.monotonic()
                if message == "ready":
                    self.ready = True
                elif message == "done":
                    self.job = None
                    return job
                else:
                    job.add(message)
        except (EOFError, ConnectionError):
            self.process.join()
            if not self.ready:
                raise ImportError(f"A worker could not import {self.options.library}.") from None
            self._recover(job, f"the worker died with exit code {self.process.exitcode}")
        if self.ready and time.monotonic() - self.heard > timeout:
            self._recover(job, f"no answer in {timeout:g} s")
        return None

    def _recover(self, job: Job, detail: str) -> None:
        """Blames the check that was running, and goes on from the next one in a new process."""
        self.stop()
        entry, options = store.read_entry(job.path), self.options
        for check in _remaining(entry, options, job.progress()[0])[:1]:
            job.add(checks.failed_result(entry, check, options, compare.CRASHED, detail))
        self._start()
        self.assign(job)


def _serve(pipe: Connection, options: Options) -> None:
    torch = importlib.import_module(options.library)
    pipe.send("ready")
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            path, done, failures = pipe.recv()
            for result in replay_entry(torch, path, options, done, failures):
                pipe.send(result)
            pipe.send("done")
