"""The DataLoader: its arguments, and the samplers that follow from them."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from tshim.multiprocessing._launch import ensure_server
from tshim.utils.data import graph_settings
from tshim.utils.data._utils.collate import default_collate, default_convert
from tshim.utils.data._utils.fetch import _DatasetKind
from tshim.utils.data._utils.iterators import (
    _BaseDataLoaderIter,
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
)
from tshim.utils.data._utils.worker import get_worker_info
from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.dataset import Dataset, IterableDataset
from tshim.utils.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler

__all__ = ["DataLoader", "Dataset", "default_collate", "default_convert", "get_worker_info"]

_T_co = TypeVar("_T_co", covariant=True)
_collate_fn_t = Callable[[list[Any]], Any]
_worker_init_fn_t = Callable[[int], None]

# The samplers were built from these, and would not follow a change.
_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")


class _InfiniteConstantSampler(Sampler[None]):
    """The sampler of an iterable dataset, which has no indices."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


def _sharding_worker_init_fn(
    worker_init_fn: _worker_init_fn_t | None, world_size: int, rank_id: int, worker_id: int
) -> None:
    """Give a worker of another library's loader its shard of a DataPipe, and then call `worker_init_fn`."""
    info = get_worker_info()
    if info is None:
        raise AssertionError("_sharding_worker_init_fn must run in a DataLoader's worker")
    graph_settings.shard_if_pipe(info.dataset, info.num_workers * world_size, worker_id * world_size + rank_id)
    if worker_init_fn is not None:
        worker_init_fn(worker_id)


def _check_workers(num_workers: int, timeout: float, prefetch_factor: int | None, persistent_workers: bool) -> None:
    for name, value in (("num_workers", num_workers), ("timeout", timeout), ("prefetch_factor", prefetch_factor or 0)):
        if value < 0:
            raise ValueError(f"{name} option should be non-negative, but it is {value}")
    if num_workers == 0 and (prefetch_factor is not None or persistent_workers):
        name = "persistent_workers" if prefetch_factor is None else "prefetch_factor"
        raise ValueError(f"{name} option needs num_workers > 0")


def _check_stream(dataset: Any, shuffle: Any, sampler: Any, batch_sampler: Any) -> None:
    given = {"shuffle": shuffle or None, "sampler": sampler, "batch_sampler": batch_sampler}
    for name, value in given.items():
        if value is not None and not (name == "shuffle" and isinstance(dataset, IterDataPipe)):
            raise ValueError(f"DataLoader with IterableDataset: it sets its own order, so leave out the {name} option")


class _Samples(Protocol[_T_co]):
    """A `Dataset`, or anything else that can be indexed."""

    def __getitem__(self, index: Any, /) -> _T_co: ...


