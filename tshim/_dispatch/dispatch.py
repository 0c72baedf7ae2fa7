"""The one path that every operator call takes."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.faults import out_of_memory
from tshim._core.sizes import is_recorded
from tshim._core.stack import Call, with_brought
from tshim._core.state import ANY_INTERPRETER, state
from tshim._core.tensor import Tensor, from_host
from tshim._dispatch import autocast, kernel_plans, overrides, retention, variants
from tshim._dispatch.binding import Binding, Redirect, bind
from tshim._execute import errors, fusion, queue, recompiles
from tshim._execute.padding import crossings, families
from tshim._registry import aten, docstrings, matching
from tshim._registry.leaves import PLAIN_TENSORS, Applied, TensorSlot, describe, flatten, map_slots
from tshim._registry.table import BY_BASE, Entry
from tshim._tape import placements

_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_AUTOCAST = autocast.AUTOCAST.bit
_functions: weakref.WeakSet[Overloads] = weakref.WeakSet()


class Overloads:
    """The overloads behind one callable, and the binding of each signature that it has been called with."""

    def __init__(self, name: str, entries: Sequence[Entry], method: bool, exact: bool, public: bool) -> None:
        self.name, self.entries, self.method, self.exact = name, entries, method, exact
        # Only a public call can be taken over by `__torch_function__`.
        self.public = public
        # A signature whose classes bring an interpreter leads from `bindings` to the stack. Below that, `plain` counts.
        self.bindings: dict[Any, Binding] = {}
        self.plain: dict[Any, Binding] = {}
        # A Python operator such as `+` gives NotImplemented for an operand that no overload takes.
        self.declines = False
        self.call = _caller(self, interpreted=True)

    def bind(self, key: Any, args: Sequence[Any], kwargs: dict[str, Any], interpreted: bool) -> Binding:
        _functions.add(self)
        retention.add()
        if interpreted and overrides.brought_by_classes((*args, *kwargs.values())):
            binding: Binding = Redirect(self.interpret)
        elif interpreted and state.stack:
            casting = autocast.casting(self.name, self._run, args, kwargs)
            binding = self._lookup(args, kwargs)[0] if casting is None else Redirect(casting)
        else:
            binding = self.plain[key] = self.plain.get(key) or self._bind(args, kwargs)
        if interpreted:
            self.bindings[key] = binding
        return binding

    def forget(self) -> None:
        self.bindings.clear()
        self.plain.clear()

    def interpret(self, args: Sequence[Any], kwargs: dict[str, Any], as_function: bool = True) -> Any:
        """Send a call through the stack: as a public function, and then as an operator."""
        stack = with_brought(overrides.brought_by_classes((*args, *kwargs.values()) if kwargs else args))
        if as_function and self.public and "function" in stack:
            return stack["function"](Call("function", self.call, self._as_operator, args, kwargs))
        if "operator" in stack:
            return stack["operator"](Call("operator", self, self._run, args, kwargs))
        return self._run(*args, **kwargs)

    def _as_operator(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.interpret(args, kwargs, as_function=False)

    @functools.cached_property
    def _run(self) -> Callable[..., Any]:
        return _caller(self, interpreted=False)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Binding:
        if self.method and not (args and isinstance(args[0], Tensor)):
            raise TypeError(f"Tensor.{self.name}() needs a tensor as its first argument")
        described, keywords, tensors, numbers = _described(args, kwargs)
        entries, extras = self.entries, {}
        if not self.exact:
            entries = [entry for entry in entries if not entry.is_out]
            takes_out = len(entries) < len(self.entries) or any("view_copy" in entry.tags for entry in entries)
            if not self.method and takes_out and "out" in keywords:
                extras["out"] = keywords.pop("out")
            if "requires_grad" in keywords and any("Device? device" in entry.text for entry in entries):
                extras["requires_grad"] = keywords.pop("requires_grad")
        try:
            found = matching.match(self.name, entries, self.method, described, keywords)
        except TypeError:
            if self.declines:
                return Redirect(self._decline)
            raise
        if extras:
            return Redirect(functools.partial(self._with_extras, found.entry))
        if found.as_numbers:
            return Redirect(functools.partial(self._with_numbers, found.as_numbers))
        if not self.exact and "int reduction=Mean" in found.entry.text and "reduction" not in keywords:
            position = [argument.name for argument in found.entry.schema.arguments].index("reduction")
            if position >= len(args):  # PyTorch's Python functions default to no reduction, whatever the schema says
                found = found._replace(values=(*found.values[:position], 0, *found.values[position + 1 :]))
        return bind(found, tensors, numbers, function_of)

    def _decline(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self.name in _COMPARISONS and type(args[-1]) is np.ndarray:
            return self.call(args[0], from_host(args[-1].copy()))  # or else Python would compare identities
        return NotImplemented

    def _with_extras(self, entry: Entry, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """`out=` and `requires_grad=`, which Python callers may give although no functional schema has them."""
        out, requires_grad = kwargs.pop("out", None), kwargs.pop("requires_grad", False)
        result = self.call(*args, **kwargs) if out is None else variants.into(entry, self.call, args, kwargs, out)
        return result if requires_grad in (False, None) else result.requires_grad_(requires_grad)

    def _with_numbers(self, positions: frozenset[int], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        seen = -1

        def convert(value: Any) -> Any:
            nonlocal seen
            if isinstance(value, (list, tuple)):
                return [convert(item) for item in value]
            seen += isinstance(value, Tensor)
            if not isinstance(value, Tensor) or seen not in positions:
                return value
            if value.requires_grad:
                raise TypeError(f"{self.name}(): a tensor that requires grad cannot stand for a number; use .item()")
            return value.item()

        return self.call(*convert(args), **{name: convert(value) for name, value in kwargs.items()})

    def resolve(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, list[Tensor], list[Any]]:
        """The plan that a call would run, with its tensors and numbers. The plan is None if the call is redirected."""
        binding, tensors, numbers = self._lookup(args, kwargs)
        return None if binding.redirect else binding.plan or binding.plan_for(tensors, numbers), tensors, numbers

    def _lookup(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Binding, list[Tensor], list[Any]]:
        key: list[Any] = []
        tensors: list[Tensor] = []
        numbers: list[Any] = []
        for value in args:
            flatten(value, key, tensors, numbers)
        for name, value in kwargs.items():
            key.append(name)
            flatten(value, key, tensors, numbers)
        return self.plain.get(tuple(key)) or self.bind(tuple(key), args, kwargs, False), tensors, numbers

    def match(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Entry, dict[str, Any]] | None:
        """The one overload that a call means, and its arguments by name but for defaults. None if it is redirected."""
        try:
            if self._lookup(args, kwargs)[0].redirect is not None and kwargs.get("out") is None:
                return None
        except RuntimeError:  # a subclass's `__torch_dispatch__` may take operands that the kernel refuses
            if not overrides.brought_by_classes((*args, *kwargs.values())):
                raise
        entries, kwargs = list(self.entries), dict(kwargs)
        if not self.exact:
            out = kwargs.pop("out", None) if any(entry.is_out for entry in entries) else None
            entries = [entry for entry in entries if entry.is_out == (out is not None)]
            if out is not None:
                names = [argument.name for argument in entries[0].schema.arguments if argument.is_out]
                kwargs.update(zip(names, out if len(names) > 1 else [out], strict=False))
        described, keywords, tensors, numbers = _described(args, kwargs)
        try:
            found = matching.overload(self.name, entries, self.method, described, keywords)
        except TypeError:
            return None
        if found.as_numbers:
            return None

        def filled(value: Any) -> Any:
            if type(value) is Applied:
                return value.function(*(v.value if is_recorded(v) else v for v in filled(value.arguments)))
            value = map_slots(value, lambda slot: (tensors if type(slot) is TensorSlot else numbers)[slot.position])
            return list(value) if type(value) is tuple else value

        pairs = zip(found.entry.schema.arguments, found.values, strict=True)
        given = {argument.name: filled(value) for argument, value in pairs if value is not argument.default}
        if not self.exact and "int reduction=Mean" in found.entry.text:
            given.setdefault("reduction", 0)  # as in `_bind`
        return found.entry, given


def _described(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any], list[Tensor], list[Any]]:
    leaves: tuple[list[Tensor], list[Any]] = [], []
    return describe(args, *leaves), {name: describe(value, *leaves) for name, value in kwargs.items()}, *leaves


def _caller(overloads: Overloads, interpreted: bool) -> Callable[..., Any]:
    """What programs call if `interpreted`, and otherwise the same at the bottom of the stack."""
    bindings = overloads.bindings if interpreted else overloads.plain

    def call(*args: Any, **kwargs: Any) -> Any:
        key: list[Any] = []
        if ANY_INTERPRETER and interpreted and state.stack:
            if state.switched_on != _AUTOCAST:
                return overloads.interpret(args, kwargs)
            key.append(state.autocast)
        # `Overloads._lookup`, unrolled for the commonest arguments.
        tensors: list[Tensor] = []
        numbers: list[Any] = []
        for value in args:
            cls = type(value)
            if cls in PLAIN_TENSORS:
                key.append(value._spec)
                tensors.append(value)
            elif cls is int or cls is float:
                key.append(cls)
                numbers.append(value)
            else:
                flatten(value, key, tensors, numbers)
        if kwargs:
            for keyword, value in kwargs.items():
                key.append(keyword)
                flatten(value, key, tensors, numbers)
        try:
            binding = bindings.get(tuple(key)) or overloads.bind(tuple(key), args, kwargs, interpreted)
            plan = binding.plan
            if plan is None:
                if binding.redirect is not None:
                    return binding.redirect(args, kwargs)
                plan = binding.plan_for(tensors, numbers)
            return plan.run(tensors, numbers)
        except MemoryError as error:
            raise out_of_memory(CPU, str(error)) from None
        except Exception as error:
            if errors.SHOW_FRAMES or error.__cause__ is not None or not errors.is_deliberate(error):
                raise
            raise error.with_traceback(None) from None

    return call


def function(
    name: str, entries: Sequence[Entry], method: bool = False, exact: bool = False, public: bool = True
) -> Callable[..., Any]:
    """A callable for these overloads. With `exact` it takes the schemas' own arguments, as `torch.ops` does."""
    overloads = Overloads(name, entries, method, exact, public)
    call = overloads.call
    call.__name__ = call.__qualname__ = name
    call.__module__ = "tshim"
    call.__doc__ = docstrings.of(name, entries, method)
    vars(call).update(overloads=overloads, is_overridable=public)
    return call


