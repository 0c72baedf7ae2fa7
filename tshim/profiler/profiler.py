"""The schedule of a profile, and what is done with each recording."""

import enum
import json
import os
import socket
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self

from tshim._core.device import available
from tshim.autograd import profiler as recordings
from tshim.autograd.profiler_util import EventList, ProfilerActivity, kineto_available  # noqa: F401

ProfilerAction = enum.Enum("ProfilerAction", "NONE WARMUP RECORD RECORD_AND_SAVE", start=0)
_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def supported_activities() -> set[ProfilerActivity]:
    """The CPU, and CUDA if there is a GPU."""
    return {ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if available("cuda") else [])}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, go through wait, warm-up and active steps, `repeat` times or for ever if that is 0."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise AssertionError("Invalid profiler schedule arguments: active must be positive, and the rest not negative")
    cycle = [ProfilerAction.NONE] * wait + [ProfilerAction.WARMUP] * warmup
    cycle += [ProfilerAction.RECORD] * (active - 1) + [ProfilerAction.RECORD_AND_SAVE]

    def action(step: int) -> ProfilerAction:
        done, position = divmod(step - skip_first + (wait if skip_first_wait else 0), len(cycle))
        return ProfilerAction.NONE if step < skip_first or 0 < repeat <= done else cycle[position]

    return action


def _default_schedule_fn(step: int) -> ProfilerAction:
    return ProfilerAction.RECORD


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[["profile"], None]:
    """An `on_trace_ready` that writes each trace into a folder."""

    def handle(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        finished.export_chrome_trace(os.path.join(dir_name, name))

    return handle


class profile:
    """Records a block, or the steps that `schedule` picks. JAX traces all its devices, whatever `activities` says."""

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
    ) -> None:
        self.activities = set(activities or supported_activities())
        if activities and self.activities - {ProfilerActivity.CPU} and available("cuda"):
            warnings.warn(
                "tshim's profiler has no device times in its table and events: each time there includes the wait for "
                "the device. The device's own times are in the exported trace.",
                stacklevel=2,
            )
        self.schedule, self.record_steps = schedule or _default_schedule_fn, schedule is not None
        self.on_trace_ready, self.acc_events, self.step_num = on_trace_ready, acc_events, 0
        self.current_action = self.schedule(0)
        self.profiler: recordings.profile | None = None
        self._options: dict[str, Any] = {
            "record_shapes": record_shapes,
            "profile_memory": profile_memory,
            "with_stack": with_stack,
        }
        self._options |= {"with_flops": with_flops, "with_modules": with_modules}
        self._options |= {"experimental_config": experimental_config}
        self._metadata: dict[str, Any] = {}
        self._running = False
        self._step_range: recordings.record_function | None = None

    def start(self) -> None:
        """Begin the current step."""
        if self.current_action not in _RECORDING:
            return
        if not self._running:
            earlier = self.profiler.function_events if self.profiler and self.acc_events else []
            self.profiler = recordings.profile(**self._options)
            self.profiler.function_events.extend(earlier)
            self.profiler.metadata = self._metadata
            self.profiler.__enter__()
            self._running = True
        if self.record_steps:
            self._step_range = recordings.record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def stop(self) -> None:
        """End the recording, if one is running, and hand it to `on_trace_ready`."""
        self._end_step()
        if self._running:
            self._running = False
            self._recording().__exit__()
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def step(self) -> None:
        """End one step of the loop, and begin the next."""
        self._end_step()
        self.step_num += 1
        ended, self.current_action = self.current_action, self.schedule(self.step_num)
        if ended is ProfilerAction.RECORD_AND_SAVE or self.current_action not in _RECORDING:
            self.stop()
        self.start()

    def _end_step(self) -> None:
        if self._step_range is not None:
            self._step_range.__exit__()
            self._step_range = None

    def _recording(self) -> recordings.profile:
        if self.profiler is None:
            raise AssertionError("the profiler has recorded nothing yet")
        return self.profiler

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> EventList:
        """Each call of the last recording."""
        return self._recording().function_events

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """The totals by name."""
        return self._recording().key_averages(group_by_input_shape, group_by_stack_n)

    def export_chrome_trace(self, path: str) -> None:
        """Write the last recording as JSON that Perfetto and Chrome open."""
        self._recording().export_chrome_trace(path)

    def add_metadata(self, key: str, value: str) -> None:
        """Put a string in the exported traces."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Put the value of some JSON text in the exported traces."""
        self._metadata[key] = json.loads(value)
