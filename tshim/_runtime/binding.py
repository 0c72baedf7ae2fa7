"""What a call of one signature does, worked out once: which overload it means, and which numbers need a new plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tshim._core import formats
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._registry import results
from tshim._registry.definitions import Composite, Kernel, View
from tshim._registry.leaves import Applied, NumberSlot, Template, TensorSlot, map_slots, slots_in
from tshim._registry.matching import Match
from tshim._registry.table import Entry
from tshim._runtime import variants
from tshim._runtime.kernel_plans import by_parameter, call_of, kernel_plan
from tshim._runtime.views import ViewPlan

_PLANS_PER_SIGNATURE = 1024


class PythonPlan:
    """Calls a Python function with the matched arguments."""

    def __init__(self, call: Applied) -> None:
        self.fill = Template(call).fill

    def run(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
        return self.fill(None, tensors, numbers)


class Binding:
    """`plan` serves every call, unless static numbers choose one from `plans`, or `redirect` takes the call over."""

    plan: Any = None
    redirect: Callable[[Any, dict[str, Any]], Any] | None = None

    def plan_for(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
        raise NotImplementedError


class Redirect(Binding):
    def __init__(self, redirect: Callable[[Any, dict[str, Any]], Any]) -> None:
        self.redirect = redirect


class Direct(Binding):
    def __init__(self, call: Applied) -> None:
        self.plan = PythonPlan(call)


def _static(value: Any) -> Any:
    return float(value) if hasattr(value, "traced") else value


def _if_among(value: Any, choices: Any) -> Any:
    return repr(value) if type(value) in (int, float) and value in choices else None


class Specialising(Binding):
    """For kernels and views, whose plans depend on the values of some numbers."""

    def __init__(self, found: Match, source: Entry, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> None:
        self.found, self.source = found, source
        self.plans: dict[Any, Any] = {}
        self.static: dict[int, Any] = {}  # by position: None, or the only values that count as static
        self.floats: set[int] = set()
        definition = source.definition
        parts: list[Any] = []
        for name, argument, value in zip(
            definition.parameters(source), source.schema.arguments, found.values, strict=True
        ):
            for slot in slots_in(value.arguments if type(value) is Applied else value):
                if type(slot) is not NumberSlot:
                    continue
                if argument.type == "float":
                    self.floats.add(slot.position)
                if isinstance(definition, Kernel) and name in definition.special:
                    self.static[slot.position] = choices = frozenset(definition.special[name])
                    parts.append(Applied(_if_among, (slot, choices)))
                elif not isinstance(definition, Kernel) or (
                    name in definition.static
                    if argument.type in ("Scalar", "Tensor")
                    else name not in definition.dynamic
                ):
                    self.static[slot.position] = None
                    parts.append(slot if slot.type is int else Applied(repr, (slot,)))
        if not tensors:
            parts.append(Applied(getattr, (state, "default_device")))
        self.select = Template(tuple(parts)).fill
        if not parts:
            self.plan = self.plan_for(tensors, numbers)

    def plan_for(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
        key = self.select(None, None, numbers)
        plan = self.plans.get(key)
        if plan is None:
            if len(self.plans) >= _PLANS_PER_SIGNATURE:
                self.plans.clear()
            plan = self.plans[key] = self._make(tensors, numbers)
        return plan

    def _make(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
        def settle(slot: Any) -> Any:
            if type(slot) is TensorSlot or slot.position not in self.static:
                return slot
            value, choices = numbers[slot.position], self.static[slot.position]
            if choices is not None and _if_among(value, choices) is None:
                return slot
            return float(value) if slot.position in self.floats else _static(value)

        values = [
            Template(value).fill(None, None, numbers) if type(value) is Applied else map_slots(value, settle)
            for value in self.found.values
        ]
        source, specs = self.source, [tensor._spec for tensor in tensors]
        if isinstance(source.definition, Kernel):
            return kernel_plan(self.found.entry, source, values, specs, len(numbers))
        definition: View = source.definition
        arguments = by_parameter(definition, source, values)
        place = Template(call_of(definition.function, arguments)).fill
        name = definition.node or source.node or source.base.title().replace("_", "") + "Backward0"
        plan = ViewPlan(definition, name, lambda geometry: place(None, [geometry], ()), specs[0], arguments.get("dim"))
        if definition.otherwise is not None:
            plan.copy = Template(Applied(definition.otherwise, tuple(arguments.values()))).fill
        return plan


def bind(
    found: Match, tensors: Sequence[Tensor], numbers: Sequence[Any], function_of: Callable[[Entry], Callable[..., Any]]
) -> Binding:
    entry, origin = found.entry, found.entry.origin
    if not entry.implemented:
        raise NotImplementedError(f"aten::{entry.name} is not implemented in tshim")
    for argument, value in zip(entry.schema.arguments, found.values, strict=True):
        if argument.type == "Layout" and value not in (None, formats.strided):
            raise NotImplementedError(f"{entry.base}: tensors with the layout {value} are not implemented in tshim")
    if isinstance(entry.definition, Composite):
        call = call_of(entry.definition.function, by_parameter(entry.definition, entry, found.values))
        container = results.tuple_type(entry)
        return Direct(call if container is None else Applied(container, (call,)))
    if entry.definition is not None:
        return Specialising(found, entry, tensors, numbers)
    assert origin is not None
    if entry.is_inplace and not entry.is_out and isinstance(origin.definition, Kernel):
        return Specialising(found, origin, tensors, numbers)
    return Direct(Applied(variants.derived(entry, origin, function_of(origin)), found.values))