@functools.cache
def function_of(entry: Entry) -> Callable[..., Any]:
    return function(entry.base, [entry], exact=True, public=False)


@functools.cache
def method(base: str) -> Callable[..., Any]:
    call = function(base, [entry for entry in BY_BASE[base] if "method" in entry.bindings], method=True)
    call.__qualname__ = f"Tensor.{base}"
    return call


def operators(binding: str, prefix: str = "") -> dict[str, Callable[..., Any]]:
    """The functions of `torch`, `nn`, `linalg`, `fft` or `special`, by name, with `prefix` taken off."""
    bound = {base: [entry for entry in entries if binding in entry.bindings] for base, entries in BY_BASE.items()}
    return {base.removeprefix(prefix): function(base, entries) for base, entries in bound.items() if entries}


def operator(base: str) -> Callable[..., Any]:
    """The method `base` as a binary Python operator."""
    call: Any = method.__wrapped__(base)
    call.overloads.declines = True
    return call


def _forget_bindings() -> None:
    for overloads in list(_functions):
        overloads.forget()


def forget_plans() -> None:
    """Start afresh, with no bindings, no plans, and no history of the shapes that kernels have met."""
    kernel_plans.forget()
    families.forget()
    crossings.forget()
    placements.forget()
    queue.cut_all("plans are forgotten")
    fusion.restart()
    recompiles.forget()
    retention.reset()
    _forget_bindings()


retention.on_overflow += _forget_bindings, kernel_plans.forget_unsettled
dtypes.on_default_change.append(forget_plans)
aten._make_function = functools.partial(function, public=False)
