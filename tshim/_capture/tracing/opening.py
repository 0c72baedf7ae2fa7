"""What each kind of object consists of, for the walk of reached state."""

from __future__ import annotations

import collections
import contextvars
import enum
import functools
import gc
import itertools
import logging
import operator
import sys
import threading
import types
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tshim._capture.tracing import holders, natives, trust
from tshim._capture.tracing.holders import MISSING, Holder, attributes_of
from tshim._capture.tracing.natives import PARTS
from tshim._capture.tracing.numbers import is_hyperparameter
from tshim._capture.tracing.trust import Origin, home_of, origin_of
from tshim._core.generator import Generator, default_for
from tshim._core.naming import true_module
from tshim._core.tensor import Tensor

if TYPE_CHECKING:
    from tshim._capture.tracing.reached import ReachedState

# A NumPy array up to this size is compared on every call. A larger one cannot be guarded.
COMPARED_BYTES = 1 << 16

_PLAIN_CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_CELL, _FACTORY = vars(types.CellType)["cell_contents"], vars(collections.defaultdict)["default_factory"]
_OF_RUNNING = natives.members(types.FunctionType, "__code__ __defaults__ __kwdefaults__")
_OF_FUNCTION = natives.members(types.FunctionType, "__defaults__ __kwdefaults__ __name__ __qualname__")
_OF_CLASS, _OF_ARRAY = natives.members(type, "__name__ __qualname__"), natives.members(np.ndarray, "base")


class Record(NamedTuple):
    """Named places, of which those count that the scope names. `kinds` are the classes or the module they belong to."""

    table: Mapping[str, Any]
    holder: Callable[[str], Holder]
    kinds: tuple[Any, ...]
    is_instance: bool = False
    names_all: bool = False


def parts_of(reached: ReachedState, value: Any, cls: type) -> list[Any]:
    """What an object consists of."""
    if cls in _PLAIN_CONTAINERS:
        return _open_container(reached, value, cls)
    if str(home_of(value)).startswith("numpy"):
        reached.walk(reached.name(holders.Reading(natives.numpy_settings, ())))
    if cls in PARTS:
        is_guarded = cls is not types.MethodWrapperType or value.__name__ not in trust.REFLECTING
        return [getattr(value, name) for name in PARTS[cls]] if is_guarded else reached.only_identity(value, False)
    if cls is types.FunctionType:
        return _open_function(reached, value)
    if cls is types.BuiltinFunctionType:
        if value in (sys.exc_info, sys.exception):
            return [value.__name__, *reached.hold(holders.Reading(sys.exception, ()))]
        if value.__self__ is None or isinstance(value.__self__, types.ModuleType):
            return reached.only_identity(value, value.__module__ is None or trust.is_pure(value))
        is_reflecting = value.__name__ in trust.REFLECTING
        return reached.only_identity(value, False) if is_reflecting else [value.__name__, value.__self__]
    if issubclass(cls, type | types.ModuleType):
        return _open_namespace(reached, value, cls)
    if cls is Generator:
        return [value.device, value is default_for(value.device)]
    is_closed = trust.is_native(cls) and cls not in trust.OPENED
    return (_open_native if is_closed else _open_instance)(reached, value, cls)


