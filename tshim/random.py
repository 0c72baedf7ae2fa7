"""Seeding, saving and restoring the default random generators."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from tshim._core.device import available, device, resolve
from tshim._core.generator import Generator, default_for, default_generator, seed_accelerators
from tshim._core.tensor import Tensor

__all__ = ["default_generator", "fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


def manual_seed(seed: Any) -> Generator:
    """Seed the random numbers of every device, and return the CPU's generator.

    Eagerly on the CPU, a seed gives the numbers that it gives in PyTorch. Python's `random` and NumPy have seeds of
    their own.

    Args:
        seed: An integer that fits in 64 bits.

    Example:
        >>> import tshim as torch
        >>> _ = torch.manual_seed(0)
        >>> first = torch.rand(3)
        >>> _ = torch.manual_seed(0)
        >>> torch.equal(first, torch.rand(3))
        True
    """
    default_generator.manual_seed(int(seed))
    seed_accelerators(default_generator.initial_seed())
    return default_generator


def seed() -> int:
    """Seed every device from the operating system's entropy, and return that seed."""
    return manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    """The number that the CPU's generator was last seeded with."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the CPU's generator, in bytes that PyTorch can load too."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the CPU's generator back to a state from `get_rng_state`."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[Any] | None = None,
    enabled: bool = True,
    _caller: str = "fork_rng",
    _devices_kw: str = "devices",
    device_type: str | None = None,
) -> Iterator[None]:
    """Undo the block's draws and seeding when it ends: on the CPU, and on `devices` (by default, all accelerators)."""
    if not enabled or device_type == "meta":
        yield
        return
    kind = device(device_type).type if device_type else "tpu" if available("tpu") else "cuda"
    chosen = range(len(available(kind))) if devices is None else devices
    places = [resolve(device(kind, each) if isinstance(each, int) else each) for each in chosen]
    saved = [(generator, generator.get_state()) for generator in (default_generator, *map(default_for, places))]
    try:
        yield
    finally:
        for generator, state in saved:
            generator.set_state(state)
