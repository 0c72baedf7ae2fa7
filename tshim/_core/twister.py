"""MT19937, seeded and serialised as PyTorch's CPU generator is."""

import contextlib
import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tshim._core import writing

_WORDS = 624
# Below this many words, the fixed cost of NumPy's bulk call outweighs a second pass over them.
_FEW = 2048
# Seed, words left, seeded, next word, the words, the cached float64 normal and its flag, the cached float32 one.
STATE = struct.Struct(f"<QiiQ{_WORDS}Q8xd8xi4xf?3x")


class Twister:
    def __init__(self, seed: int) -> None:
        self._bits = np.random.MT19937(0)
        self._bulk = np.random.RandomState(self._bits)
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self.seed = seed
        self._bulk.seed(seed & 0xFFFFFFFF)
        # Box-Muller makes normals in pairs, and the second waits here for the next draw.
        self.spare_normal: float | None = None
        self.spare_float_normal: float | None = None

    def words(self, count: int) -> NDArray[np.uint32]:
        """The next `count` 32-bit words."""
        with writing.lock:
            if count < _FEW:
                return self._bits.random_raw(count).astype(np.uint32)
            return self._bulk.randint(0, 1 << 32, count, np.uint32)

    def wide_words(self, count: int) -> NDArray[np.uint64]:
        """The next `count` 64-bit words. Each is two 32-bit ones, the first of them high."""
        with writing.lock:
            return self._bulk.randint(0, 1 << 64, count, np.uint64)

    @contextlib.contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """The words that the block reads will come again. Hold `writing.lock` until those that are used are drawn."""
        before = self._bits.state
        try:
            yield
        finally:
            self._bits.state = before

    def to_bytes(self) -> bytes:
        inner = self._bits.state["state"]
        position, spare, spare_float = int(inner["pos"]), self.spare_normal, self.spare_float_normal
        fresh = position == _WORDS and inner["key"][0] == self.seed & 0xFFFFFFFF
        header = self.seed, _WORDS + 1 - position, 1, 0 if fresh else position
        cached = spare or 0.0, spare is not None, spare_float or 0.0, spare_float is not None
        return STATE.pack(*header, *inner["key"].tolist(), *cached)

    def load(self, saved: bytes) -> None:
        if len(saved) != STATE.size:
            raise RuntimeError(f"an RNG state has {STATE.size} bytes, and this one has {len(saved)}")
        seed, left, seeded, position, *words, spare, has_spare, spare_float, has_spare_float = STATE.unpack(saved)
        if not (seeded and 0 < left <= _WORDS and position <= _WORDS):
            raise RuntimeError("Invalid mt19937 state")
        key = np.array(words, np.uint64).astype(np.uint32)
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": _WORDS + 1 - left}}
        self.seed = seed
        self.spare_normal = spare if has_spare else None
        self.spare_float_normal = spare_float if has_spare_float else None
