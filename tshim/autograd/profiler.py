"""Timing operators and named ranges, while `jax.profiler` records the trace of what XLA does."""

import contextlib
import glob
import gzip
import json
import os
import tempfile
import threading
import time
import warnings
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Self

import jax

from tshim._compat.placeholders import refuse
from tshim._core.contexts import ContextDecorator
from tshim._core.device import CPU, META
from tshim._core.stack import Call, Interpreter, Rest, unwatched
from tshim._core.state import state
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor
from tshim._execute import queue
from tshim.autograd.profiler_util import EventList, FunctionEvent, Interval


class _Thread(threading.local):
    def __init__(self) -> None:
        self.open: list[FunctionEvent] = []


_thread = _Thread()


def _recording() -> "profile | None":
    return vars(state).get("profile")


@contextlib.contextmanager
def _span(name: str, operands: Iterable[Any] = ()) -> Iterator[FunctionEvent]:
    parent, recording = _thread.open[-1] if _thread.open else None, _recording()
    event = FunctionEvent(name, is_top_level=parent is None)
    if recording is not None:
        recording.function_events.append(event)
        with unwatched():
            shown = operands if recording.record_shapes else ()
            event.input_shapes = [list(each.shape) if isinstance(each, Tensor) else [] for each in shown]
        if parent is not None:
            event.cpu_parent = parent
            parent.cpu_children.append(event)
    _thread.open.append(event)
    start = time.perf_counter() * 1e6
    try:
        with jax.profiler.TraceAnnotation(name):
            yield event
    finally:
        event.time_range = Interval(start, time.perf_counter() * 1e6)
        event.cpu_time_total = event.time_range.elapsed_us()
        event.self_cpu_time_total += event.cpu_time_total
        _thread.open = [other for other in _thread.open if other is not event]
        if parent is not None:
            parent.self_cpu_time_total -= event.cpu_time_total


def _finished(result: Any) -> Any:
    """XLA runs on its own threads, so work that is not waited for would be charged to a later event."""
    queue.cut("the profiler times a call")
    for each in result if isinstance(result, (tuple, list)) else [result]:
        if isinstance(each, Tensor):
            each._storage.buffer.wait()
    return result


class _Profiling(Interpreter["profile | None"]):
    """Makes an event of each public call, custom Function and node of a backward pass."""

    rank, stages, setting = 2, ("function", "custom_function", "backward", "accumulate"), "profile"

    def interpret(self, call: Call, rest: Rest) -> Any:
        if state.trace is not None:
            return rest(call)
        match call.stage, call.args:
            case "backward" | "accumulate", (node, grads, *_):
                with _span(f"autograd::engine::evaluate_function: {node.name()}"), _span(node.name(), grads):
                    return _finished(rest(call))
            case "custom_function", (cls, *operands):
                with _span(cls.__name__, operands):
                    return rest(call)
        name = getattr(getattr(call.target, "overloads", None), "name", call.target.__name__)
        if name in ("backward", "grad"):  # its nodes are the events
            return rest(call)
        with self.hidden():
            with unwatched():
                product = _product(name, call.args)
            with (
                _span(f"aten::{name}", call.args),
                _span(f"aten::{product}", call.args) if product else contextlib.nullcontext(),
            ):
                return _finished(rest(call))


class _Allocation:
    """Charges its bytes to the open events when it is made, and takes them off those that are open when it goes."""

    def __init__(self, recording: "profile", storage: Storage) -> None:
        self.recording, self.size = weakref.ref(recording), storage.nbytes
        self.field = "cpu_memory_usage" if storage.spec.device is CPU else "device_memory_usage"
        self._charge(self.size)

    def __del__(self) -> None:
        self._charge(-self.size)

    def _charge(self, size: int) -> None:
        recording = self.recording()
        if recording is None or recording._allocations is None:
            return
        events = _thread.open or [FunctionEvent("[memory]")]
        if not _thread.open:
            recording.function_events.extend(events)
        for event in events:
            vars(event)[self.field] += size
        vars(events[-1])[f"self_{self.field}"] += size


