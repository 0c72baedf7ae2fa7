"""Changing the order of a stream."""

import random
from collections.abc import Iterator, Sized
from typing import Any, Self

from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.datapipes.utils.common import length_of
from tshim.utils.data.sampler import SequentialSampler, draw_seed


class SamplerIterDataPipe(IterDataPipe[Any]):
    """What a sampler of the class `sampler` gives for a pipe."""

    def __init__(
        self, datapipe: Any, sampler: Any = SequentialSampler, sampler_args: Any = None, sampler_kwargs: Any = None
    ) -> None:
        if not isinstance(datapipe, Sized):
            raise AssertionError("a Sampler needs a pipe that has `__len__`")
        self.datapipe, self.sampler_args, self.sampler_kwargs = datapipe, sampler_args or (), sampler_kwargs or {}
        self.sampler = sampler(*self.sampler_args, **{**self.sampler_kwargs, "data_source": datapipe})

    def __iter__(self) -> Iterator[Any]:
        return iter(self.sampler)

    def __len__(self) -> int:
        return length_of(self, self.sampler)


class Shuffling(IterDataPipe[Any]):
    """A seed serves one pass. Without one, the pass draws its own from the default generator."""

    datapipe: Any
    _enabled = True
    _seed: int | None = None

    def set_shuffle(self, shuffle: bool = True) -> Self:
        self._enabled = shuffle
        return self

    def set_seed(self, seed: int) -> Self:
        self._seed = seed
        return self

    def _stream_for_pass(self) -> random.Random:
        seed, self._seed = self._seed, None
        return random.Random(draw_seed(None) if seed is None else seed)

    def __len__(self) -> int:
        return length_of(self, self.datapipe)


@functional_datapipe("shuffle")
class ShufflerIterDataPipe(Shuffling):
    """Items picked at random from a buffer of the next `buffer_size`."""

    def __init__(self, datapipe: Any, *, buffer_size: int = 10000, unbatch_level: int = 0) -> None:
        if buffer_size <= 0:
            raise AssertionError(f"buffer_size must be positive, but it is {buffer_size}")
        self.datapipe = datapipe.unbatch(unbatch_level=unbatch_level) if unbatch_level else datapipe
        self.buffer_size = buffer_size

    def __iter__(self) -> Iterator[Any]:
        if not self._enabled:
            yield from self.datapipe
            return
        stream, waiting = self._stream_for_pass(), []
        for item in self.datapipe:
            waiting.append(item)
            if len(waiting) > self.buffer_size:
                place = stream.randrange(self.buffer_size)
                waiting[place], waiting[-1] = waiting[-1], waiting[place]
                yield waiting.pop()
        for left in range(len(waiting), 0, -1):
            yield waiting.pop(stream.randrange(left))
