"""Pinning the tensors of a batch."""

import copy
import queue
import threading
from collections.abc import Mapping, MutableMapping
from typing import Any

from tshim._compat.exception_wrapper import ExceptionWrapper
from tshim.utils.data._utils import MP_STATUS_CHECK_INTERVAL


def pin_memory(data: Any, device: Any = None) -> Any:
    """`data` with `pin_memory()` called on all that has such a method, through mappings, lists and tuples."""
    if hasattr(data, "pin_memory"):
        return data.pin_memory()
    if isinstance(data, Mapping):
        pinned = {key: pin_memory(value) for key, value in data.items()}
        if not isinstance(data, MutableMapping):
            return pinned
        result = copy.copy(data)
        result.update(pinned)
        return result
    if hasattr(data, "_fields") and isinstance(data, tuple):
        return type(data)(*map(pin_memory, data))
    return type(data)(map(pin_memory, data)) if type(data) in (list, tuple) else data


def _pin_memory_loop(
    in_queue: "queue.Queue[tuple[Any, Any]]",
    out_queue: "queue.Queue[tuple[Any, Any]]",
    device_id: int,
    done_event: threading.Event,
    device: Any = None,
) -> None:
    """A thread for the loaders of other libraries: it pins numbered batches until `done_event` is set."""
    while not done_event.is_set():
        try:
            number, batch = in_queue.get(timeout=MP_STATUS_CHECK_INTERVAL)
        except queue.Empty:
            continue
        try:
            batch = pin_memory(batch)
        except Exception:
            batch = ExceptionWrapper(where=f"in pin memory thread for device {device_id}")
        out_queue.put((number, batch))