class _Allocating(Interpreter["profile | None"]):
    """Follows the storages that are made under `profile_memory`."""

    rank, stages, setting = 11, ("new_storage", "snapshot"), "memory_profile"

    def interpret(self, call: Call, rest: Rest) -> Any:
        recording, (subject,) = vars(state)["memory_profile"], call.args
        allocations = recording._allocations
        if call.stage == "snapshot":  # a tensor that is saved for backward keeps its memory, and takes no more
            with self.hidden():
                kept = rest(call)
            if subject._storage in allocations:
                allocations[kept._storage] = allocations[subject._storage]
            return kept
        if state.trace is None and subject.spec.device is not META and subject.nbytes:
            allocations[subject] = _Allocation(recording, subject)
        return rest(call)


_PROFILING, _ALLOCATING = _Profiling(), _Allocating()


def _product(name: str, args: Any) -> str | None:
    """The operator that PyTorch's profiles show inside a call of `matmul` or `linear`."""
    ranks = [each.ndim for each in args if isinstance(each, Tensor)]
    if name not in ("matmul", "linear") or len(ranks) < 2:
        return None
    if len(ranks) == 3:
        return "addmm"
    return "bmm" if ranks[1] > 2 else "mm" if ranks[1] == 2 else "dot" if ranks[0] == 1 else "mv"


class record_function(ContextDecorator):
    """A named range around a block or a function. It also appears in traces that `jax.profiler` takes by itself."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> Self:
        self._range = _span(self.name) if state.trace is None else jax.named_scope(self.name)
        self._range.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._range.__exit__(None, None, None)


def _range_if_profiling(name: str) -> contextlib.AbstractContextManager[Any]:
    """For the ranges that tshim opens by itself, such as an optimizer's step."""
    return record_function(name) if _recording() and state.trace is None else contextlib.nullcontext()


class profile:
    """Records this thread's operators and ranges, and XLA's trace on all devices, for as long as it is entered."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
        experimental_config: Any = None,
    ) -> None:
        asked = {"with_flops": with_flops, "with_modules": with_modules, "experimental_config": experimental_config}
        if absent := [name for name, on in asked.items() if on]:
            warnings.warn(f"tshim's profiler does not implement {', '.join(absent)}", stacklevel=2)
        self.enabled, self.record_shapes, self.with_stack = enabled, record_shapes, with_stack
        self.profile_memory, self.function_events = profile_memory, EventList()
        self.function_events.shows_memory = profile_memory
        self._allocations: weakref.WeakKeyDictionary[Storage, _Allocation] | None = None
        self.metadata: dict[str, Any] = {}
        self._trace: bytes | None = None

    def __enter__(self) -> Self | None:
        if not self.enabled:
            return None
        queue.cut("a profile starts")
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = int(self.with_stack)
        self._folder = tempfile.TemporaryDirectory(prefix="tshim-profile-")
        jax.profiler.start_trace(self._folder.name, profiler_options=options)
        _PROFILING.set(self)
        if self.profile_memory:
            self._allocations = weakref.WeakKeyDictionary()
            _ALLOCATING.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.enabled:
            return
        _PROFILING.set(None)
        _ALLOCATING.set(None)
        self._allocations = None
        with self._folder as folder:
            jax.profiler.stop_trace()
            for path in glob.glob(os.path.join(folder, "**", "*.trace.json.gz"), recursive=True):
                with gzip.open(path) as file:
                    self._trace = file.read()

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """The totals by name."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEvent:
        """The total of all events."""
        return self.function_events.total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        """Every event, as `EventList.table` shows it."""
        return self.function_events.table(*args, **kwargs)

    @property
    def self_cpu_time_total(self) -> float:
        return self.function_events.self_cpu_time_total

    def export_chrome_trace(self, path: str) -> None:
        """Write the trace as JSON that Perfetto and Chrome open, compressed if `path` ends in .gz."""
        if self._trace is None:
            raise RuntimeError("Profiler didn't finish running")
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt") as file:
            json.dump(json.loads(self._trace) | self.metadata, file)

    def __str__(self) -> str:
        return self.table()


def _profiler_enabled() -> bool:
    return _recording() is not None


def _disable_profiler() -> None:
    """End a profile that was left open."""
    if (recording := _recording()) is None:
        raise RuntimeError("Can't disable the profiler when it's not running")
    recording.__exit__()


class emit_nvtx(contextlib.nullcontext[None]):
    """Ranges for NVIDIA's own profiler are not implemented, so `enabled` must be False."""

    def __init__(self, enabled: bool = True, record_shapes: bool = False) -> None:
        super().__init__()
        if enabled:
            refuse(f"{__name__}.emit_nvtx", "Use torch.profiler.profile.")
