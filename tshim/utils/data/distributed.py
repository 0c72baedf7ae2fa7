"""Dividing a dataset between the processes of a distributed run."""

import itertools
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from tshim._core.generator import Generator
from tshim.utils.data.sampler import Sampler, permutation

__all__ = ["DistributedSampler"]

_T_co = TypeVar("_T_co", covariant=True)


def running_group() -> Any:
    """The `distributed` package if it has a default process group, or else None."""
    package = sys.modules.get("tshim.distributed")
    return package if package is not None and package.is_initialized() else None


class DistributedSampler(Sampler[_T_co]):
    """One rank's share of the indices. Call `set_epoch` before each epoch, or each is shuffled alike.

    Shares are made equal by repeating the first indices, or with `drop_last` by leaving out the last.
    """

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        group = running_group()
        if group is None and (num_replicas is None or rank is None):
            raise ValueError("Default process group has not been initialized, so pass both num_replicas and rank")
        self.num_replicas: int = group.get_world_size() if num_replicas is None else num_replicas
        self.rank: int = group.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"Invalid rank {self.rank}: it must be from 0 to {self.num_replicas - 1}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0
        whole, rest = divmod(len(dataset), self.num_replicas)
        self.num_samples = whole + bool(rest and not drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[Any]:
        size = len(self.dataset)
        order = permutation(size, Generator().manual_seed(self.seed + self.epoch)) if self.shuffle else range(size)
        return iter(list(itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)))

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle. Every rank must pass the same number."""
        self.epoch = epoch
