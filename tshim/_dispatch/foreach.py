"""The `_foreach_` operators: the plans of their one-tensor calls, joined into one XLA program."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import Any

from tshim._core.sizes import Shape
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._execute.computation import Computation
from tshim._execute.padding import families
from tshim._execute.padding.sizing import Sizing
from tshim._ops import foreach
from tshim._registry import aten, composite
from tshim._registry.table import Entry
from tshim._tape.plan import Plan

# A resolved call: its plan, its tensors, and the numbers that the plan computes with.
Call = tuple[Plan, list[Tensor], Sequence[Any]]
Positions = tuple[tuple[int, ...], ...]


class Joined(Computation):
    """Independent plans as one. Each finds its tensors and numbers at its own positions among all of them."""

    def __init__(self, name: str, plans: Sequence[Plan], tensors: Positions, numbers: Positions) -> None:
        self.parts = list(zip(plans, tensors, numbers, strict=True))
        specs = {n: spec for plan, where, _ in self.parts for n, spec in zip(where, plan.specs, strict=True)}
        super().__init__(name, self._compute, [specs[n] for n in range(len(specs))], plans[0].device)
        self.precision = plans[0].precision
        sizes = tuple([size for spec in self.specs for size in spec.shape])
        kind = name, self.device, *[(spec.dtype, spec.ndim) for spec in self.specs]
        self.keeps_changing = Sizing.is_possible(self.device) and families.keep_changing(kind, sizes)

    def _compute(self, xp: Any, arrays: Sequence[Any], numbers: Sequence[Any]) -> Any:
        results, updates = [], {}
        for plan, where, picked in self.parts:
            values = plan.evaluate([arrays[n] for n in where], [numbers[n] for n in picked])
            fresh = len(values) - len(plan.targets)
            results += values[:fresh]
            updates.update({where[n]: value for n, value in zip(plan.targets, values[fresh:], strict=True)})
        return results, updates

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        return returned  # type: ignore[no-any-return]

    def strides(self, shape: Shape, position: int) -> Shape | None:
        return self.parts[position][0].outputs[0].strides  # type: ignore[index]


_joined = functools.lru_cache(maxsize=256)(Joined)


def _pooled(groups: Sequence[Sequence[Any]], shared: Sequence[Any]) -> tuple[list[Any], Positions]:
    """All the groups' items in one list, and each group's positions in it. A shared item is there only once."""
    pool: list[Any] = []
    places: dict[int, int | None] = dict.fromkeys(map(id, shared))
    positions = []
    for group in groups:
        own = []
        for item in group:
            place = places.get(id(item))
            if place is None:
                place = len(pool)
                pool.append(item)
                if id(item) in places:
                    places[id(item)] = place
            own.append(place)
        positions.append(tuple(own))
    return pool, tuple(positions)


def _interfere(calls: Sequence[Call]) -> bool:
    """Whether one in-place call writes memory that another reads or writes, so that their order matters."""
    writers = {id(tensors[0]._storage): n for n, (_, tensors, _) in enumerate(calls)}
    return any(writers.get(id(t._storage), n) != n for n, (_, tensors, _) in enumerate(calls) for t in tensors)


def _worth_joining(calls: Sequence[Call], inplace: bool) -> bool:
    # Once one element needs XLA, the small ones go along: on the host lane each would wait for its operands.
    if all(plan.runs_on_host(tensors) for plan, tensors, _ in calls):
        return False
    return len({plan.device for plan, _, _ in calls}) == 1 and not (inplace and _interfere(calls))


def _run(entry: Entry, element: foreach.Element, values: Sequence[Any]) -> list[Tensor]:
    arguments = foreach.checked(entry, values)
    count = next(len(value) for value in arguments if type(value) is list)
    rows = zip(*(value if type(value) is list else [value] * count for value in arguments), strict=True)
    split = len(arguments) - len(element.keywords)
    requests = [(row[:split], dict(zip(element.keywords, row[split:], strict=True))) for row in rows]
    function, inplace = getattr(aten, element.operator), entry.is_inplace
    calls: list[Call] = []
    records = bool(state.duals)
    for args, kwargs in requests:
        plan, tensors, numbers = function.overloads.resolve(args, kwargs)
        records = records or (state.grad_enabled and any(tensor.requires_grad for tensor in tensors))
        if isinstance(plan, Plan):
            calls.append((plan, tensors, numbers if plan.prepare is None else plan.prepare(tensors, numbers)))
            if inplace:
                plan.learn(calls[-1][2])  # a bad element is reported before any other is written
    if records and element.recorded is not None:
        function = element.recorded
    if records or count == 1 or len(calls) < count or not _worth_joining(calls, inplace):
        return [function(*args, **kwargs) for args, kwargs in requests]
    plans, tensor_groups, number_groups = zip(*calls, strict=True)
    shared = [value for value in arguments if type(value) is not list]
    (tensors, where), (numbers, picked) = _pooled(tensor_groups, shared), _pooled(number_groups, shared)
    if (joined := _joined(entry.base, plans, where, picked)).keeps_changing:  # then each is padded by itself
        return [function(*args, **kwargs) for args, kwargs in requests]
    return joined.execute(tensors, numbers)


@dataclasses.dataclass(frozen=True)
class _Derived:
    """The definition of one list operator. Its schema is parsed on first use."""

    entry: Entry

    @functools.cached_property
    def element(self) -> foreach.Element:
        return foreach.element_of(self.entry)

    @property
    def __signature__(self) -> inspect.Signature:
        arguments = self.entry.schema.arguments
        return inspect.Signature([inspect.Parameter(a.name, inspect.Parameter.POSITIONAL_ONLY) for a in arguments])

    def __call__(self, *values: Any) -> Any:
        results = _run(self.entry, self.element, values)
        return values[0] if self.entry.is_inplace else tuple(results)


for _entry in foreach.derived_entries():
    composite(_entry.name if _entry.overload else f"{_entry.name}.default")(_Derived(_entry))
