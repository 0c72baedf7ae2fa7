"""The standard pipes over samples by key."""

from collections.abc import Callable, Iterator, Sized
from typing import Any

from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import DataChunk, MapDataPipe
from tshim.utils.data.datapipes.iter.combinatorics import Shuffling
from tshim.utils.data.datapipes.utils.common import copied, length_of


def default_fn(data: Any) -> Any:
    return data


def _require_sized_pipes(datapipes: tuple[Any, ...]) -> None:
    if not datapipes:
        raise ValueError("Expected at least one DataPipe to combine")
    if not all(isinstance(pipe, MapDataPipe) and isinstance(pipe, Sized) for pipe in datapipes):
        raise TypeError("Expected all inputs to be `MapDataPipe`, and to have a length")


class SequenceWrapperMapDataPipe(MapDataPipe[Any]):
    """A sequence or a dict as a pipe. With `deepcopy`, it reads a copy."""

    def __init__(self, sequence: Any, deepcopy: bool = True) -> None:
        self.sequence = copied(sequence) if deepcopy else sequence

    def __getitem__(self, index: Any) -> Any:
        return self.sequence[index]

    def __len__(self) -> int:
        return len(self.sequence)


@functional_datapipe("map")
class MapperMapDataPipe(MapDataPipe[Any]):
    """`fn` of each sample."""

    def __init__(self, datapipe: Any, fn: Callable[[Any], Any] = default_fn) -> None:
        if not callable(fn):
            raise TypeError(f"A callable function is expected, but {type(fn)} is provided.")
        self.datapipe, self.fn = datapipe, fn

    def __getitem__(self, index: Any) -> Any:
        return self.fn(self.datapipe[index])

    def __len__(self) -> int:
        return len(self.datapipe)


@functional_datapipe("batch")
class BatcherMapDataPipe(MapDataPipe[Any]):
    """Lists of `batch_size` neighbouring samples."""

    def __init__(self, datapipe: Any, batch_size: int, drop_last: bool = False, wrapper_class: Any = DataChunk) -> None:
        if batch_size <= 0:
            raise AssertionError(f"batch_size must be positive, but it is {batch_size}")
        self.datapipe, self.wrapper_class = datapipe, wrapper_class
        self.batch_size, self.drop_last = batch_size, drop_last

    def __getitem__(self, index: int) -> Any:
        samples: list[Any] = []
        while len(samples) < self.batch_size:
            try:
                samples.append(self.datapipe[index * self.batch_size + len(samples)])
            except IndexError:
                if self.drop_last or not samples:
                    raise IndexError(f"there is no batch {index}") from None
                break
        return self.wrapper_class(samples)

    def __len__(self) -> int:
        whole, rest = divmod(length_of(self, self.datapipe), self.batch_size)
        return whole + bool(rest and not self.drop_last)


@functional_datapipe("concat")
class ConcaterMapDataPipe(MapDataPipe[Any]):
    """Pipes end to end."""

    def __init__(self, *datapipes: Any) -> None:
        _require_sized_pipes(datapipes)
        self.datapipes = datapipes

    def __getitem__(self, index: int) -> Any:
        rest = index
        for pipe in self.datapipes:
            if rest < len(pipe):
                return pipe[rest]
            rest -= len(pipe)
        raise IndexError(f"index {index} is out of range for {len(self)} samples")

    def __len__(self) -> int:
        return sum(map(len, self.datapipes))


@functional_datapipe("zip")
class ZipperMapDataPipe(MapDataPipe[Any]):
    """Tuples of each pipe's sample at the same key."""

    def __init__(self, *datapipes: Any) -> None:
        _require_sized_pipes(datapipes)
        self.datapipes = datapipes

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(pipe[index] for pipe in self.datapipes)

    def __len__(self) -> int:
        return min(map(len, self.datapipes))


class ShufflerIterDataPipe(Shuffling):
    """A stream of the samples at `indices`, by default all of them, in random order."""

    def __init__(self, datapipe: Any, *, indices: list[Any] | None = None) -> None:
        self.datapipe = datapipe
        self.indices = list(range(len(datapipe))) if indices is None else indices

    def __iter__(self) -> Iterator[Any]:
        order = self._stream_for_pass().sample(self.indices, len(self.indices))[::-1] if self._enabled else self.indices
        for index in order:
            yield self.datapipe[index]


MapDataPipe.register_datapipe_as_function("shuffle", ShufflerIterDataPipe)
