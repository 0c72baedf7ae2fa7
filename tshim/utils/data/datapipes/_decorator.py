"""Decorators that register DataPipes and check them."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tshim.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe

_switches = {"determinism": False, "validation": True}


class functional_datapipe:
    """Class decorator: make the pipe a method, of this name, on every pipe of its kind."""

    def __init__(self, name: str, enable_df_api_tracing: bool = False) -> None:
        self.name, self.enable_df_api_tracing = name, enable_df_api_tracing

    def __call__(self, cls: Any) -> Any:
        pipe = getattr(cls, "__self__", cls)
        pipe = pipe.cls if isinstance(pipe, non_deterministic) else pipe
        if not (isinstance(pipe, type) and issubclass(pipe, (IterDataPipe, MapDataPipe))):
            raise TypeError("`functional_datapipe` can only decorate an IterDataPipe or a MapDataPipe")
        kind = IterDataPipe if issubclass(pipe, IterDataPipe) else MapDataPipe
        kind.register_datapipe_as_function(self.name, cls, self.enable_df_api_tracing)
        return cls


class _Switch:
    """Takes effect when it is made, and is undone at the end of a `with` block."""

    def __init__(self, name: str, value: bool) -> None:
        self._name, self.prev = name, _switches[name]
        _switches[name] = value

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        _switches[self._name] = self.prev


class guaranteed_datapipes_determinism(_Switch):
    """Within it, making a `non_deterministic` pipe raises."""

    def __init__(self) -> None:
        super().__init__("determinism", True)


class runtime_validation_disabled(_Switch):
    """Within it, `runtime_validation` checks nothing."""

    def __init__(self) -> None:
        super().__init__("validation", False)


class non_deterministic:
    """Marks a pipe class. Given a function instead, that is asked whether the pipe's arguments make it so."""

    def __init__(self, arg: Any) -> None:
        if not callable(arg):
            raise TypeError(f"{arg!r} can not be decorated by non_deterministic")
        self.cls: Any = self._checked(arg) if isinstance(arg, type) else None
        self.deterministic_fn = None if isinstance(arg, type) else arg

    @staticmethod
    def _checked(cls: Any) -> Any:
        if not (isinstance(cls, type) and issubclass(cls, IterDataPipe)):
            raise TypeError(f"only an IterDataPipe can be decorated with `non_deterministic`, not {cls!r}")
        return cls

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.cls is None:
            self.cls = self._checked(*args)
            return self.deterministic_wrapper_fn
        return self.deterministic_wrapper_fn(*args, **kwargs)

    def deterministic_wrapper_fn(self, *args: Any, **kwargs: Any) -> Any:
        varies = True if self.deterministic_fn is None else self.deterministic_fn(*args, **kwargs)
        if not isinstance(varies, bool):
            raise TypeError(f"the function given to `non_deterministic` must return a bool, not {type(varies)}")
        if varies and _switches["determinism"]:
            raise TypeError(f"{self.cls.__name__} is non-deterministic, and 'guaranteed_datapipes_determinism' is set")
        return self.cls(*args, **kwargs)


def _item_type(cls: Any) -> Any:
    """The `T` of the `IterDataPipe[T]` that a class or hint is, or derives from."""
    hints = [cls, *(base for each in getattr(cls, "__mro__", ()) for base in vars(each).get("__orig_bases__", ()))]
    return next((typing.get_args(hint)[0] for hint in hints if typing.get_origin(hint) is IterDataPipe), Any)


def _choices(hint: Any) -> tuple[Any, ...]:
    """The alternatives that a hint allows. Empty if it allows anything."""
    if isinstance(hint, typing.TypeVar):
        hints = hint.__constraints__ or ((hint.__bound__,) if hint.__bound__ else ())
        return tuple(choice for each in hints for choice in _choices(each))
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return typing.get_args(hint)
    return () if hint is Any else (type(None) if hint is None else hint,)


def _is_subtype(narrow: Any, wide: Any) -> bool:
    def fits(one: Any, other: Any) -> bool:
        parts, wanted = typing.get_args(one), typing.get_args(other)
        if not issubclass(typing.get_origin(one) or one, typing.get_origin(other) or other):
            return False
        if not wanted or ... in wanted:
            return all(part is ... or _is_subtype(part, wanted[0]) for part in parts) if wanted else True
        return len(parts or wanted) == len(wanted) and all(map(_is_subtype, parts or [Any] * len(wanted), wanted))

    allowed, given = _choices(wide), _choices(narrow)
    return not allowed or (bool(given) and all(any(fits(one, other) for other in allowed) for one in given))


def _is_instance(value: Any, hint: Any) -> bool:
    def fits(choice: Any) -> bool:
        parts = typing.get_args(choice)
        if not isinstance(value, typing.get_origin(choice) or choice):
            return False
        if parts and isinstance(value, Mapping):
            return all(all(map(_is_instance, pair, parts)) for pair in value.items())
        if parts and isinstance(value, tuple) and typing.get_origin(choice) is tuple and ... not in parts:
            return len(value) == len(parts) and all(map(_is_instance, value, parts))
        return not (parts and isinstance(value, (list, tuple, set))) or all(_is_instance(v, parts[0]) for v in value)

    return not _choices(hint) or any(map(fits, _choices(hint)))


def argument_validation(f: Callable[..., Any]) -> Callable[..., Any]:
    """Check that each argument annotated as `IterDataPipe[T]` is a pipe that declares items of type `T`."""
    signature, hints = inspect.signature(f), typing.get_type_hints(f)

    @functools.wraps(f)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            hint = hints.get(name)
            if (typing.get_origin(hint) or hint) is not IterDataPipe:
                continue
            if not isinstance(value, IterDataPipe):
                raise TypeError(f"Expected argument '{name}' as a IterDataPipe, but found {type(value)}")
            if not _is_subtype(_item_type(type(value)), _item_type(hint)):
                raise TypeError(f"argument '{name}' must give {_item_type(hint)}, not {_item_type(type(value))}")
        return f(*args, **kwargs)

    return checked


def runtime_validation(f: Callable[..., Any]) -> Callable[..., Any]:
    """On `__iter__`: check each item against the `T` of the class's `IterDataPipe[T]`."""
    if f.__name__ != "__iter__":
        raise TypeError(f"`runtime_validation` decorates `__iter__`, not {f.__name__}")

    @functools.wraps(f)
    def checked(self: Any) -> Iterator[Any]:
        hint = _item_type(type(self))
        for item in f(self):
            if _switches["validation"] and not _is_instance(item, hint):
                raise RuntimeError(f"Expected an instance as subtype of {hint}, but found {item!r}")
            yield item

    return checked
