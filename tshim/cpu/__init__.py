"""The CPU, with the functions that code written for any device calls on `cuda`."""

from typing import Any

import jax

from tshim.cpu import amp

__all__ = ["amp", "current_device", "device_count", "is_available", "synchronize"]


def is_available() -> bool:
    """There is always a CPU."""
    return True


def device_count() -> int:
    """All the cores count as one device."""
    return 1


def current_device() -> str:
    """The name of that device."""
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Wait for the kernels that XLA is running on its own threads."""
    jax.block_until_ready(jax.live_arrays("cpu"))
