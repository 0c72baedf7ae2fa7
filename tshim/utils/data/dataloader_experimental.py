"""`DataLoader2`, as in PyTorch 1.11."""

import itertools
from collections.abc import Iterator
from typing import Any

from tshim.utils.data._utils.fetch import _DatasetKind
from tshim.utils.data.dataloader import DataLoader
from tshim.utils.data.graph_settings import apply_shuffle_settings

__all__ = ["DataLoader2"]


def _unchanged(samples: Any) -> Any:
    return samples


class DataLoader2(DataLoader[Any]):
    """A DataLoader with two more options.

    `parallelism_mode` is "mp" for processes, or "thread". With `batch_outside_worker`, workers give single samples
    and the caller collates them: a stream's batches then mix all workers' samples, and only the very last is short.
    """

    def __init__(
        self, *args: Any, batch_outside_worker: bool = False, parallelism_mode: str = "mp", **kwargs: Any
    ) -> None:
        if parallelism_mode not in ("mp", "thread"):
            raise ValueError(f"parallelism_mode must be 'mp' or 'thread', not {parallelism_mode!r}")
        self.batch_outside_worker, self.parallelism_mode = batch_outside_worker, parallelism_mode
        self._on_threads = parallelism_mode == "thread"
        self._samples: Any = None
        super().__init__(*args, **kwargs)
        if batch_outside_worker and not self._auto_collation:
            raise ValueError("batch_outside_worker needs batches, and batch_size=None turns batching off")

    def _set_shuffle(self, shuffle: bool | None) -> None:
        self.dataset = apply_shuffle_settings(self.dataset, shuffle)

    def _sample_loader(self) -> DataLoader[Any]:
        shared = "num_workers timeout worker_init_fn generator prefetch_factor persistent_workers in_order".split()
        options = {name: getattr(self, name) for name in shared}
        options |= (
            {"batch_sampler": self.batch_sampler} if self._dataset_kind == _DatasetKind.Map else {"batch_size": None}
        )
        return DataLoader2(self.dataset, collate_fn=_unchanged, parallelism_mode=self.parallelism_mode, **options)

    def _batches(self, samples: Iterator[Any]) -> Iterator[Any]:
        while batch := list(itertools.islice(samples, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield self.collate_fn(batch)

    def __iter__(self) -> Any:
        if not self.batch_outside_worker:
            return super().__iter__()
        if self._samples is None:
            self._samples = self._sample_loader()
        samples = iter(self._samples)
        return map(self.collate_fn, samples) if self._dataset_kind == _DatasetKind.Map else self._batches(samples)
