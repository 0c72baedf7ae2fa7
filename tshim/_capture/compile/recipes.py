"""How to make again the objects that a traced function made. A recipe refers to nothing from outside the function."""

from __future__ import annotations

import collections
import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tshim._capture.tracing import holders, trust
from tshim._capture.tracing.natives import PARTS, is_iterator, layout_of
from tshim._capture.tracing.numbers import Formula, Live
from tshim._capture.tracing.reached import ATOMS, ReachedState
from tshim._core.generator import Generator
from tshim._core.state import Unguarded
from tshim._core.tensor import Tensor

# By the ids that they had in the trace: a call's own tensors, objects and floats, and then the objects made so far.
Memo = dict[int, Any]
Recipe = Callable[[Memo], Any]

_FROM_PARTS: dict[type, Callable[..., Any]] = {
    types.MethodType: types.MethodType,
    functools.partial: lambda function, args, keywords: functools.partial(function, *args, **keywords),
    slice: slice,
}
_BLANK = frozenset({object, dict, list, set, collections.OrderedDict, collections.defaultdict, types.SimpleNamespace})


class Recipes:
    """Notes what its recipes need from a call: `tensors`, the `objects` that were reached, and `formulas`."""

    def __init__(self, reached: ReachedState) -> None:
        self.reached = reached
        self.tensors: dict[int, Tensor] = {}
        self.objects: dict[int, Any] = {}
        self.formulas: dict[int, Formula] = {}
        # It keeps what it has met alive, so that no two share an id.
        self._met: dict[int, tuple[Any, Recipe]] = {}

    def of(self, value: Any) -> Recipe:
        cls, identity = type(value), id(value)
        if cls in ATOMS or cls in (float, complex) or isinstance(value, np.generic):
            return lambda memo: value
        if identity not in self._met:
            built: list[Recipe] = []

            def once(memo: Memo) -> Any:
                return memo[identity] if identity in memo else memo.setdefault(identity, built[0](memo))

            self._met[identity] = value, once
            if issubclass(cls, Tensor):
                self.tensors[identity] = value
            elif cls is Live:
                self.formulas[identity] = value.formula
            elif self.reached.place_of(value) is not None:
                self.objects[identity] = value
            else:
                built.append(self._new(value, cls))
        return self._met[identity][1]

    def _new(self, value: Any, cls: type[Any]) -> Recipe:
        if cls in _FROM_PARTS:
            return _applied(_FROM_PARTS[cls], [self.of(getattr(value, name)) for name in PARTS[cls]])
        if cls is weakref.ref and value.__callback__ is None and self.reached.place_of(value()) is not None:
            return _applied(weakref.ref, [self.of(value())])
        if cls is np.ndarray and value.base is None and not value.dtype.hasobject:
            return functools.partial(_copy, value.copy(order="K"))
        if cls is types.FunctionType and not (value.__closure__ or value.__defaults__ or value.__kwdefaults__):
            return lambda memo: value
        natives, slots = layout_of(cls)
        is_trusted = trust.origin_of(trust.home_of(value)) is trust.Origin.TRUSTED
        if (is_trusted or cls in natives) and not isinstance(value, tuple | Generator) and _is_shared(value):
            return lambda memo: value
        if issubclass(cls, tuple | frozenset) and natives[0] in (tuple, frozenset):
            make = _applied(
                lambda *items: natives[0].__new__(cls, items), list(map(self.of, natives[0].__iter__(value)))
            )
        elif cls is collections.deque:
            make = _applied(functools.partial(collections.deque, maxlen=value.maxlen), [])
        elif _BLANK.issuperset(natives):
            make = _applied(functools.partial(natives[0].__new__, cls), [])
        else:
            raise Unguarded(f"it returns or keeps a new {'iterator' if is_iterator(value) else cls.__name__}")
        return self._filled(value, make, slots)

    def _filled(self, value: Any, make: Recipe, slots: list[Any]) -> Recipe:
        places: list[holders.Holder] = [holders.Slot(value, slot) for slot in slots]
        if isinstance(value, collections.defaultdict):
            places.append(holders.Slot(value, vars(collections.defaultdict)["default_factory"]))
        if isinstance(value, dict | list | set | collections.deque):
            places.append((holders.Mapping if isinstance(value, dict) else holders.Items)(value))
        fills = [(type(place), place.name, list(map(self.of, place.contents()))) for place in places]
        attributes = holders.attributes_of(value) if type(value).__dictoffset__ else {}
        is_own_dict, identity = attributes is value, id(value)
        named = [] if is_own_dict else [(name, self.of(each)) for name, each in attributes.items()]

        def build(memo: Memo) -> Any:
            made = memo[identity] = make(memo)
            for kind, name, recipes in fills:
                kind(made, name).assign([recipe(memo) for recipe in recipes])
            if is_own_dict:
                object.__setattr__(made, "__dict__", made)
            elif named:
                holders.attributes_of(made).update([(name, recipe(memo)) for name, recipe in named])
            return made

        return build


def _is_shared(value: Any) -> bool:
    """Whether every call may be given this very object, although the eager function makes a new one."""
    if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
        return hasattr(value, "overloads") or not getattr(value, "__closure__", None) and trust.is_pure(value)
    return type(value) is not object and trust.is_constant(value)


def _applied(function: Callable[..., Any], recipes: list[Recipe]) -> Recipe:
    return lambda memo: function(*[recipe(memo) for recipe in recipes])


def _copy(array: np.ndarray[Any, Any], memo: Memo) -> Any:
    return array.copy(order="K")
