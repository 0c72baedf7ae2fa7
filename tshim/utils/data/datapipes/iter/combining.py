"""Joining several streams into one, and splitting one into several."""

from __future__ import annotations

import collections
import copy as copying
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import IterDataPipe, invalidated
from tshim.utils.data.datapipes.utils.common import StreamWrapper, length_of


def _require_pipes(datapipes: tuple[Any, ...]) -> None:
    if not all(isinstance(pipe, IterDataPipe) for pipe in datapipes):
        raise TypeError("Expected all inputs to be `IterDataPipe`: put others in an IterableWrapper")


@functional_datapipe("concat")
class ConcaterIterDataPipe(IterDataPipe[Any]):
    """Streams one after another."""

    def __init__(self, *datapipes: Any) -> None:
        if not datapipes:
            raise ValueError("Expected at least one DataPipe to concatenate")
        _require_pipes(datapipes)
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        for pipe in self.datapipes:
            yield from pipe

    def __len__(self) -> int:
        return sum(length_of(self, pipe) for pipe in self.datapipes)


@functional_datapipe("zip")
class ZipperIterDataPipe(IterDataPipe[Any]):
    """Tuples of one item from each stream, until the shortest ends."""

    def __init__(self, *datapipes: Any) -> None:
        _require_pipes(datapipes)
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        yield from zip(*self.datapipes, strict=False)

    def __len__(self) -> int:
        return min(length_of(self, pipe) for pipe in self.datapipes)


@functional_datapipe("mux")
class MultiplexerIterDataPipe(IterDataPipe[Any]):
    """One item from each stream in turn, in whole rounds."""

    def __init__(self, *datapipes: Any) -> None:
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        for items in zip(*self.datapipes, strict=False):
            yield from items

    def __len__(self) -> int:
        return len(self.datapipes) * min(length_of(self, pipe) for pipe in self.datapipes)


class _Splitter(IterDataPipe[Any]):
    """Reads a source once for all its branches, and keeps the items that a branch has not reached yet."""

    def __init__(self, datapipe: Any, num_instances: int, buffer_size: int) -> None:
        if num_instances < 1:
            raise ValueError(f"Expected `num_instances` larger than 0, but {num_instances} is found")
        if buffer_size < 0:
            warnings.warn("Unlimited buffer size is set, so a branch that lags may fill the memory", stacklevel=3)
        self.main_datapipe, self.num_instances, self.buffer_size = datapipe, num_instances, buffer_size
        self.reset()

    def branches(self) -> list[_ChildDataPipe]:
        return [_ChildDataPipe(self, number) for number in range(self.num_instances)]

    def reset(self) -> None:
        self._source: Any = None
        self._waiting: list[collections.deque[Any]] = [collections.deque() for _ in range(self.num_instances)]
        self._started: set[int] = set()
        self._finished: set[int] = set()

    def __getstate__(self) -> Any:
        return {key: value for key, value in vars(self).items() if key not in ("_source", "_waiting")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.reset()

    def _deal(self, item: Any) -> None:
        raise NotImplementedError

    def _held(self) -> int:
        raise NotImplementedError

    def open(self, number: int) -> Iterator[Any]:
        """A branch that is read a second time starts a new pass for all of them."""
        if number in self._started:
            if self._source is not None and len(self._finished) < self.num_instances:
                warnings.warn("Some child DataPipes are not exhausted, and all of them start again", stacklevel=3)
            self._pass += 1
            self.reset()
        self._started.add(number)
        return self._items(number, self._pass)

    def _items(self, number: int, this_pass: int) -> Iterator[Any]:
        while True:
            if self._pass != this_pass:
                raise invalidated(self)
            if self._waiting[number]:
                yield self._waiting[number].popleft()
                continue
            if self._source is None:
                self._source = iter(self.main_datapipe)
            try:
                item = next(self._source)
            except StopIteration:
                self._finished.add(number)
                return
            self._deal(item)
            ready = [self._waiting[number].popleft()] if self._waiting[number] else []
            if 0 <= self.buffer_size < self._held():
                raise BufferError(f"buffer overflow: other branches lag by over buffer_size={self.buffer_size} items")
            yield from ready


class _ForkerIterDataPipe(_Splitter):
    def __init__(self, datapipe: Any, num_instances: int, buffer_size: int, copy: str | None) -> None:
        if copy not in (None, "shallow", "deep"):
            raise ValueError(f"Unknown copy method {copy!r}: choose None, 'shallow' or 'deep'")
        super().__init__(datapipe, num_instances, buffer_size)
        self.copy = copy

    def _deal(self, item: Any) -> None:
        for waiting in self._waiting:
            waiting.append(
                item if self.copy is None else (copying.deepcopy if self.copy == "deep" else copying.copy)(item)
            )

    def _held(self) -> int:
        return max(map(len, self._waiting))


class _DemultiplexerIterDataPipe(_Splitter):
    def __init__(
        self, datapipe: Any, num_instances: int, classifier_fn: Any, drop_none: bool, buffer_size: int
    ) -> None:
        super().__init__(datapipe, num_instances, buffer_size)
        self.classifier_fn, self.drop_none = classifier_fn, drop_none

    def _deal(self, item: Any) -> None:
        number = self.classifier_fn(item)
        if number is None and self.drop_none:
            StreamWrapper.close_streams(item)
        elif number is None or not 0 <= number < self.num_instances:
            raise ValueError(f"classifier_fn must give a branch from 0 to {self.num_instances - 1}, not {number}")
        else:
            self._waiting[number].append(item)

    def _held(self) -> int:
        return sum(map(len, self._waiting))


class _ChildDataPipe(IterDataPipe[Any], guard=False):
    """One branch. Its splitter knows which iterators are still valid."""

    def __init__(self, main_datapipe: _Splitter, instance_id: int) -> None:
        self.main_datapipe, self.instance_id = main_datapipe, instance_id

    def __iter__(self) -> Iterator[Any]:
        return self.main_datapipe.open(self.instance_id)

    def __len__(self) -> int:
        is_fork = isinstance(self.main_datapipe, _ForkerIterDataPipe)
        return length_of(self, self.main_datapipe.main_datapipe if is_fork else None)


@functional_datapipe("fork")
class ForkerIterDataPipe(IterDataPipe[Any]):
    """A list of pipes that each give every item. One may be `buffer_size` items ahead of another, or any if -1."""

    def __new__(cls, datapipe: Any, num_instances: int, buffer_size: int = 1000, copy: str | None = None) -> Any:
        splitter = _ForkerIterDataPipe(datapipe, num_instances, buffer_size, copy)
        return datapipe if num_instances == 1 else splitter.branches()


@functional_datapipe("demux")
class DemultiplexerIterDataPipe(IterDataPipe[Any]):
    """A list of pipes, between which `classifier_fn` divides the items by number."""

    def __new__(
        cls,
        datapipe: Any,
        num_instances: int,
        classifier_fn: Callable[[Any], int | None],
        drop_none: bool = False,
        buffer_size: int = 1000,
    ) -> Any:
        return _DemultiplexerIterDataPipe(datapipe, num_instances, classifier_fn, drop_none, buffer_size).branches()