def _open_native(reached: ReachedState, value: Any, cls: type) -> list[Any]:
    if cls is weakref.ref:
        return [value()]
    if cls in natives.VIEWS:
        return gc.get_referents(value)
    if cls is operator.itemgetter:
        return list(value.__reduce__()[1])
    if issubclass(cls, tuple):
        return _open_container(reached, value, cls)
    if cls is contextvars.ContextVar:
        return [*reached.only_identity(value), *reached.hold(holders.Reading(natives.value_of, (value,)))]
    if cls is natives.LRU_CACHE and hasattr(value.__wrapped__, "__code__") and value.cache_info().maxsize != 0:
        reached.caches.append(value)
        reached.hold(holders.Reading(natives.misses_of, (value,)))  # no part of the key, but a reason to walk again
        return [*reached.only_identity(value), *_open_attributes(reached, value), *entries_of(reached, value)]
    if cls is types.MemberDescriptorType and reached.grows:
        reached.scope.names[value.__name__] = None
    if cls is np.ndarray and value.nbytes <= COMPARED_BYTES and not value.dtype.hasobject:
        reached.arrays.append(value)
        form = value.shape, value.strides, value.dtype.str, value.flags.writeable, value.tobytes()
        return [*form, *_open_members(reached, value, _OF_ARRAY)]
    return reached.only_identity(value, trust.is_constant(value))


def _open_members(reached: ReachedState, value: Any, members: dict[str, Any]) -> list[Any]:
    return reached.record(Record(members, lambda name: holders.Slot(value, members[name]), ()))


def _open_attributes(reached: ReachedState, value: Any, names_all: bool = False) -> list[Any]:
    attributes = attributes_of(value)
    holder = functools.partial(holders.Variable, attributes)
    return reached.record(Record(attributes, holder, type(value).__mro__, True, names_all))


def entries_of(reached: ReachedState, cache: Any, renew: bool = False) -> list[Any]:
    """The keys that an `lru_cache` had when the trace used it, and their results. Others change nothing."""
    table, results = natives.entries_of(cache)
    if reached.grows and (renew or id(cache) not in reached.scope.caches):
        reached.scope.caches[id(cache)] = list(table)
    keys = reached.scope.caches.get(id(cache), ())
    for key in keys:
        reached.name(holders.Variable(table, key))
    return [part for key in keys for part in (key, results.get(key, MISSING))]


def _open_function(reached: ReachedState, function: types.FunctionType) -> list[Any]:
    home, parts = home_of(function), _open_attributes(reached, function)
    if (origin := origin_of(home)) is Origin.TRUSTED:
        if not home.startswith("tshim") or hasattr(function, "overloads") or not function.__closure__:
            return [*reached.only_identity(function, trust.is_pure(function)), *parts]
        wrapped = [holders.Slot(cell, _CELL).contents()[0] for cell in function.__closure__]
        wrapped = [each for each in wrapped if callable(each) and type(each) is not types.BuiltinMethodType]
        return [function.__code__, *wrapped, *parts]
    reached.key.append(id(function.__globals__))
    parts += _open_members(reached, function, _OF_FUNCTION) if origin is Origin.USER else []
    if id(function.__code__) in reached.scope.codes:
        return [*parts, *parts_of_running(reached, function)]
    if reached.grows:
        reached.not_run.setdefault(id(function.__code__), []).append(function)
    return [*parts, function.__code__]


def parts_of_running(reached: ReachedState, function: types.FunctionType) -> list[Any]:
    """The parts of a function that matter only once its code has run."""
    reached.closures.add(id(function.__code__))
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

    def of_cell(name: str) -> Holder:
        holder = holders.Slot(cells[name], _CELL)
        holder.label = name
        return holder

    is_own = origin_of(home_of(function)) is Origin.OWN
    held = (reached.hold(holders.Slot(function, each)) for each in _OF_RUNNING.values() if not is_own)
    return [
        function.__code__,
        *itertools.chain(*held),
        *(reached.record(Record(cells, of_cell, ())) if cells else ()),
    ]