class DataLoader(Generic[_T_co]):
    """Batches from a dataset, with the order and the random numbers that PyTorch gives for the same seed.

    Each `for` loop over it is one epoch.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, or an `IterableDataset`.
        batch_size: The samples in a batch. None gives them one by one, with no batch dimension.
        shuffle: Use a new random order in each epoch.
        sampler: Yields the indices to read, in place of `shuffle`.
        batch_sampler: Yields a list of indices for each batch, in place of `batch_size`, `shuffle`, `sampler` and
            `drop_last`.
        num_workers: How many processes make batches, on the CPU. With 0, the caller does.
        collate_fn: Makes a batch of a list of samples. The default stacks tensors, arrays and numbers, also inside
            tuples and dicts.
        pin_memory, pin_memory_device: Only mark batches, since XLA stages transfers by itself.
        drop_last: Leave out a last batch that is not full.
        timeout: The most seconds to wait for a worker's batch. 0 sets no limit.
        worker_init_fn: Called in each worker with its number, after seeding.
        multiprocessing_context: Workers come from tshim's fork server, whatever this names.
        generator: The source of the order, and of the workers' seeds.
        prefetch_factor: How many batches each worker makes ahead, by default 2.
        persistent_workers: Keep the workers between epochs.
        in_order: If False, workers' batches come as they are finished.

    Shape:
        Samples of shape (...) -> batches of shape (batch_size, ...)

    Example:
        >>> import tshim as torch
        >>> for batch in torch.utils.data.DataLoader(range(5), batch_size=2):
        ...     print(batch)
        tensor([0, 1])
        tensor([2, 3])
        tensor([4])
    """

    __initialized = False
    _on_threads = False

    def __init__(
        self,
        dataset: _Samples[_T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: _collate_fn_t | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_workers(num_workers, timeout, prefetch_factor, persistent_workers)
        self.dataset: Any = dataset
        self.num_workers, self.timeout, self.in_order = num_workers, timeout, in_order
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.worker_init_fn, self.generator, self.persistent_workers = worker_init_fn, generator, persistent_workers
        self.multiprocessing_context = multiprocessing_context

        streaming = isinstance(dataset, IterableDataset)
        self._dataset_kind = _DatasetKind.Iterable if streaming else _DatasetKind.Map
        if streaming:
            _check_stream(dataset, shuffle, sampler, batch_sampler)
            if isinstance(dataset, IterDataPipe):
                self._set_shuffle(shuffle)
        if sampler is not None and shuffle:
            raise ValueError("sampler option is mutually exclusive with shuffle")
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or sampler is not None or drop_last:
                raise ValueError("batch_sampler is mutually exclusive with batch_size, shuffle, sampler and drop_last")
            batch_size = None
        elif batch_size is None and drop_last:
            raise ValueError("drop_last needs batches, and batch_size=None turns batching off")

        if streaming:
            sampler = _InfiniteConstantSampler()
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)  # type: ignore[arg-type]
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.batch_size, self.drop_last, self.sampler, self.batch_sampler = (
            batch_size,
            drop_last,
            sampler,
            batch_sampler,
        )
        standard = default_collate if self._auto_collation else default_convert
        self.collate_fn = standard if collate_fn is None else collate_fn

        self.__initialized = True
        self._IterableDataset_len_called: int | None = None
        self._iterator: Any = None
        self.check_worker_number_rationality()
        if num_workers and not self._on_threads and hasattr(os, "fork"):
            ensure_server([])  # its imports then overlap the rest of the program's set-up

    def _set_shuffle(self, shuffle: bool | None) -> None:
        if shuffle and not graph_settings.shufflers_of(self.dataset):
            warnings.warn("`shuffle=True` has no effect on a pipe with no `.shuffle()` step: add one", stacklevel=3)
        else:
            graph_settings.apply_shuffle_settings(self.dataset, shuffle)

    @property
    def multiprocessing_context(self) -> Any:
        return self.__multiprocessing_context

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        if context is not None:
            if self.num_workers == 0:
                raise ValueError("multiprocessing_context option needs num_workers > 0")
            context = multiprocessing.get_context(context) if isinstance(context, str) else context
            if not isinstance(context, multiprocessing.context.BaseContext):
                raise TypeError(f"multiprocessing_context must be a context or a start method's name, not {context!r}")
        self.__multiprocessing_context = context

    def __setattr__(self, attr: str, val: Any) -> None:
        if self.__initialized and attr in _FIXED:
            raise ValueError(f"{attr} attribute should not be set on a {type(self).__name__}: make a new one")
        super().__setattr__(attr, val)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return _MultiProcessingDataLoaderIter(self) if self.num_workers else _SingleProcessDataLoaderIter(self)

    def __iter__(self) -> _BaseDataLoaderIter:
        if not (self.persistent_workers and self.num_workers):
            return self._get_iterator()
        if self._iterator is None or self._iterator._shutdown:
            self._iterator = None  # the dataset may refer to this loader, and an iterator cannot be pickled
            self._iterator = self._get_iterator()
        else:
            self._iterator._reset(self)
        return self._iterator

    def __len__(self) -> int:
        if self._dataset_kind == _DatasetKind.Map:
            return len(self._index_sampler)
        length = self._IterableDataset_len_called = len(self.dataset)
        if self.batch_size is None:
            return length
        return length // self.batch_size if self.drop_last else -(-length // self.batch_size)

    def check_worker_number_rationality(self) -> None:
        """Warn if there are more workers than cores to run them."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        if cores is not None and self.num_workers > cores:
            problem = f"This DataLoader will create {self.num_workers} worker processes, for only {cores} cores"
            warnings.warn(f"{problem}. Fewer may be faster.", stacklevel=3)
