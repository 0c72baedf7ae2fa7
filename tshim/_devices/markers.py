"""Knowing how far a device has got.

An accelerator runs its programs in order, so all of them are done once a tiny one that was launched after them is.
"""

import atexit
import functools
import queue
import threading
import time
from concurrent.futures import Future
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core import faults
from tshim._core.counts import counts
from tshim._core.device import CPU, device, to_jax
from tshim._core.state import forbid_skipping, state
from tshim._execute.executables import Executable
from tshim._execute.queue import cut_all


@functools.cache
def _program(place: device) -> Executable:
    return Executable("marker", lambda: jnp.zeros((), jnp.int32), place, largest=1)


def _finish_cpu() -> None:
    """The CPU runs programs side by side, so each result is waited for."""
    cpu = to_jax(CPU)
    for array in jax.live_arrays("cpu"):
        try:
            if cpu in array.devices():
                array.block_until_ready()
        except RuntimeError:
            if not array.is_deleted():  # another thread may donate it at any moment
                raise


@functools.cache
def _stopwatch(place: device) -> queue.Queue[tuple[jax.Array, Future[float]]]:
    """The queue of a thread that notes when each of a device's markers is done."""
    markers: queue.Queue[tuple[jax.Array, Future[float]]] = queue.Queue()

    def watch() -> None:
        while True:
            result, moment = markers.get()
            try:
                result.block_until_ready()
                moment.set_result(time.perf_counter())
            except Exception as error:
                moment.set_exception(error)
            del result
            markers.task_done()

    threading.Thread(target=watch, name=f"tshim-events-{place}", daemon=True).start()
    atexit.register(markers.join)  # a thread that returns from XLA while Python shuts down aborts the process
    return markers


class Marker:
    """The point that a device's queue has reached now. On an accelerator, making one does not wait."""

    def __init__(self, place: device, timed: bool = False) -> None:
        self._result: Any = None
        # When the device got there, by `time.perf_counter`. It is set only if `timed`.
        self.moment: Future[float] = Future()
        cut_all("the device is synchronized, or an event recorded")
        if place is CPU:
            _finish_cpu()
            self.moment.set_result(time.perf_counter())
            return
        with jax.ensure_compile_time_eval():
            result = self._result = _program(place)(())
        if timed:
            _stopwatch(place).put((result, self.moment))

    def is_done(self) -> bool:
        return self._result is None or bool(self._result.is_ready())

    def wait(self) -> None:
        """Hold the host until the device gets there, and raise what its checks on values have found."""
        if self._result is not None:
            refuse_in_capture("waiting for the device")
            counts.waits += 1
            self._result.block_until_ready()
            faults.raise_pending()


def refuse_in_capture(what: str) -> None:
    if state.capturing:
        raise RuntimeError(f"operation not permitted when stream is capturing: {what}. Move that out of the graph.")


# By device: its last marker here, and how many programs had run with that one.
_latest: dict[device, tuple[Marker, int]] = {}


def synchronize(place: device) -> None:
    """Wait for all that the device has been given."""
    if place is not CPU:
        refuse_in_capture("waiting for the device")
    marker = Marker(place)
    _latest[place] = marker, counts.programs_run
    marker.wait()


def is_idle(place: device) -> bool:
    """Whether the device has done all that it was given. A new marker is not done at once, so polls share one."""
    forbid_skipping("it asks whether the device is idle")
    cut_all("the device is asked whether it is idle")
    if place not in _latest or _latest[place][1] != counts.programs_run:
        _latest[place] = Marker(place), counts.programs_run
    return _latest[place][0].is_done()