def _open_namespace(reached: ReachedState, value: Any, cls: type) -> list[Any]:
    is_class, home = issubclass(cls, type), str(home_of(value))
    if is_class and (trust.is_native(value) or (origin_of(home) is Origin.TRUSTED and value is not Tensor)):
        return reached.only_identity(value, trust.is_pure(value))
    reached.only_identity(value)
    if not is_class and home.startswith("tshim._"):
        return []
    if reached.grows:
        reached.scope.namespaces[id(value)] = value
    if not is_class:
        return [
            *reached.record(Record(vars(value), functools.partial(holders.Variable, vars(value)), (value, object))),
            cls,
        ]
    bases = reached.hold(holders.Slot(value, vars(type)["__bases__"]))[0]
    holder = functools.partial(holders.ClassAttribute, value)
    classes = [each for each in (*bases, cls) if not trust.is_native(each)]
    for member in _OF_CLASS.values() if origin_of(home) is Origin.USER else ():
        classes += reached.hold(holders.Slot(value, member))
    return [*reached.record(Record(vars(value), holder, (value, object))), *classes]


def _open_container(reached: ReachedState, value: Any, cls: type) -> list[Any]:
    if issubclass(cls, dict):
        if value is sys.modules:
            return reached.only_identity(value, False)
        parts = reached.hold(holders.Mapping(value))
        for position, name in enumerate(value if _is_parameter_group(value) else (), len(parts) // 2):
            if is_hyperparameter(parts[position]):
                reached.hyperparameters.append((value, name))
                parts[position] = range(np.size(parts[position]))  # which no number equals
        for position in range(len(parts) // 2):  # a native class as a key is only looked up
            if type(parts[position]) is type and trust.is_native(parts[position]):
                reached.key.append(parts[position])
                parts[position] = None
        is_default = issubclass(cls, collections.defaultdict)
        return [*parts, *reached.hold(holders.Slot(value, _FACTORY))] if is_default else parts
    if issubclass(cls, list | set | collections.deque):
        return [*reached.hold(holders.Items(value)), value.maxlen if issubclass(cls, collections.deque) else None]
    for base in (tuple, frozenset):
        if issubclass(cls, base):
            return list(base.__iter__(value))  # type: ignore[attr-defined]
    return []


def _open_instance(reached: ReachedState, value: Any, cls: type) -> list[Any]:
    home = str(true_module(cls))
    if origin_of(home) is Origin.TRUSTED or cls is object:
        reached.only_identity(value, trust.is_constant(value))
        if home == "typing" and cls.__dictoffset__:
            return [vars(value).get("__args__"), vars(value).get("__metadata__")]
        return _open_container(reached, value, cls) if issubclass(cls, tuple) else []
    bases, slots = natives.layout_of(cls)
    if weakref.ref in bases:
        return [weakref.ref.__call__(value)]
    if not (trust.OPENED.issuperset(bases) or issubclass(cls, tuple)) or hasattr(cls, "__array_interface__"):
        return reached.only_identity(value, False)
    if issubclass(cls, enum.Enum | logging.Logger):
        reached.only_identity(value)
    parts = _open_container(reached, value, cls)
    for base in bases:
        parts += [getattr(value, name) for name in PARTS.get(base, ())]
        parts += [base.__repr__(value)] if base in (int, float, complex, str, bytes) else []
    if cls not in bases:
        parts.append(cls)
    if slots:
        parts += _open_members(reached, value, {slot.__name__: slot for slot in slots})
        if any((id(base), True) in reached.scope.reflected for base in cls.__mro__):
            parts += [part for slot in slots for part in reached.name(holders.Slot(value, slot))]
    if issubclass(cls, threading.local):  # each thread has a dict of its own
        reached.hold(holders.Reading(attributes_of, (value,)))
    elif not cls.__dictoffset__:
        return parts
    elif cls not in bases:
        reached.instances.append(value)
    if "__array_interface__" in dict.keys(attributes_of(value)):
        reached.unguarded.append(value)
    # A namespace's native methods read all its attributes, and the runtime those of quantized weights.
    return [*parts, *_open_attributes(reached, value, types.SimpleNamespace in bases or home == "tshim.classes")]


def _is_parameter_group(value: dict[Any, Any]) -> bool:
    params = value.get("params") if type(value) is dict else None
    return type(params) is list and (not params or isinstance(params[0], Tensor))
