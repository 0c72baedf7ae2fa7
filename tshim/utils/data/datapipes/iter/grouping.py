"""Gathering items into lists, and spreading lists out again."""

from collections.abc import Callable, Iterator
from typing import Any

from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import DataChunk, IterDataPipe
from tshim.utils.data.datapipes.utils.common import length_of
from tshim.utils.data.sampler import BatchSampler


@functional_datapipe("batch")
class BatcherIterDataPipe(IterDataPipe[Any]):
    """Lists of `batch_size` items."""

    def __init__(self, datapipe: Any, batch_size: int, drop_last: bool = False, wrapper_class: Any = DataChunk) -> None:
        if batch_size <= 0:
            raise AssertionError(f"batch_size must be positive, but it is {batch_size}")
        self.datapipe, self.wrapper_class = datapipe, wrapper_class
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[Any]:
        for batch in BatchSampler(self.datapipe, int(self.batch_size), bool(self.drop_last)):
            yield self.wrapper_class(batch)

    def __len__(self) -> int:
        whole, rest = divmod(length_of(self, self.datapipe), self.batch_size)
        return whole + bool(rest and not self.drop_last)


def _spread(item: Any, levels: int) -> Iterator[Any]:
    if levels == 0 or (levels < 0 and not isinstance(item, list)):
        yield item
    elif not isinstance(item, list):
        raise IndexError("unbatch_level is deeper than the lists in this pipe")
    else:
        for part in item:
            yield from _spread(part, levels - 1)


@functional_datapipe("unbatch")
class UnBatcherIterDataPipe(IterDataPipe[Any]):
    """The items inside `unbatch_level` levels of lists, or inside all of them if that is -1."""

    def __init__(self, datapipe: Any, unbatch_level: int = 1) -> None:
        self.datapipe, self.unbatch_level = datapipe, unbatch_level

    def __iter__(self) -> Iterator[Any]:
        for item in self.datapipe:
            if self.unbatch_level < -1:
                raise ValueError(f"unbatch_level must be -1 or more, but it is {self.unbatch_level}")
            yield from _spread(item, self.unbatch_level)


@functional_datapipe("groupby")
class GrouperIterDataPipe(IterDataPipe[Any]):
    """Lists of the items that have the same key.

    A group leaves when it has `group_size` items, when it is the largest in a full buffer, or at the end. One that
    is pushed out with fewer than `guaranteed_group_size` raises, or with `drop_remaining` is dropped.
    """

    def __init__(
        self,
        datapipe: Any,
        group_key_fn: Callable[[Any], Any],
        *,
        keep_key: bool = False,
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> None:
        if group_size is not None and buffer_size is not None and not 0 < group_size <= buffer_size:
            raise AssertionError(f"group_size must be from 1 to buffer_size, but it is {group_size}")
        if guaranteed_group_size is not None and not 0 < guaranteed_group_size <= (group_size or 0):
            raise AssertionError(f"guaranteed_group_size must be from 1 to group_size, not {guaranteed_group_size}")
        self.datapipe, self.group_key_fn, self.keep_key = datapipe, group_key_fn, keep_key
        self.max_buffer_size, self.group_size, self.drop_remaining = buffer_size, group_size, drop_remaining
        self.guaranteed_group_size = guaranteed_group_size or (None if buffer_size is None else group_size)

    def _groups(self) -> Iterator[tuple[Any, list[Any]]]:
        groups: dict[Any, list[Any]] = {}
        held = 0
        for item in self.datapipe:
            key = self.group_key_fn(item)
            groups.setdefault(key, []).append(item)
            held += 1
            if len(groups[key]) == self.group_size:
                held -= len(groups[key])
                yield key, groups.pop(key)
            if held == self.max_buffer_size:
                key = max(groups, key=lambda each: len(groups[each]))
                largest = groups.pop(key)
                held -= len(largest)
                if len(largest) >= (self.guaranteed_group_size or 0):
                    yield key, largest
                elif not self.drop_remaining:
                    raise RuntimeError(f"Failed to group items: the buffer is full, and its largest group is {largest}")
        yield from groups.items()

    def __iter__(self) -> Iterator[Any]:
        for key, group in self._groups():
            yield (key, DataChunk(group)) if self.keep_key else DataChunk(group)
