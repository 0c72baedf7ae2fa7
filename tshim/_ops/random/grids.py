"""How PyTorch's CUDA kernels share a tensor's elements among threads, which decides the Philox word of each.

A grid's `blocks` is how far the draw moves the generator. Its `draw` gives the flat values, as `sample` makes them
from each lane of the blocks. Every block is computed once.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import philox
from tshim._core.cards import card_of
from tshim._core.casting import cast
from tshim._core.device import device as Device
from tshim._core.sizes import is_symbolic, largest, less, smallest
from tshim._core.spec import Spec
from tshim._ops.helpers import Array
from tshim._ops.random.sources import Lane

Sample = Callable[[Lane], Array]

_GROUP = 256
# PyTorch fills a tensor in halves until its last element lies within this many bytes of the first.
_REACH = 2**31 - 2
# Jitted, so that a program with many draws traces and lowers the rounds once for each shape.
_block = jax.jit(philox.block)


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def threads_for(count: int, device: Device) -> int:
    """Whole groups of threads: one thread for each element, up to as many as the card holds at once."""
    card = card_of(device)
    return _GROUP * smallest(
        largest(ceil_div(count, _GROUP), 1), card.processors * (card.threads_per_processor // _GROUP)
    )


def blocks_at(key: Array, step: Array, thread: Array) -> Sequence[Array]:
    """The words of the block that each thread reads after `step` others."""
    return _block(key[0], key[1] + step.astype(np.uint64), thread.astype(np.uint64))


def advanced(key: Array, blocks: int) -> Array:
    """The key that comes so many blocks later."""
    return key + jnp.stack([jnp.asarray(each).astype(np.uint64) for each in (0, blocks)])


def _joined(lanes: Sequence[Array], axis: int, dtype: Any) -> Array:
    """The lanes' values stacked along `axis`, and flattened.

    The barriers keep XLA from fusing Philox into whatever reads the values, where each element would compute its
    block anew. Booleans cross the barrier as one byte for each block.
    """
    if len(lanes) > 1 and lanes[0].dtype == bool:
        bits = functools.reduce(jnp.bitwise_or, (lane.astype(np.uint8) << n for n, lane in enumerate(lanes)))
        bits = jnp.expand_dims(lax.optimization_barrier(bits), axis)
        shifts = lax.broadcasted_iota(np.uint8, (*bits.shape[:axis], len(lanes), *bits.shape[axis + 1 :]), axis)
        return cast(((bits >> shifts) & 1) != 0, dtype).ravel()
    return jnp.stack(lax.optimization_barrier([cast(lane, dtype) for lane in lanes]), axis).ravel()


def _one_by_one(words: Sequence[Array], lane: Array, lanes: int, wide: bool, sample: Sample, dtype: Any) -> Array:
    """For a symbolic size, where each element has computed its own block, and takes this lane of it."""
    values = [cast(sample(Lane(words, n, wide)), dtype) for n in range(lanes)]
    return lax.optimization_barrier(lax.select_n(lane.astype(np.int32), *values))


class Strided(NamedTuple):
    """The threads take one element each in turn, so the values of one block lie a whole grid apart."""

    size: int
    threads: int
    wide: bool = False

    @property
    def lanes(self) -> int:
        return 2 if self.wide else 4

    @property
    def blocks(self) -> int:
        return ceil_div(self.size, self.threads * self.lanes)

    def draw(self, key: Array, sample: Sample, dtype: Any) -> Array:
        if is_symbolic(self.size):
            turn, thread = jnp.divmod(lax.iota(np.uint32, self.size), jnp.asarray(self.threads).astype(np.uint32))
            words = blocks_at(key, turn // self.lanes, thread)
            return _one_by_one(words, turn % self.lanes, self.lanes, self.wide, sample, dtype)
        shape = self.blocks, min(self.threads, self.size)
        words = blocks_at(key, *(lax.broadcasted_iota(np.uint32, shape, axis) for axis in (0, 1)))
        used = min(self.lanes, max(ceil_div(self.size, self.threads), 1))
        return _joined([sample(Lane(words, n, self.wide)) for n in range(used)], 1, dtype)[: self.size]


class Vectors(NamedTuple):
    """The threads take `width` neighbours each in turn. Two use half of a block, and eight use two blocks."""

    size: int
    threads: int
    width: int

    def draw(self, key: Array, sample: Sample, dtype: Any) -> Array:
        lanes = min(self.width, 4)
        each, total = self.width // lanes, ceil_div(self.size, lanes)
        kind = np.uint32 if less(self.size, 2**32) else np.uint64
        block = lax.iota(kind, self.size) // lanes if is_symbolic(self.size) else lax.iota(kind, total)
        turn, thread = jnp.divmod(block // each, jnp.asarray(self.threads).astype(kind))
        words = blocks_at(key, turn * each + block % each, thread)
        if is_symbolic(self.size):
            return _one_by_one(words, lax.iota(kind, self.size) % lanes, lanes, False, sample, dtype)
        return _joined([sample(Lane(words, n, False)) for n in range(lanes)], 1, dtype)[: self.size]


class Halves(NamedTuple):
    """A tensor too large for one kernel. PyTorch skips the blocks of the `whole`, and draws each part by itself."""

    whole: Strided
    parts: tuple[Strided, ...]

    @property
    def blocks(self) -> int:
        return self.whole.blocks + sum(part.blocks for part in self.parts)

    def draw(self, key: Array, sample: Sample, dtype: Any) -> Array:
        values, start = [], self.whole.blocks
        for part in self.parts:
            values.append(part.draw(advanced(key, start), sample, dtype))
            start += part.blocks
        return jnp.concatenate(values)


def _halved(count: int, itemsize: int) -> list[int]:
    if not less(_REACH, (count - 1) * itemsize):
        return [count]
    return [*_halved(count // 2, itemsize), *_halved(count - count // 2, itemsize)]


def for_filling(spec: Spec, wide: bool) -> Strided | Halves:
    """The grid of `uniform_`, `normal_` and all the other draws that read no tensor. It follows memory order."""
    counts = spec.numel, *_halved(spec.numel, spec.dtype.itemsize)
    whole, *parts = (Strided(count, threads_for(count, spec.device), wide) for count in counts)
    return whole if len(parts) == 1 else Halves(whole, tuple(parts))
