"""What a worker does, whether it is a process or a thread."""

from __future__ import annotations

import dataclasses
import multiprocessing
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tshim._compat.exception_wrapper import ExceptionWrapper
from tshim.utils.data import graph_settings
from tshim.utils.data._utils.fetch import _DatasetKind


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, the count of workers, its seed, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any
    rng: Any = None
    worker_method: str = "multiprocessing"


_worker_info: WorkerInfo | None = None
_this_thread = threading.local()


def get_worker_info() -> WorkerInfo | None:
    """In a DataLoader's worker, the facts about it. Elsewhere None."""
    return getattr(_this_thread, "info", _worker_info)


def _generate_state(base_seed: int, worker_id: int) -> list[int]:
    """The seed of a worker's NumPy stream."""
    return np.random.SeedSequence([worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]).generate_state(4).tolist()


class Failure(ExceptionWrapper):
    """An exception on its way from a worker to the loop that reads the batches."""

    def __init__(self, error: BaseException, info: WorkerInfo) -> None:
        place = f"{'thread' if info.worker_method == 'thread' else 'process'} {info.id}"
        super().__init__((type(error), error, error.__traceback__), f"in DataLoader worker {place}")


class ManagerWatchdog:
    """Made in a worker process, it tells whether the process that started the worker still runs."""

    def __init__(self) -> None:
        self._parent = multiprocessing.parent_process()

    def is_alive(self) -> bool:
        return self._parent is None or self._parent.is_alive()


@dataclasses.dataclass(frozen=True)
class _IterableDatasetStopIteration:
    """`Exhausted`, for the loaders of other libraries."""

    worker_id: int


@dataclasses.dataclass(frozen=True)
class _ResumeIteration:
    """`Restart`, for the loaders of other libraries."""

    seed: int | None = None


class Exhausted:
    """In place of a batch: this worker's copy of an iterable dataset has ended."""


class Restart(NamedTuple):
    """In place of a task: begin another epoch."""

    shared_seed: int | None


@dataclasses.dataclass
class Job:
    """All that the workers of one iterator are told."""

    dataset: Any
    kind: int
    auto_collation: bool
    collate_fn: Callable[[Any], Any]
    drop_last: bool
    worker_init_fn: Callable[[int], None] | None
    num_workers: int
    base_seed: int
    shared_seed: int | None
    world_size: int
    rank: int


class Worker:
    """Turns tasks into batches, or into the failures that take their place."""

    def __init__(self, job: Job, number: int, on_thread: bool) -> None:
        global _worker_info
        method = "thread" if on_thread else "multiprocessing"
        self.job, self.info = (
            job,
            WorkerInfo(number, job.num_workers, job.base_seed + number, job.dataset, None, method),
        )
        if on_thread:
            _this_thread.info = self.info
        else:
            _worker_info = self.info
        self.fetcher: Any = None
        self.failure: Failure | None = None
        self.ended = False
        self._begin(job.shared_seed, first=True)

    def _begin(self, shared_seed: int | None, first: bool) -> None:
        job, number = self.job, self.info.id
        self.ended = False
        try:
            graph_settings.seed_for_epoch(job.dataset, shared_seed)
            if first:
                shards = job.num_workers * job.world_size
                graph_settings.shard_if_pipe(job.dataset, shards, number * job.world_size + job.rank)
                if job.worker_init_fn is not None:
                    job.worker_init_fn(number)
            arguments = job.kind, job.dataset, job.auto_collation, job.collate_fn, job.drop_last
            self.fetcher, self.failure = _DatasetKind.create_fetcher(*arguments), None
        except Exception as error:
            self.failure = Failure(error, self.info)

    def perform(self, task: Any) -> tuple[int, Any] | None:
        """The answer to a task, which is its number and the indices to fetch. A `Restart` has none."""
        if isinstance(task, Restart):
            if self.fetcher is not None:
                self._begin(task.shared_seed, first=False)
            return None
        number, indices = task
        if self.failure is not None:
            return number, self.failure
        if self.ended:
            return number, Exhausted()
        try:
            return number, self.fetcher.fetch(indices)
        except Exception as error:
            self.ended = isinstance(error, StopIteration) and self.job.kind == _DatasetKind.Iterable
            return number, Exhausted() if self.ended else Failure(error, self.info)
