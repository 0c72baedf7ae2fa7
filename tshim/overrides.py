"""Taking over public functions with `__torch_function__`."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Self

import tshim
from tshim._core.packages import upward
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._dispatch import overrides

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "get_overridable_functions",
    "get_testing_overrides",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]


class TorchFunctionMode:
    """A context in which `__torch_function__` gets every public call. The mode is off while it handles one."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define __torch_function__")

    def __enter__(self) -> Self:
        overrides.OVERRIDES.set((*state.modes, self))
        return self

    def __exit__(self, *exception: object) -> None:
        overrides.OVERRIDES.set(state.modes[:-1])


class BaseTorchFunctionMode(TorchFunctionMode):
    """The mode that changes nothing."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether one of these values, or a mode, would take over a call."""
    return overrides.takers(relevant_args, {}) is not None


def has_torch_function_variadic(*values: Any) -> bool:
    """`has_torch_function(values)`."""
    return has_torch_function(values)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Give a call of `public_api` to the mode, or to those of `relevant_args` that override."""
    return overrides.hand_over(public_api, overrides.takers(relevant_args, {}) or [], args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[..., Any]:
    """A decorator that makes a function overridable by the arguments that `dispatcher` picks."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            found = overrides.takers(dispatcher(*args, **kwargs), {})
            return function(*args, **kwargs) if found is None else overrides.hand_over(call, found, args, kwargs)

        return call

    return decorate


def is_tensor_like(inp: Any) -> bool:
    """Whether this is a tensor, or has a `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


@functools.cache
def _named() -> dict[Any, dict[str, Callable[..., Any]]]:
    modules = tshim, upward.nn_functional, tshim.linalg, tshim.fft, tshim.special
    found = {}
    owner: Any
    for owner in (*modules, Tensor):
        prefix = "torch.Tensor" if owner is Tensor else owner.__name__.replace("tshim", "torch")
        found[owner] = {
            f"{prefix}.{name}": f for name, f in vars(owner).items() if getattr(f, "is_overridable", None) is True
        }
    return found


def get_overridable_functions() -> dict[Any, list[Callable[..., Any]]]:
    """The functions that can be taken over, by the module or class that has them."""
    return {owner: list(functions.values()) for owner, functions in _named().items()}


class _Dummy:
    """Returns -1. It has a function's signature, which for an operator is that of its overload with most arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.__name__ = function, function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> int:
        return -1

    @property
    def __signature__(self) -> inspect.Signature:
        overloads = [each for each in upward.operator_signatures(self._function) or () if "out" not in each.parameters]
        return max(overloads or [inspect.signature(self._function)], key=lambda each: len(each.parameters))


def get_testing_overrides() -> dict[Callable[..., Any], Callable[..., int]]:
    """For each function that can be taken over, one with the same parameters that returns -1."""
    return {function: _Dummy(function) for functions in _named().values() for function in functions.values()}


def resolve_name(f: Any) -> str | None:
    """The public name of an overridable function."""
    return next((name for functions in _named().values() for name, other in functions.items() if other is f), None)


def is_tensor_method_or_property(func: Callable[..., Any]) -> bool:
    """Whether this is one of Tensor's methods."""
    return any(func is method for method in _named()[Tensor].values())


def get_default_nowrap_functions() -> set[Callable[..., Any]]:
    """The getters whose results a subclass leaves as they are."""
    return {vars(Tensor)[name].__get__ for name in ("_base", "grad")}
