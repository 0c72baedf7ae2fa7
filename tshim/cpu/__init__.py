"""The CPU, with the functions that code written for any device calls on `cuda`."""

from typing import Any

import jax

from tshim import _devices
from tshim._devices import StreamContext
from tshim.cpu import amp

__all__ = ["amp", "current_device", "device_count", "is_available", "synchronize"]
__all__ += ["Event", "Stream", "StreamContext", "current_stream", "is_initialized", "set_device", "stream"]


class Event(_devices.Event):
    """A point in the CPU's work."""

    _kind = "cpu"


class Stream(_devices.Stream):
    """The CPU's one queue of work."""

    _kind, _event = "cpu", Event

    def __init__(self, priority: int = -1) -> None:
        super().__init__(None, priority)


def current_stream(device: Any = None) -> Stream:
    """The CPU's queue."""
    return Stream()


def stream(stream: Stream | None) -> StreamContext:
    """A context in which work goes to `stream`."""
    return StreamContext(stream)


def set_device(device: Any) -> None:
    """There is only one to choose."""


def is_available() -> bool:
    """There is always a CPU."""
    return True


is_initialized = is_available


def device_count() -> int:
    """All the cores count as one device."""
    return 1


def current_device() -> str:
    """The name of that device."""
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Wait for the kernels that XLA is running on its own threads."""
    jax.block_until_ready(jax.live_arrays("cpu"))
