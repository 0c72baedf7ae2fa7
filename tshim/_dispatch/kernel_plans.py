"""From a kernel's definition and one call's arguments to a plan: promotion, checks, strides and writes."""

from __future__ import annotations

import functools
import inspect
import math
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import jax
import ml_dtypes
import numpy as np

from tshim._core import dtypes, formats, sizes, strides
from tshim._core.casting import cast
from tshim._core.device import CPU, META, device, resolve
from tshim._core.sizes import Shape
from tshim._core.spec import Spec
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._dispatch import resizing, retention
from tshim._execute import memory, overlap
from tshim._execute.padding.families import Recipe
from tshim._execute.padding.sizing import Sizing
from tshim._ops import by_products
from tshim._registry import promotion, results
from tshim._registry.definitions import Definition, Host, Kernel
from tshim._registry.leaves import NAMESPACE, Applied, NumberSlot, Template, TensorSlot, map_slots, slots_in
from tshim._registry.table import Entry
from tshim._tape.node import version_of
from tshim._tape.plan import Plan, Saves

# `torch.add`, `x.add` and `x + y` share one plan, and so one compiled kernel.
_PLANS: weakref.WeakValueDictionary[Any, KernelPlan] = weakref.WeakValueDictionary()
forget = _PLANS.clear
_signature = functools.cache(inspect.signature)


def forget_unsettled() -> None:
    """Drop the plans that have no program of their own. Any other lives for as long as its program is kept."""
    for key, plan in list(_PLANS.items()):
        if plan.sizing is not None:
            _PLANS.pop(key, None)


def call_of(function: Any, arguments: dict[str, Any]) -> Applied:
    """A template's call of a definition, with arguments by position as far as that goes."""
    positional, waiting = [], dict(arguments)
    for name, parameter in _signature(function).parameters.items():
        if name == "xp":
            waiting[name] = NAMESPACE
        if parameter.kind is parameter.KEYWORD_ONLY or (name not in waiting and parameter.default is parameter.empty):
            break
        positional.append(waiting.pop(name) if name in waiting else parameter.default)
    return Applied(function, tuple(positional), tuple(waiting.items()))


def by_parameter(definition: Definition, entry: Entry, values: Sequence[Any]) -> dict[str, Any]:
    pairs = zip(definition.parameters(entry), values, strict=True)
    return {name: value for name, value in pairs if name is not None}


def kernel_plan(
    entry: Entry, source: Entry, values: Sequence[Any], specs: Sequence[Spec], count: int, keeps: bool = False
) -> KernelPlan:
    """The plan for calling `entry`, which is `source` or its in-place variant. One that `keeps` gives by-products too.

    Of the call's `count` numbers, the static ones stand in `values` themselves, and the others as slots.
    """
    options = {argument.name: value for argument, value in zip(source.schema.arguments, values, strict=True)}
    place, kind = _device(source.definition, options, specs), _KeepingPlan if keeps else KernelPlan
    key = entry, place, count, Template(list(values)).key, kind, *slots_in(list(values))
    plan = _PLANS.get(key)
    if plan is None:
        retention.add((entry, key[3], kind, *[spec.shape for spec in specs]))
        plan = kind(entry, source, values, specs, place, count)
        if place is not META:
            plan.sizing = Sizing.by(functools.partial(_recipe, kind, entry, source, values, specs, place, count))
        if source.definition.has_by_products and not keeps:
            plan.keeping = functools.cache(functools.partial(kernel_plan, entry, source, values, specs, count, True))
        plan = _PLANS.setdefault(key, plan)
    return plan


def _recipe(
    kind: type[KernelPlan], entry: Entry, source: Entry, values: Any, specs: Sequence[Spec], place: device, count: int
) -> Recipe:
    key, found = resizing.taken_apart(source, values, specs)

    def make(new: Sequence[Any]) -> KernelPlan:
        return kind(entry, source, *resizing.with_sizes(source, values, specs, new), place, count)

    return Recipe((entry, place, count, key, kind.__name__), found, make)


