"""The figures of XLA's GPU allocator. With no GPU they are empty or zero."""

from collections import OrderedDict
from typing import Any

from tshim import _devices
from tshim._core.device import available

__all__ = [
    "empty_cache",
    "ipc_collect",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
]


def memory_stats(device: Any = None) -> OrderedDict[str, int]:
    """The figures that XLA keeps, under PyTorch's keys."""
    return _devices.memory_stats(_devices.locate("cuda", device)) if available("cuda") else OrderedDict()


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    """`memory_stats` as lines of text."""
    return "\n".join(f"{key:<30}{value:>20,}" for key, value in memory_stats(device).items())


def memory_allocated(device: Any = None) -> int:
    """The bytes that arrays occupy."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: Any = None) -> int:
    """The most bytes that arrays have occupied."""
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: Any = None) -> int:
    """The size of XLA's pool."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: Any = None) -> int:
    """The largest size that XLA's pool has had."""
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device: Any = None) -> None:
    """Start the peak anew. Below XLA's own peak it is then only sampled, whenever a figure is read."""
    _devices.reset_peak(_devices.locate("cuda", device))


reset_max_memory_allocated = reset_peak_memory_stats


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The free and the total bytes of the memory that XLA may use."""
    return _devices.free_and_total(_devices.locate("cuda", device))


def empty_cache() -> None:
    """Does nothing: XLA keeps its pool of memory for as long as the process lives."""


def ipc_collect() -> None:
    """Does nothing: no GPU memory is shared between processes."""
