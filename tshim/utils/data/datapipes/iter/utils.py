"""The usual start of a chain."""

from collections.abc import Iterable, Iterator
from typing import Any

from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.datapipes.utils.common import copied


class IterableWrapperIterDataPipe(IterDataPipe[Any]):
    """Any iterable as a pipe. With `deepcopy`, each pass reads a copy, so later steps may change items in place."""

    def __init__(self, iterable: Iterable[Any], deepcopy: bool = True) -> None:
        self.iterable: Any = iterable
        self.deepcopy = deepcopy

    def __iter__(self) -> Iterator[Any]:
        yield from copied(self.iterable) if self.deepcopy else self.iterable

    def __len__(self) -> int:
        return len(self.iterable)