def _device(definition: Kernel, options: dict[str, Any], specs: Sequence[Spec]) -> device:
    if options.get("device") is not None or not specs:
        place = resolve(options.get("device"))
    elif definition.any_device:
        place = specs[0].device
    else:
        places = list(dict.fromkeys(spec.device for spec in specs if spec.ndim or spec.device is not CPU))
        if len(places) > 1:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{places[0]} and {places[1]}! Move one with .to(device)."
            )
        place = places[0] if places else CPU
    if place is not META and any(spec.device is META for spec in specs):
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    return place


class KernelPlan(Plan):
    def __init__(
        self, entry: Entry, source: Entry, values: Sequence[Any], specs: Sequence[Spec], place: device, count: int
    ) -> None:
        definition: Kernel = source.definition
        names = [argument.name for argument in source.schema.arguments]
        self.definition, self.hides_numbers = definition, definition.hides_numbers
        self.recomputes, self.precision = definition.recomputes, definition.precision
        self.memory_format = values[names.index("memory_format")] if "memory_format" in names else None
        arguments = by_parameter(definition, source, values)
        self.call = {name: map_slots(value, _spec_or_slot) for name, value in arguments.items()}
        self.positions = {name: value.position for name, value in arguments.items() if type(value) is TensorSlot}
        # A call with symbols for its changing sizes has been checked at its true ones.
        if definition.check is not None and state.hint is None:
            definition.check(self.call)
        self._warnings = self.call.pop("warnings", ())
        schema = by_parameter(definition, source, source.schema.arguments)
        largest = max((spec.numel for spec in specs if type(spec.numel) is int), default=0)
        if definition.broadcasts:
            shape = sizes.broadcast(*(spec.shape for spec in specs))
            largest = math.prod(shape)

        operands = definition.operands or [
            name
            for name, a in schema.items()
            if a.type == "Tensor" or (a.type == "Scalar" and a.name in ("self", "other"))
        ]
        operands = [name for name in operands if arguments.get(name) is not None]
        extra = () if place.policy.platform == "cpu" else definition.accelerators_accept
        dtype = self._compute_type(source.base, [arguments[name] for name in operands], extra)
        self.call["has_numbers"] = any(not isinstance(self.call[name], (Spec, list)) for name in operands)

        # The template sees only the dynamic numbers, renumbered from 0.
        dynamic = sorted({slot.position for slot in slots_in(list(arguments.values())) if type(slot) is NumberSlot})
        self._take = Template([NumberSlot(position, float) for position in dynamic]).fill
        self._bound = self.call.get("dtype") or dtype
        self._bounded = [arguments[name] for name in definition.bounded if arguments.get(name) is not None]
        self._bounded = [value for value in self._bounded if type(value) is NumberSlot]
        filled = {name: self._convert(value, dynamic) for name, value in arguments.items()}
        opmath = definition.opmath(self.call) if callable(definition.opmath) else definition.opmath
        widened = (opmath or dtype in extra) and dtype is not None and dtype.is_floating_point and dtype.itemsize < 4
        if dtype is not None and (definition.promote is not None or widened):
            for name in operands:
                filled[name] = _promoted(filled[name], dtype, widened, definition.promote is not None)
        if "call" in _signature(definition.function).parameters:
            filled["call"] = self.call
        body = call_of(definition.function, filled)
        if widened and dtype is not None:
            body = Applied(_narrowed, (body, dtype.numpy))

        written = [name for name, argument in schema.items() if argument.written] + list(definition.writes)
        self._returns_target = bool(entry.schema.returns) and entry.schema.returns[0].written
        self._count = 0 if self._returns_target else len(entry.schema.returns)
        self._tuple = results.tuple_type(entry)
        if entry is not source:
            first = next(name for name, argument in schema.items() if argument.type == "Tensor")
            written.insert(0, first)
            body = Applied(_fitted, (body, arguments[first].spec))
        self._written: list[Any] = [arguments.get(name) for name in written]
        super().__init__(entry.base, Template(body).fill, specs, place)
        self._check_writes()
        self._choose_lane(dtype, largest)
        self._describe_node(source, schema, arguments)
        if self._bounded or self._overlaps or self._warnings or len(dynamic) != count:
            self.prepare = self._prepare

    def _compute_type(self, name: str, operands: list[Any], extra: Collection[dtypes.dtype]) -> dtypes.dtype | None:
        leaves = [leaf for value in operands for leaf in (value if type(value) in (list, tuple) else [value])]
        found = [promotion.operand(_example(leaf)) for leaf in leaves if leaf is not None]
        rule = self.definition.promote(self.call) if callable(self.definition.promote) else self.definition.promote
        dtype = promotion.compute_type(rule, found, name) if rule and found else found[0][1] if found else None
        if (
            dtype is not None
            and self.definition.accepts is not None
            and dtype not in (*self.definition.accepts, *extra)
        ):
            raise NotImplementedError(f"\"{name}\" not implemented for '{dtype.label}'")
        return dtype

    @staticmethod
    def _convert(value: Any, dynamic: list[int]) -> Any:
        if isinstance(value, dtypes.dtype):
            return value.numpy
        return map_slots(
            value, lambda s: s._replace(position=dynamic.index(s.position)) if type(s) is NumberSlot else s
        )

    def _check_writes(self) -> None:
        targets = [slot for slot in slots_in(self._written) if type(slot) is TensorSlot]
        for slot in () if self.definition.allows_overlap else targets:
            overlap.check_target(slot.spec)
        self._overlaps = []
        if self.definition.broadcasts and self._returns_target and targets[0].spec.dense:
            self._overlaps = [n for n, spec in enumerate(self.specs) if n != targets[0].position and spec.dense]

    def _choose_lane(self, dtype: dtypes.dtype | None, largest: int) -> None:
        lane, exact = self.definition.host, self.definition.host_dtypes
        symbolic = any(type(spec.numel) is not int for spec in self.specs)
        # An accelerator is sent the result of a factory that cannot be padded, rather than compile for each size.
        self.is_exact_on_host = lane is Host.ALWAYS and not self.specs
        if lane is None or self.device is META or not self.device.policy.host_lane or symbolic:
            return
        if exact is not None and not (dtype in exact and (self.call.get("dtype") or dtype) in exact):
            return
        self.is_exact_on_host = True
        if lane is Host.ALWAYS or largest <= memory.SMALL:
            self.host, self.queues = True, False if lane is Host.ALWAYS else None
        elif lane is Host.MOVES:
            self.host = tuple(n for n, spec in enumerate(self.specs) if spec.numel > memory.SMALL) or True
        if self.definition.scatters and self._returns_target:
            target = self._written[0]
            self.scratch = None if target.spec.conj or target.spec.neg else target.position

    def _describe_node(self, source: Entry, schema: dict[str, Any], arguments: dict[str, Any]) -> None:
        definition = self.definition

        def positions(names: Any) -> list[int]:
            return [s.position for s in slots_in([arguments.get(name) for name in names]) if type(s) is TensorSlot]

        name = definition.node(self.call) if callable(definition.node) else definition.node
        self.node_name = name or source.node or source.base.title().replace("_", "") + "Backward0"
        self.is_region = definition.is_region
        self.constant = positions([*definition.constant, *definition.writes])
        if inert := definition.inert and definition.inert(self.call):
            self.inert = positions(arguments if inert is True else inert)
        self.differentiable = definition.differentiable or self._returns_target
        saves = definition.saves
        if saves is None and source.node:
            outputs = [int(item) for item in source.saved if item.isdigit()]
            saves = [*(name for name, a in schema.items() if a.name in source.saved), *outputs]
        if saves is not None:
            names = [item for item in saves if isinstance(item, str)]
            a_number = any(type(arguments.get(name)) is NumberSlot for name in names)
            self.saves = Saves(positions(names), [item for item in saves if isinstance(item, int)], a_number)

    def dynamic(self, numbers: Sequence[Any]) -> Sequence[Any]:
        """Of a call's numbers, those that the kernel takes as arguments."""
        return self._take(None, None, numbers)

    def _prepare(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Sequence[Any]:
        for report, message in self._warnings:
            report(message)
        picked = self.dynamic(numbers)
        for slot in self._bounded:
            _check_fits(numbers[slot.position], self._bound or self.learn(picked)[0].dtype)
        for position in self._overlaps:
            overlap.check_disjoint(tensors[self._written[0].position], tensors[position])
        return picked

    def strides(self, shape: Shape, position: int) -> Shape | None:
        if self.memory_format in (None, formats.preserve_format):
            return self.definition.layout(self.call, shape, position)
        return strides.in_order(shape, strides.format_order(self.memory_format, len(shape)))

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        if not self._written:
            return returned, {}
        parts = [returned] if self._count + len(self._written) == 1 else list(returned)
        updates = {}
        for slots, new in zip(self._written, parts[self._count :], strict=True):
            pairs = zip(slots, new, strict=True) if type(slots) is list and new is not None else [(slots, new)]
            updates.update({slot.position: value for slot, value in pairs if slot is not None and value is not None})
        return (parts[0] if self._count == 1 else tuple(parts[: self._count]) or None), updates

    def package(self, outputs: list[Tensor]) -> Any:
        if self._returns_target:
            return outputs[0]
        found = super().package(outputs)
        return found if self._tuple is None else self._tuple(found)


class _KeepingPlan(KernelPlan):
    """Its results are the kernel's one, and then the list of by-products."""

    def __init__(self, *call: Any) -> None:
        super().__init__(*call)
        self.compute = functools.partial(by_products.gathering, self.compute)

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        result, updates = super().split(returned[0])
        return (result, returned[1]), updates

    def by_products(self) -> range:
        return range(1, self.tree.num_leaves)

    def _record(self, tensors: Sequence[Tensor], numbers: Sequence[Any], keeps_outputs: bool = False) -> list[Tensor]:
        outputs = super()._record(tensors, numbers, keeps_outputs)
        # PyTorch refuses an overwritten input, even where the by-products are all that the backward pass reads.
        if (edge := outputs[0]._edge) is not None and 0 not in edge[0].reads:
            edge[0].versions.append(version_of(tensors[0]))
        return outputs

    def package(self, outputs: list[Tensor]) -> Any:
        return outputs[0]


def _spec_or_slot(slot: Any) -> Any:
    return slot.spec if type(slot) is TensorSlot else slot


def _example(leaf: Any) -> Any:
    return leaf.spec if type(leaf) is TensorSlot else leaf.type() if type(leaf) is NumberSlot else leaf


def _promoted(value: Any, dtype: dtypes.dtype, widened: bool, common: bool) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_promoted(item, dtype, widened, common) for item in value)
    if value is None:
        return None
    if type(value) is not TensorSlot:
        # A number goes straight to float32: rounded to 16 bits first, 65536.0 would be infinite.
        return Applied(_number, (NAMESPACE, value, np.dtype(np.float32) if widened else dtype.numpy))
    found = value.spec.dtype
    if common and found is not dtype and not (widened and value.spec.ndim == 0):
        value, found = Applied(cast, (value, dtype.numpy)), dtype
    widen = widened and found is not dtypes.float32 and (common or found in dtypes.HALVES)
    return Applied(cast, (value, np.dtype(np.float32))) if widen else value


