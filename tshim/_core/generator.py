"""Random generators, and the default one of each device."""

from __future__ import annotations

import operator
import secrets
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU, resolve
from tshim._core.device import device as Device
from tshim._core.naming import TorchNamed
from tshim._core.philox import Philox
from tshim._core.stack import interpreted
from tshim._core.state import forbid_skipping, forbid_tracing, state
from tshim._core.tensor import Tensor, from_host
from tshim._core.twister import Twister

_DEFAULT_SEED = 67280421310721


def check_may_draw() -> None:
    if any(level.randomness == "error" for level in state.levels):
        raise RuntimeError("vmap: called random operation while in randomness error mode. Pass `randomness`.")


def _unsigned(value: int, method: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise RuntimeError(f"{method} expected a long, but got {type(value).__name__}")
    if not -(2**63) <= operator.index(value) < 2**64:
        raise ValueError(f"Overflow when unpacking long: {method} got {value}, which does not fit in 64 bits")
    return operator.index(value) % 2**64


class Generator(metaclass=TorchNamed):
    """A random stream: PyTorch's own on the CPU and on a GPU. On a TPU it supplies `jax.random` keys."""

    def __init__(self, device: str | Device = CPU) -> None:
        self.device = resolve(device)
        self._engine: Philox | Twister = (Philox if self.device.policy.stream == "philox" else Twister)(_DEFAULT_SEED)

    @interpreted("seed")
    def manual_seed(self, seed: int) -> Generator:
        forbid_tracing("it seeds a random generator")
        self._engine.restart(_unsigned(seed, "manual_seed"))
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(64)).initial_seed()

    def initial_seed(self) -> int:
        forbid_skipping("it reads the seed of a random generator")
        return self._engine.seed

    def get_state(self) -> Tensor:
        forbid_tracing("it reads the state of a random generator")
        return from_host(np.frombuffer(self._engine.to_bytes(), np.uint8).copy())

    @interpreted("seed")
    def set_state(self, new_state: Tensor) -> Generator:
        forbid_tracing("it sets the state of a random generator")
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8 or new_state.device is not CPU:
            raise TypeError("RNG state must be a torch.ByteTensor")
        self._engine.load(new_state._host().tobytes())
        return self

    def clone_state(self) -> Generator:
        return Generator(self.device).set_state(self.get_state())

    def get_offset(self) -> int:
        """How many words each of a GPU's threads has used since the generator was seeded."""
        if not isinstance(self._engine, Philox):
            raise RuntimeError("this Generator does not use offset: save it with get_state()")
        forbid_tracing("it reads the state of a random generator")
        return self._engine.offset

    @interpreted("seed")
    def set_offset(self, offset: int) -> Generator:
        if not isinstance(self._engine, Philox):
            raise RuntimeError("this Generator does not use offset: restore it with set_state()")
        forbid_tracing("it sets the state of a random generator")
        self._engine.move_to(_unsigned(offset, "set_offset"))
        return self

    def graphsafe_get_state(self) -> Generator:
        """A generator that shares this one's state, so that a draw from either moves both."""
        if not isinstance(self._engine, Philox):
            raise NotImplementedError("graphsafe_get_state is not supported in this Generator: use get_state()")
        return Generator(self.device).graphsafe_set_state(self)

    @interpreted("seed")
    def graphsafe_set_state(self, state: Generator) -> Generator:
        """Share the state of another GPU generator from now on."""
        if not isinstance(state, Generator):
            raise TypeError(f"expected a Generator, but got {type(state).__name__}")
        if not isinstance(self._engine, Philox):
            raise NotImplementedError("graphsafe_set_state is not supported in this Generator: use set_state()")
        if not isinstance(state._engine, Philox):
            raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{state.device.type}'")
        forbid_tracing("it sets the state of a random generator")
        self._engine = state._engine
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        offset = self._engine.offset if isinstance(self._engine, Philox) else None
        return Generator, (self.device,), (self.initial_seed(), offset, self.get_state())

    def __setstate__(self, saved: tuple[int, int | None, Tensor]) -> None:
        """PyTorch's form: the seed, the offset, and the state, which holds both again."""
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
        found._engine.restart(_accelerator_seed)
    return found


def seed_accelerators(seed: int) -> None:
    """Seed the default generator of every accelerator, without looking for devices that are not in use yet."""
    global _accelerator_seed
    forbid_tracing("it seeds a random generator")
    _accelerator_seed = seed % 2**64
    for device, generator in _DEFAULTS.items():
        if device is not CPU:
            generator.manual_seed(seed)
