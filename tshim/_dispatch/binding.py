"""What a call of one signature does, worked out once: which overload it means, and which numbers need a new plan."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tshim._core import kinds
from tshim._core.device import CPU
from tshim._core.packages import upward
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._dispatch import joins, retention, variants
from tshim._dispatch.kernel_plans import by_parameter, call_of, kernel_plan
from tshim._dispatch.views import ViewPlan
from tshim._registry import results
from tshim._registry.definitions import Composite, Generic, Kernel, View
from tshim._registry.leaves import EVERY_TENSOR, Applied, NumberSlot, Template, TensorSlot, map_slots, slots_in
from tshim._registry.matching import Match
from tshim._registry.table import Entry, load_rare


class Runnable(Protocol):
    """Any kind of plan: a kernel's, a view's or a composite's."""

    def run(self, tensors: Sequence[Tensor], numbers: Sequence[Any], /) -> Any: ...


class Binding:
    """`plan` serves every call, unless static numbers choose one from `plans`, or `redirect` takes the call over."""

    plan: Runnable | None = None
    redirect: Callable[[Any, dict[str, Any]], Any] | None = None

    def plan_for(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Runnable:
        raise NotImplementedError


class Redirect(Binding):
    def __init__(self, redirect: Callable[[Any, dict[str, Any]], Any]) -> None:
        self.redirect = redirect


class Direct(Binding):
    """Is its own plan, which calls a Python function with the matched arguments."""

    def __init__(self, call: Applied) -> None:
        self.plan, self.run = self, functools.partial(Template(call).fill, None)


def _if_among(value: Any, choices: Any) -> Any:
    return repr(value) if type(value) in (int, float) and value in choices else None


class Specialising(Binding):
    """For kernels and views, whose plans depend on the values of some numbers."""

    def __init__(self, found: Match, source: Entry, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> None:
        self.found, self.source = found, source
        self.plans: dict[Any, Runnable] = {}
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
        places = [value for a, value in zip(source.schema.arguments, found.values, strict=True) if a.name == "device"]
        if not tensors or any(place not in (None, CPU, "cpu") for place in places):
            parts.append(Applied(operator.attrgetter("default_device", "device_index"), (state,)))
        self.select = Template(tuple(parts)).fill
        if not parts:
            self.plan = self.plan_for(tensors, numbers)

    def plan_for(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Runnable:
        key = self.select(None, None, numbers)
        plan = self.plans.get(key)
        if plan is None:
            retention.add()
            plan = self.plans[key] = self._make(tensors, numbers)
        return plan

    def _make(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Runnable:
        def settle(slot: Any) -> Any:
            if type(slot) is TensorSlot or slot.position not in self.static:
                return slot
            value, choices = numbers[slot.position], self.static[slot.position]
            if choices is not None and _if_among(value, choices) is None:
                return slot
            return float(value) if slot.position in self.floats or hasattr(value, "traced") else value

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


def _composite(found: Match, definition: Composite) -> Binding:
    call = call_of(definition.function, by_parameter(definition, found.entry, found.values))
    container = results.tuple_type(found.entry)
    return Direct(call if container is None else Applied(container, (call,)))


def _asked_for(found: Match) -> dict[str, Any]:
    """The `layout` and `dtype` arguments that ask for a tensor which is not dense."""
    pairs = zip(found.entry.schema.arguments, found.values, strict=True)
    return {a.parameter: v for a, v in pairs if a.type in ("Layout", "ScalarType") and getattr(v, "family", None)}


def _serves(entry: Entry | None, family: str) -> bool:
    """Whether the entry, or one that it is a variant of, is defined for this family or in terms of other operators."""
    if entry is None:
        return False
    return family in entry.by_family or isinstance(entry.definition, Composite) or _serves(entry.origin, family)


def _bind_family(found: Match, family: str, label: str, function_of: Callable[[Entry], Callable[..., Any]]) -> Binding:
    upward.resolve(family)
    load_rare()
    entry, origin = found.entry, found.entry.origin
    definition = entry.by_family.get(family)
    if isinstance(definition, Generic):
        pairs = list(zip(entry.schema.arguments, found.values, strict=True))
        named = tuple((argument.name, value) for argument, value in pairs if argument.keyword_only)
        return Direct(
            Applied(definition.function, (function_of(entry), *found.values[: len(pairs) - len(named)]), named)
        )
    if definition is not None:
        return _composite(found, definition)
    if isinstance(entry.definition, Composite) and not (origin is not None and family in origin.by_family):
        if _asked_for(found).keys() <= set(entry.definition.parameters(entry)):
            return _composite(found, entry.definition)
    elif origin is not None and _serves(origin, family):
        return Direct(Applied(variants.derived(entry, origin, function_of(origin)), found.values))
    raise NotImplementedError(f"Could not run 'aten::{entry.name}': it is not implemented for {label}")


def bind(
    found: Match, tensors: Sequence[Tensor], numbers: Sequence[Any], function_of: Callable[[Entry], Callable[..., Any]]
) -> Binding:
    entry, origin = found.entry, found.entry.origin
    for tensor in tensors:
        if (kind := tensor._spec.kind) is not None:
            return _bind_family(found, kind.family, kind.label, function_of)
    for value in _asked_for(found).values():
        return _bind_family(found, value.family, f"{value.family} tensors ({value})", function_of)
    if not entry.implemented:
        raise entry.refusal()
    if isinstance(entry.definition, Composite):
        return _composite(found, entry.definition)
    flag = getattr(entry.definition, "sparse_flag", None)
    if flag and by_parameter(entry.definition, entry, found.values)[flag]:
        return _bind_family(found, kinds.SPARSE, "sparse gradients", function_of)
    if entry.definition is not None and entry.base in joins.NAMES and len(tensors) > joins.MOST:
        return Direct(Applied(joins.join, (entry.base == "stack", EVERY_TENSOR, found.values[1])))
    if entry.definition is not None:
        return Specialising(found, entry, tensors, numbers)
    if origin is None:
        raise NotImplementedError(
            f"Could not run 'aten::{entry.name}': it expects a {' or '.join(entry.by_family)} tensor"
        )
    if entry.is_inplace and not entry.is_out and isinstance(origin.definition, Kernel):
        return Specialising(found, origin, tensors, numbers)
    return Direct(Applied(variants.derived(entry, origin, function_of(origin)), found.values))