def _number(xp: Any, value: Any, dtype: Any) -> Any:
    if xp is np and dtype.kind == "f" and type(value) is not complex:
        return np.asarray(value, dtype)
    return cast(xp.asarray(value), dtype)


def _narrowed(returned: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda value: value.astype(dtype) if value.dtype == np.float32 else value, returned)


def _fitted(value: Any, target: Spec) -> Any:
    """The functional result, as the new contents of `self`."""
    if value.shape != target.shape:
        raise RuntimeError(
            f"output with shape {list(target.shape)} doesn't match the broadcast shape {list(value.shape)}"
        )
    if value.dtype == target.numpy:
        return value
    check_castable(dtypes.from_numpy(value.dtype), target.dtype)
    return cast(value, target.numpy)


def check_castable(source: dtypes.dtype, target: dtypes.dtype) -> None:
    if not promotion.can_cast(source, target):
        raise RuntimeError(f"result type {source.label} can't be cast to the desired output type {target.label}")


def _check_fits(value: Any, dtype: dtypes.dtype) -> None:
    if type(value) not in (int, float, complex) or dtype is dtypes.bool or value == 0:
        return
    if dtype.kind == dtypes.INTEGER:
        info = np.iinfo(dtype.numpy)
        # A negative int wraps into an unsigned type.
        fits = (-info.max if type(value) is int and info.min == 0 else info.min) <= value.real <= info.max
    else:
        fits = not math.isfinite(value.real) or abs(value.real) <= float(ml_dtypes.finfo(dtype.numpy).max)
    if not fits or (value.imag != 0 and not dtype.is_complex):
        raise RuntimeError(f"value cannot be converted to type {dtype.name} without overflow: {value}")
