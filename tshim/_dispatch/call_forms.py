"""The form in which `__torch_function__` gets a call of an operator, or of a function that PyTorch writes in Python.

It is the same however the caller wrote the call, so libraries read `args[1]` or `kwargs["dim"]` without looking.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Arguments = tuple[Sequence[Any], dict[str, Any]]

FORMS: dict[Any, Callable[[Sequence[Any], dict[str, Any]], Arguments]] = {}
# The method that stands for each Python operator, such as `Tensor.add` for `Tensor.__add__`.
METHODS_OF_OPERATORS: dict[Any, Any] = {}
_signature = functools.cache(inspect.signature)


def _with_keywords(function: Any, count: int | None, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    bound = _signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    parameters = bound.signature.parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return bound.args, bound.kwargs
    if count is None:
        count = sum(each.default is each.empty for each in parameters)
    named = list(bound.arguments.items())
    return [value for _, value in named[:count]], dict(named[count:])


def hand_over_by_keyword(functions: Iterable[Any], positional: int | None = None) -> None:
    """Pass on so many arguments by position, by default those that are required, and every other by keyword."""
    for function in functions:
        if inspect.isfunction(function) and not hasattr(function, "overloads"):
            FORMS[function] = functools.partial(_with_keywords, function, positional)
