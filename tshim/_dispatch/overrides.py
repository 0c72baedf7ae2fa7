"""`__torch_function__`: letting modes, tensor subclasses and tensor-like objects take over a public call."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

from tshim._core import dtypes
from tshim._core.device import device
from tshim._core.stack import Call, Interpreter, Rest, is_watched, with_brought
from tshim._core.state import ANY_STACK, state
from tshim._core.tensor import Tensor
from tshim._dispatch.call_forms import FORMS, METHODS_OF_OPERATORS
from tshim._registry.leaves import PLAIN_TENSORS

F = TypeVar("F", bound=Callable[..., Any])
_HARMLESS = {int, float, bool, str, slice, type(None), type(...), dtypes.dtype, device}


class _Overrides(Interpreter[tuple[Any, ...]]):
    """The setting is the open modes. An argument whose class overrides brings it too."""

    rank, stages, setting = 1, ("function",), "modes"

    def interpret(self, call: Call, rest: Rest) -> Any:
        found = takers(call.args, call.kwargs)
        if found is None:
            return rest(call)
        if method := METHODS_OF_OPERATORS.get(call.target):
            try:
                return hand_over(method, found, call.args, call.kwargs)
            except TypeError:
                return NotImplemented  # Python then asks the other operand
        form = FORMS.get(call.target)
        return hand_over(call.target, found, *(form(call.args, call.kwargs) if form else (call.args, call.kwargs)))


OVERRIDES = _Overrides()


def brought_by_classes(values: Iterable[Any]) -> int:
    """The bits of the interpreters that these arguments bring by a `__torch_function__` or `__torch_dispatch__`."""
    bits = 0
    for value in _unusual(values, []):
        bits |= OVERRIDES.bit * overrides(type(value)) | (value._brings if isinstance(value, Tensor) else 0)
    return bits


def _unusual(values: Iterable[Any], found: list[Any]) -> list[Any]:
    """The values, and the items of lists and tuples among them, whose class may want a say in a call."""
    for value in values:
        cls = type(value)
        if cls is list or cls is tuple:
            _unusual(value if value and type(value[0]) is not float else (), found)
        elif cls not in PLAIN_TENSORS and cls not in _HARMLESS:
            found.append(value)
    return found


def offer(function: Any, run: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`run(*args, **kwargs)`, as a call of the public `function`."""
    brought = brought_by_classes((*args, *kwargs.values()) if kwargs else args)
    if (brought or ANY_STACK) and is_watched(brought):
        run = getattr(run, "as_operators", run)
    rest = with_brought(brought).get("function") if brought or ANY_STACK else None
    return run(*args, **kwargs) if rest is None else rest(Call("function", function, run, args, kwargs))


def shortcut_for(as_operators: Callable[..., Any]) -> Callable[[F], F]:
    """Mark a method as a quicker way to do what these operators do. They run instead for whoever watches operators."""

    def mark(method: F) -> F:
        vars(method)["as_operators"] = as_operators
        return method

    return mark


def disabled(func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
    """As a class's `__torch_function__`, this makes its instances behave as plain tensors."""
    with switched_off():
        return func(*args, **(kwargs or {}))


def overrides(cls: type) -> bool:
    return cls not in PLAIN_TENSORS and getattr(cls, "__torch_function__", disabled) is not disabled


@contextlib.contextmanager
def switched_off(modes_too: bool = False) -> Iterator[None]:
    outer, state.subclasses = state.subclasses, False
    try:
        with OVERRIDES.using(()) if modes_too else contextlib.nullcontext():
            yield
    finally:
        state.subclasses = outer


def takers(args: Iterable[Any], kwargs: dict[str, Any]) -> list[Any] | None:
    """An argument of each class that overrides, with subclasses before their bases. None if no mode does either."""
    found: list[Any] = []
    for value in _unusual((*args, *kwargs.values()), []) if state.subclasses else ():
        if overrides(cls := type(value)) and cls not in map(type, found):
            found.insert(next((n for n, other in enumerate(found) if issubclass(cls, type(other))), len(found)), value)
    return found if found or state.modes else None


def hand_over(func: Any, found: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    types, modes = tuple(map(type, found)), state.modes
    if modes:
        with OVERRIDES.using(modes[:-1]):
            result = modes[-1].__torch_function__(func, types, tuple(args), kwargs)
        if result is not NotImplemented:
            return result
    for value in found:
        result = value.__torch_function__(func, types, tuple(args), kwargs)
        if result is not NotImplemented:
            return result
    name = getattr(func, "__name__", repr(func))
    if name.startswith("__"):
        return NotImplemented
    raise TypeError(f"no implementation found for '{name}' on types that implement __torch_function__: {list(types)}")


def overridable(function: F, by_subclasses: bool = True) -> F:
    """A function written in Python, as a public one that can be taken over.

    Without `by_subclasses`, as for a constructor, a tensor of a subclass is mere data.
    """
    if getattr(function, "is_overridable", False):
        return function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (kwargs or (ANY_STACK and state.stack)):
            for value in args:
                if type(value) not in PLAIN_TENSORS and type(value) not in _HARMLESS:
                    break
            else:
                return function(*args)
        found = None if by_subclasses else takers(args, kwargs)
        if found and all(isinstance(each, Tensor) for each in found):
            with switched_off():
                return offer(call, function, args, kwargs)
        return offer(call, function, args, kwargs)

    call.is_overridable = True  # type: ignore[attr-defined]
    return cast(F, call)


def publish(namespace: dict[str, Any], names: Iterable[str], by_subclasses: bool = True) -> None:
    """Make the functions of these names overridable."""
    for name in names:
        if type(namespace[name]) is type(publish):
            inner, namespace[name] = namespace[name], overridable(namespace[name], by_subclasses)
            if namespace[name] is not inner:
                namespace[name].__module__ = namespace["__name__"]  # where pickle looks for it


def subclass_default(cls: type[Tensor], func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """What a subclass inherits: run the function, and make the tensors that it returns instances of `cls`."""
    if not all(issubclass(cls, other) for other in types):
        return NotImplemented
    with switched_off():
        return _as_class(func(*args, **(kwargs or {})), cls)


def _as_class(value: Any, cls: type[Tensor]) -> Any:
    if isinstance(value, Tensor):
        return value if isinstance(value, cls) else value.as_subclass(cls)
    if isinstance(value, (tuple, list)) and any(isinstance(item, (Tensor, tuple, list)) for item in value):
        return getattr(type(value), "_make", type(value))([_as_class(item, cls) for item in value])
    return value
