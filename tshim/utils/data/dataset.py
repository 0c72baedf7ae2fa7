"""The two kinds of dataset, and those made from other datasets."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from tshim._core.device import CPU
from tshim._core.generator import Generator, default_generator
from tshim._core.tensor import Tensor
from tshim._registry import aten

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_T_co = TypeVar("_T_co", covariant=True)


class Dataset(Generic[_T_co]):
    """The base of datasets that give samples by key, for a `DataLoader` to batch.

    Define `__getitem__`, usually `__len__`, and `__getitems__` if a batch is quicker at once. For a stream, subclass
    `IterableDataset`.

    Example:
        >>> import tshim as torch
        >>> class Squares(torch.utils.data.Dataset):
        ...     def __len__(self):
        ...         return 3
        ...     def __getitem__(self, index):
        ...         return index, index**2
        >>> next(iter(torch.utils.data.DataLoader(Squares(), batch_size=3)))
        [tensor([0, 1, 2]), tensor([0, 1, 4])]
    """

    def __getitem__(self, index: Any) -> _T_co:
        raise NotImplementedError(f"{type(self).__name__} is a Dataset, so it should implement __getitem__")

    def __add__(self, other: Any) -> Any:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_T_co], Iterable[_T_co]):
    """A stream of samples. Each worker iterates its own copy, and can pick its share by `get_worker_info()`."""

    def __add__(self, other: Any) -> Any:
        return ChainDataset([self, other])


def samples_at(dataset: Any, indices: Any) -> Any:
    """The samples for a batch of indices, in one call if the dataset offers that."""
    at_once = getattr(dataset, "__getitems__", None)
    return at_once(indices) if callable(at_once) else [dataset[index] for index in indices]


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """A dataset of tensors that are in memory: sample `i` is the tuple of row `i` of each.

    Args:
        *tensors: Such as the inputs and the labels.

    Shape:
        Each is (N, ...), with the same N, which is the dataset's length.

    Example:
        >>> import tshim as torch
        >>> rows = torch.utils.data.TensorDataset(torch.ones(2, 3), torch.tensor([7, 8]))
        >>> len(rows), rows[1]
        (2, (tensor([1., 1., 1.]), tensor(8)))
    """

    def __init__(self, *tensors: Tensor) -> None:
        if any(tensor.size(0) != tensors[0].size(0) for tensor in tensors):
            raise AssertionError(f"Size mismatch between tensors: they have {[t.size(0) for t in tensors]} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return self.tensors[0].size(0)


class StackDataset(Dataset[Any]):
    """Datasets side by side: a sample is a tuple if they were given by position, and a dict if by keyword."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes one or more datasets, either all by position or all by keyword")
        self.datasets: Any = args or kwargs
        lengths = [len(dataset) for dataset in self._members()]
        if len(set(lengths)) > 1:
            raise ValueError(f"Size mismatch between datasets: their lengths are {lengths}")
        self._length = lengths[0]

    def _members(self) -> Iterable[Any]:
        return self.datasets.values() if isinstance(self.datasets, dict) else self.datasets

    def _sample(self, parts: Iterable[Any]) -> Any:
        return dict(zip(self.datasets, parts, strict=True)) if isinstance(self.datasets, dict) else tuple(parts)

    def __getitem__(self, index: Any) -> Any:
        return self._sample([dataset[index] for dataset in self._members()])

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        columns = [samples_at(dataset, indices) for dataset in self._members()]
        for column in columns:
            if len(column) != len(indices):
                raise ValueError(f"a stacked dataset gave {len(column)} samples for {len(indices)} indices")
        return [self._sample(parts) for parts in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_T_co]):
    """Datasets end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one dataset")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset does not support IterableDataset: use ChainDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        return list(itertools.accumulate(map(len, sequence)))

    @property
    def cummulative_sizes(self) -> list[int]:
        warnings.warn("`cummulative_sizes` is now spelt `cumulative_sizes`", FutureWarning, stacklevel=2)
        return self.cumulative_sizes

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, idx: int) -> _T_co:
        if idx < -len(self):
            raise ValueError(f"index {idx} is out of range for a dataset of length {len(self)}")
        position = idx + len(self) if idx < 0 else idx
        part = bisect.bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - self.cumulative_sizes[part - 1] if part else position]


class ChainDataset(IterableDataset[Any]):
    """Streams one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def _streams(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError("ChainDataset only supports IterableDataset: use ConcatDataset")
            yield dataset

    def __iter__(self) -> Iterator[Any]:
        for stream in self._streams():
            yield from stream

    def __len__(self) -> int:
        return sum(map(len, self._streams()))


class Subset(Dataset[_T_co]):
    """The samples of a dataset at the given indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        cls = type(self)
        if cls.__getitem__ is not Subset.__getitem__ and cls.__getitems__ is Subset.__getitems__:
            raise NotImplementedError(
                f"{cls.__name__} overrides __getitem__ but not __getitems__, which a DataLoader calls in its place. "
                "Add `def __getitems__(self, indices): return [self[i] for i in indices]`"
            )
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: Any) -> _T_co:
        return self.dataset[[self.indices[each] for each in idx] if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> list[_T_co]:
        return samples_at(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _counts(fractions: Sequence[float], total: int) -> list[int]:
    """Each share rounded down, with what is left dealt out from the first."""
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"each fraction must be between 0 and 1, but they are {list(fractions)}")
    counts = [math.floor(total * fraction) for fraction in fractions]
    for extra in range(total - sum(counts)):
        counts[extra % len(counts)] += 1
    for position, count in enumerate(counts):
        if count == 0:
            warnings.warn(f"Length of split at index {position} is 0: that subset is empty", stacklevel=3)
    return counts


def random_split(
    dataset: Any, lengths: Sequence[int | float], generator: Generator | None = default_generator
) -> list[Subset[Any]]:
    """Divide a dataset at random into a list of `Subset`s that share no sample.

    Args:
        dataset: The dataset. It is not copied, so the subsets share its transforms.
        lengths: Counts that sum to its length, or fractions that sum to 1. What rounding leaves over goes to the first
            subsets.
        generator: Give a seeded one to get the same split in every run.

    Example:
        >>> import tshim as torch
        >>> train, test = torch.utils.data.random_split(range(10), [0.8, 0.2], torch.Generator().manual_seed(0))
        >>> len(train), list(test)
        (8, [6, 2])
    """
    counts: Any = lengths
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        counts = _counts(lengths, len(dataset))
    if sum(counts) != len(dataset):
        raise ValueError(f"Sum of input lengths is {sum(counts)}, but the dataset has {len(dataset)} samples")
    order = aten.randperm(sum(counts), generator=generator, device=CPU).tolist()
    ends = itertools.accumulate(counts)
    return [Subset(dataset, order[end - count : end]) for end, count in zip(ends, counts, strict=True)]
