"""The random generator: MT19937, seeded and serialised as PyTorch's CPU generator is."""

from __future__ import annotations

import contextlib
import operator
import secrets
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU, resolve
from tshim._core.device import device as Device
from tshim._core.naming import TorchNamed
from tshim._core.state import TRACES, forbid_tracing, state
from tshim._core.tensor import Tensor, from_host

_DEFAULT_SEED = 67280421310721
_WORDS = 624
# Below this many words, the fixed cost of NumPy's bulk call outweighs a second pass over them.
_FEW = 2048
# Seed, words left, seeded, next word, the words, the cached float64 normal and its flag, the cached float32 one.
_STATE = struct.Struct(f"<QiiQ{_WORDS}Q8xd8xi4xf?3x")


def _check_allowed() -> None:
    if TRACES and any(level.randomness == "error" for level in state.levels):
        raise RuntimeError("vmap: called random operation while in randomness error mode. Pass `randomness`.")


class Generator(metaclass=TorchNamed):
    """A stream of random words. On CPU, eager draws equal PyTorch's; elsewhere it supplies `jax.random` keys."""

    def __init__(self, device: str | Device = CPU) -> None:
        self.device = resolve(device)
        self._bits = np.random.MT19937(0)
        self._bulk = np.random.RandomState(self._bits)
        self._restart(_DEFAULT_SEED)

    def _restart(self, seed: int) -> None:
        self._seed = seed
        self._bulk.seed(seed & 0xFFFFFFFF)
        # Box-Muller makes normals in pairs, and the second waits here for the next draw.
        self.spare_normal: float | None = None
        self.spare_float_normal: float | None = None

    def _set_words(self, words: Any, position: int) -> None:
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": words, "pos": position}}

    def words(self, count: int) -> np.ndarray[Any, np.dtype[np.uint32]]:
        """The next `count` 32-bit words."""
        _check_allowed()
        if count < _FEW:
            return self._bits.random_raw(count).astype(np.uint32)
        return self._bulk.randint(0, 1 << 32, count, np.uint32)

    def wide_words(self, count: int) -> np.ndarray[Any, np.dtype[np.uint64]]:
        """The next `count` 64-bit words. Each is two 32-bit ones, the first of them high."""
        _check_allowed()
        return self._bulk.randint(0, 1 << 64, count, np.uint64)

    @contextlib.contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """The words that the block reads will come again."""
        before = self._bits.state
        try:
            yield
        finally:
            self._bits.state = before

    def manual_seed(self, seed: int) -> Generator:
        forbid_tracing("it seeds a random generator")
        if isinstance(seed, bool) or not hasattr(seed, "__index__"):
            raise RuntimeError(f"manual_seed expected a long, but got {type(seed).__name__}")
        if not -(2**63) <= operator.index(seed) < 2**64:
            raise ValueError(f"Overflow when unpacking long: the seed {seed} does not fit in 64 bits")
        self._restart(operator.index(seed) % 2**64)
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(64))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        forbid_tracing("it reads the state of a random generator")
        inner = self._bits.state["state"]
        position, spare, spare_float = int(inner["pos"]), self.spare_normal, self.spare_float_normal
        fresh = position == _WORDS and inner["key"][0] == self._seed & 0xFFFFFFFF
        header = self._seed, _WORDS + 1 - position, 1, 0 if fresh else position
        cached = spare or 0.0, spare is not None, spare_float or 0.0, spare_float is not None
        return from_host(np.frombuffer(_STATE.pack(*header, *inner["key"].tolist(), *cached), np.uint8).copy())

    def set_state(self, new_state: Tensor) -> Generator:
        forbid_tracing("it sets the state of a random generator")
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8 or new_state.device is not CPU:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if new_state.numel() != _STATE.size:
            raise RuntimeError(f"an RNG state has {_STATE.size} bytes, and this one has {new_state.numel()}")
        seed, left, seeded, position, *words, spare, has_spare, spare_float, has_spare_float = _STATE.unpack(
            new_state._host().tobytes()
        )
        if not (seeded and 0 < left <= _WORDS and position <= _WORDS):
            raise RuntimeError("Invalid mt19937 state")
        self._set_words(np.array(words, np.uint64).astype(np.uint32), _WORDS + 1 - left)
        self._seed = seed
        self.spare_normal = spare if has_spare else None
        self.spare_float_normal = spare_float if has_spare_float else None
        return self

    def clone_state(self) -> Generator:
        return Generator(self.device).set_state(self.get_state())

    def get_offset(self) -> int:
        raise RuntimeError("this Generator does not use offset: save it with get_state()")

    def set_offset(self, offset: int) -> Generator:
        raise RuntimeError("this Generator does not use offset: restore it with set_state()")

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), (self._seed, None, self.get_state())

    def __setstate__(self, saved: tuple[int, None, Tensor]) -> None:
        """PyTorch's form: the seed, an offset, and the state, which holds the seed too."""
        self.set_state(saved[2])


default_generator = Generator()
# Each accelerator has a stream of its own, so that drawing there leaves the CPU's batches and weights as they were.
_DEFAULTS = {CPU: default_generator}
_accelerator_seed = _DEFAULT_SEED


def default_for(device: Device) -> Generator:
    """The generator that a resolved device draws from when it is given none."""
    found = _DEFAULTS.get(device)
    if found is None:
        found = _DEFAULTS[device] = Generator(device)
        found._restart(_accelerator_seed)
    return found


def seed_accelerators(seed: int) -> None:
    """Seed the default generator of every accelerator, without looking for devices that are not in use yet."""
    global _accelerator_seed
    forbid_tracing("it seeds a random generator")
    _accelerator_seed = seed % 2**64
    for device, generator in _DEFAULTS.items():
        if device is not CPU:
            generator.manual_seed(seed)
