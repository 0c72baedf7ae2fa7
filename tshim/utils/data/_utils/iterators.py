"""One pass over a DataLoader, in this process or with workers."""

from __future__ import annotations

import sys
import warnings
from typing import Any

from tshim._registry.pinning import can_pin
from tshim._tensor.construction import tensor
from tshim.autograd.profiler import _range_if_profiling
from tshim.utils.data import graph_settings
from tshim.utils.data._utils.fetch import _DatasetKind
from tshim.utils.data._utils.pin_memory import pin_memory
from tshim.utils.data._utils.processes import ProcessPool, Unsendable
from tshim.utils.data._utils.threads import ThreadPool
from tshim.utils.data._utils.worker import Exhausted, Failure, Job, Restart
from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.distributed import running_group
from tshim.utils.data.sampler import draw_seed


class _BaseDataLoaderIter:
    """Seeds are drawn, and samplers started, in PyTorch's order, so that the random streams stay equal."""

    def __init__(self, loader: Any) -> None:
        self._dataset, self._dataset_kind = loader.dataset, loader._dataset_kind
        self._auto_collation, self._drop_last = loader._auto_collation, loader.drop_last
        self._collate_fn, self._index_sampler = loader.collate_fn, loader._index_sampler
        self._num_workers, self._pin_memory = loader.num_workers, loader.pin_memory and can_pin()
        self._pin_memory_device = loader.pin_memory_device or None
        self._timeout, self._persistent_workers = loader.timeout, loader.persistent_workers
        group = running_group()
        self._world_size: int = 1 if group is None else group.get_world_size()
        self._rank: int = 0 if group is None else group.get_rank()
        self._rewind(loader)
        self._base_seed = draw_seed(loader.generator)

    def _rewind(self, loader: Any) -> None:
        self._shared_seed = None
        if isinstance(self._dataset, IterDataPipe):
            seed = tensor(draw_seed(loader.generator), device="cpu")
            if self._world_size > 1:
                running_group().broadcast(seed, src=0)
            self._shared_seed = int(seed)
            graph_settings.seed_for_epoch(self._dataset, self._shared_seed)
        self._sampler_iter = iter(self._index_sampler)
        self._IterableDataset_len_called = loader._IterableDataset_len_called
        self._num_yielded = 0

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._rewind(loader)

    def _next_index(self) -> Any:
        return next(self._sampler_iter)

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __iter__(self) -> _BaseDataLoaderIter:
        return self

    def __next__(self) -> Any:
        with _range_if_profiling(f"enumerate(DataLoader)#{type(self).__name__}.__next__"):
            batch = self._next_data()
        self._num_yielded += 1
        length = self._IterableDataset_len_called
        if length is not None and self._num_yielded > length:
            advice = " Each worker iterates a whole copy, unless it picks its share." if self._num_workers else ""
            problem = f"Length of IterableDataset was given as {length}, but {self._num_yielded} items have come."
            warnings.warn(problem + advice, stacklevel=2)
        return pin_memory(batch) if self._pin_memory else batch

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __getstate__(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot be pickled")


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        if loader.timeout:
            raise AssertionError("a timeout needs workers: pass num_workers > 0, or timeout=0")
        graph_settings.shard_if_pipe(self._dataset, self._world_size, self._rank)
        arguments = self._dataset, self._auto_collation, self._collate_fn, self._drop_last
        self._dataset_fetcher = _DatasetKind.create_fetcher(self._dataset_kind, *arguments)

    def _next_data(self) -> Any:
        return self._dataset_fetcher.fetch(self._next_index())


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """Deals tasks to the workers in turn, and keeps `prefetch_factor` of them ahead for each."""

    _shutdown = True
    # The name of the exception that stopped the workers in the middle of a pass.
    _cut_short = ""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        if not loader.prefetch_factor or loader.prefetch_factor < 0:
            raise AssertionError(f"prefetch_factor must be positive, but it is {loader.prefetch_factor}")
        self._prefetch_factor, self._in_order = loader.prefetch_factor, loader.in_order
        self._next_task = 0
        self._pool = self._start_workers(loader)
        self._workers, self._shutdown = self._pool.workers, False
        try:
            self._reset(loader, first_iter=True)
        except BaseException:
            self._shutdown_workers(at_once=True)
            raise

    def _start_workers(self, loader: Any) -> ProcessPool | ThreadPool:
        job = Job(
            *(self._dataset, self._dataset_kind, self._auto_collation, self._collate_fn, self._drop_last),
            *(loader.worker_init_fn, self._num_workers, self._base_seed, self._shared_seed),
            *(self._world_size, self._rank),
        )
        if not loader._on_threads:
            try:
                return ProcessPool(job)
            except Unsendable as problem:
                warnings.warn(
                    f"The dataset, collate_fn or worker_init_fn cannot be sent to a worker process ({problem}), so "
                    "this DataLoader runs on threads. They share the program's random streams, so their random numbers "
                    "differ from PyTorch's and from run to run. To get processes, open files and connections in "
                    "worker_init_fn or on first use.",
                    stacklevel=5,
                )
                loader._on_threads = True
        return ThreadPool(job)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._rewind(loader)
        # By task number. Numbers are never reused, so an answer from an abandoned epoch is in neither.
        self._assigned: dict[int, int] = {}
        self._arrived: dict[int, Any] = {}
        self._active, self._turn = set(range(self._num_workers)), 0
        for number in () if first_iter else range(self._num_workers):
            self._pool.send(number, Restart(self._shared_seed))
        for _ in range(self._prefetch_factor * self._num_workers):
            self._assign()

    def _choose_worker(self) -> int:
        in_turn = sorted(self._active, key=lambda number: (number - self._turn) % self._num_workers)
        if self._in_order:
            return in_turn[0]
        return min(in_turn, key=list(self._assigned.values()).count)

    def _assign(self) -> None:
        if not self._active:
            return
        try:
            indices = self._next_index()
        except StopIteration:
            return
        number = self._choose_worker()
        self._pool.send(number, (self._next_task, indices))
        self._assigned[self._next_task] = number
        self._next_task, self._turn = self._next_task + 1, number + 1

    def _due(self) -> int | None:
        task = next(iter(self._assigned if self._in_order else self._arrived), None)
        return task if task in self._arrived else None

    def _wait(self) -> int:
        """The number of the next task to hand over, once its answer is here. The timeout runs from the last answer."""
        while (task := self._due()) is None:
            answers = self._pool.receive(self._timeout or None)
            if not answers:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
            self._arrived.update((number, answer) for number, answer in answers if number in self._assigned)
        return task

    def _next_data(self) -> Any:
        while not self._shutdown and self._assigned:
            try:
                task = self._wait()
            except BaseException as error:  # Ctrl-C too: the traceback would keep this iterator and its workers alive
                self._shutdown_workers(at_once=True)
                self._cut_short = type(error).__name__
                raise
            number, answer = self._assigned.pop(task), self._arrived.pop(task)
            if isinstance(answer, Exhausted):
                self._active.discard(number)
            self._assign()
            if isinstance(answer, Failure):
                raise answer.exception()
            if not isinstance(answer, Exhausted):
                return answer
        if self._cut_short:
            raise RuntimeError(f"this iterator's workers were stopped by a {self._cut_short}: start a new pass")
        if not self._persistent_workers:
            self._shutdown_workers()
        raise StopIteration

    def _shutdown_workers(self, at_once: bool = False) -> None:
        if not self._shutdown:
            self._shutdown, self._arrived = True, {}
            self._pool.stop(at_once)

    def __del__(self, finalizing: Any = sys.is_finalizing) -> None:
        if not finalizing():  # by then `multiprocessing` has ended the workers
            self._shutdown_workers()
