"""The events of a profile, their totals and their table."""

import dataclasses
import enum
import functools
from typing import Any

from tshim._compat.placeholders import refuse

DeviceType = enum.Enum(
    "DeviceType",
    "CPU CUDA MKLDNN OPENGL OPENCL IDEEP HIP FPGA MAIA XLA Vulkan Metal XPU MPS Meta HPU VE Lazy IPU MTIA PrivateUse1",
    start=0,
)
ProfilerActivity = enum.Enum("ProfilerActivity", "CPU XPU CUDA HPU MTIA PrivateUse1", start=0)

_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_SIZES = {"GB": 2**30, "MB": 2**20, "KB": 2**10}
_MEMORY = {"CPU Mem": "cpu_memory_usage", "Self CPU Mem": "self_cpu_memory_usage"}
_DEVICE_MEMORY = {"CUDA Mem": "device_memory_usage", "Self CUDA Mem": "self_device_memory_usage"}
_SUMMED = "count", "cpu_time_total", "self_cpu_time_total", *_MEMORY.values(), *_DEVICE_MEMORY.values()


def kineto_available() -> bool:
    """Whether `torch.profiler.profile` works, with its schedules and traces. It does, on `jax.profiler`."""
    return True


@dataclasses.dataclass
class Interval:
    """A stretch of time, in microseconds."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


@dataclasses.dataclass(eq=False)
class FunctionEvent:
    """One or more calls of an operator or a named range. Times are in microseconds, by the host's clock.

    Memory is the bytes of the tensors made, less those of the tensors freed. A `self_` field leaves out the children.
    """

    name: str
    input_shapes: Any = ()
    is_top_level: bool = True
    count: int = 1
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    time_range: Interval = dataclasses.field(default_factory=lambda: Interval(0, 0))
    cpu_parent: "FunctionEvent | None" = dataclasses.field(default=None, repr=False)
    cpu_children: "list[FunctionEvent]" = dataclasses.field(default_factory=list, repr=False)
    # Every event is the host's, as in a PyTorch profile of the CPU alone. A device's times are in the exported trace.
    device_type = DeviceType.CPU
    device_time = device_time_total = self_device_time_total = 0.0

    @property
    def key(self) -> str:
        return self.name

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / max(self.count, 1)

    def add(self, other: "FunctionEvent") -> "FunctionEvent":
        """Count another event in this one."""
        for field in _SUMMED:
            vars(self)[field] += vars(other)[field]
        self.is_top_level |= other.is_top_level
        return self


FunctionEventAvg = FunctionEvent


def _size(count: int) -> str:
    unit = next((name for name, size in _SIZES.items() if abs(count) >= size), None)
    return f"{count} B" if unit is None else f"{count / _SIZES[unit]:.2f} {unit}"


def _duration(microseconds: float, unit: str | None) -> str:
    unit = unit or next((name for name, size in _UNITS.items() if microseconds >= size), "us")
    return f"{microseconds / _UNITS[unit]:.3f}{unit}"


class EventList(list[FunctionEvent]):
    """Events in the order in which they started."""

    shows_shapes = shows_memory = False

    @property
    def self_cpu_time_total(self) -> float:
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0, group_by_overload_name: bool = False
    ) -> "EventList":
        """One event for each name, or for each name and shapes, with the totals."""
        if group_by_stack_n or group_by_overload_name:
            refuse("Grouping a profile by stack or overload", "Stacks are in the exported trace.")
        groups: dict[tuple[str, str], FunctionEvent] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else ()
            name = "ProfilerStep*" if event.name.startswith("ProfilerStep#") else event.name
            total = groups.setdefault((name, str(shapes)), FunctionEvent(name, shapes, False, count=0))
            total.add(event)
        totals = EventList(groups.values())
        totals.shows_shapes, totals.shows_memory = group_by_input_shapes, self.shows_memory
        return totals

    def total_average(self) -> FunctionEvent:
        """The total of all events."""
        return functools.reduce(FunctionEvent.add, self, FunctionEvent("Total", count=0))

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """The events as text. A time includes the wait for the device, so sorting by device time sorts by it."""
        if not self:
            return ""
        events = [event for event in self if event.is_top_level or not top_level_events_only]
        if sort_by is not None:
            field = sort_by.replace("cuda", "device")
            field = field if "memory" in field else field.replace("device", "cpu")
            if not hasattr(self[0], field):
                refuse(f"Sorting a profile by {sort_by!r}")
            events.sort(key=lambda event: getattr(event, field), reverse=True)
        whole = self.self_cpu_time_total or 1.0
        memory = _MEMORY if self.shows_memory else {}
        memory = memory | _DEVICE_MEMORY if any(event.device_memory_usage for event in self) else memory
        rows = [["Name", "Self CPU %", "Self CPU", "CPU total %", "CPU total", "CPU time avg", *memory, "# of Calls"]]
        rows[0] += ["Input Shapes"] * self.shows_shapes
        for event in events if row_limit < 0 else events[:row_limit]:
            row = [event.name[:max_name_column_width]]
            for spent in (event.self_cpu_time_total, event.cpu_time_total):
                row += [f"{spent / whole:.2%}", _duration(spent, time_unit)]
            row += [_duration(event.cpu_time, time_unit), *(_size(vars(event)[f]) for f in memory.values())]
            row.append(str(event.count))
            rows.append(row + [str(event.input_shapes)[:max_shapes_column_width]] * self.shows_shapes)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rule = "  ".join("-" * width for width in widths)
        names, *lines = ("  ".join(map(str.rjust, row, widths)) for row in rows)
        footer = f"Self CPU time total: {_duration(self.self_cpu_time_total, time_unit)}\n"
        return "\n".join([*filter(None, [header]), rule, names, rule, *lines, rule, footer])
