"""Calling an entry of the operator table as TorchScript does, with integers for dtypes, layouts and memory formats."""

from collections.abc import Callable, Sequence
from typing import Any

from tshim._core.device import device
from tshim._core.generator import Generator
from tshim._core.tensor import Tensor
from tshim._dispatch.dispatch import function_of
from tshim._registry.schema import REQUIRED, Argument
from tshim._registry.table import Entry
from tshim.classes import ScriptObject
from tshim.jit._torchscript._runtime import Run
from tshim.jit._torchscript._values import ENUM_CLASSES, ENUMS, NUMBERS, from_number

# An operator as the compiler calls it.
Operator = Callable[[Run, list[Any], dict[str, Any]], Any]

_EXACT: dict[str, tuple[type, ...]] = {"int": (int,), "float": (float,), "bool": (bool,), "str": (str,)}
_EXACT |= {"Scalar": (int, float, complex, bool), "Device": (device,), "Generator": (Generator,)}
_EXACT |= {"ScriptObject": (ScriptObject,), **dict.fromkeys(ENUMS, (int,))}
# What is tried if no overload takes the arguments as they are.
_LOOSE: dict[str, tuple[type, ...]] = {"int": (bool,), "float": (int,), "bool": (int,), "Device": (str,)}


def signature(args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """All that the choice of an overload depends on. A list has elements of one type, or None."""
    values = (*args, *kwargs.values())
    return (*[(x[0].__class__,) if type(x) is list and x else x.__class__ for x in values], *kwargs)


def _takes_item(kind: str, value: Any, loosely: bool) -> bool:
    if kind == "Tensor":
        return isinstance(value, Tensor)
    return value.__class__ in _EXACT.get(kind, ()) or (loosely and value.__class__ in _LOOSE.get(kind, ()))


def _takes(argument: Argument, value: Any, loosely: bool) -> bool:
    if value is None:
        return argument.optional
    if not argument.is_list:
        return _takes_item(argument.type, value, loosely)
    if not isinstance(value, (list, tuple)):
        return loosely and argument.length is not None and _takes_item(argument.type, value, loosely)
    return not value or (argument.gaps and value[0] is None) or _takes_item(argument.type, value[0], loosely)


def _places(entry: Entry, args: list[Any], kwargs: dict[str, Any], loosely: bool) -> dict[Any, Argument] | None:
    """The schema's argument for each position and keyword of the call, or None if the entry does not take it."""
    arguments = entry.schema.arguments
    named = {each.name: each for each in arguments[len(args) :]}
    if len(args) > sum(not each.keyword_only for each in arguments) or not kwargs.keys() <= named.keys():
        return None
    if any(each.default is REQUIRED and name not in kwargs for name, each in named.items()):
        return None
    places: dict[Any, Argument] = dict(enumerate(arguments[: len(args)])) | {name: named[name] for name in kwargs}
    values = (*args, *kwargs.values())
    return places if all(_takes(*pair, loosely) for pair in zip(places.values(), values, strict=True)) else None


def _result(value: Any, declared: Argument) -> Any:
    if declared.is_list and value is not None:
        return list(value)
    return NUMBERS[value] if type(value) in ENUM_CLASSES else value


def _conversion(argument: Argument, value: Any) -> Callable[[Any], Any] | None:
    if argument.type in ENUMS:
        return lambda number: from_number(argument.type, number)
    if argument.type in ("int", "bool") and value.__class__ in _LOOSE[argument.type]:
        return int if argument.type == "int" else bool
    return None


def _caller(entry: Entry, places: dict[Any, Argument], values: Sequence[Any]) -> Operator:
    function, returns = function_of(entry), entry.schema.returns
    pairs = zip(places.items(), values, strict=True)
    conversions = [(place, found) for (place, argument), value in pairs if (found := _conversion(argument, value))]
    written = [place for place, argument in places.items() if argument.written]

    def call(run: Run, args: Any, kwargs: Any) -> Any:
        for place, convert in conversions:
            given = args if type(place) is int else kwargs
            given[place] = convert(given[place])
        for place in written:
            target = (args if type(place) is int else kwargs)[place]
            for tensor in target if isinstance(target, (list, tuple)) else () if target is None else [target]:
                run.forget(tensor)
        result = function(*args, **kwargs)
        if len(returns) == 1:
            return _result(result, returns[0])
        return tuple(map(_result, result, returns)) if returns else None

    return call


def choose(entries: Sequence[Entry], args: list[Any], kwargs: dict[str, Any]) -> Operator | None:
    """The first overload that takes calls with the signature of this one."""
    for loosely in (False, True):
        for entry in entries:
            if (places := _places(entry, args, kwargs, loosely)) is not None:
                return _caller(entry, places, (*args, *kwargs.values()))
    return None
