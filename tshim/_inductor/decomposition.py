"""The forms in which Inductor would compile custom operators. `compile` traces an operator's own kernel instead."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

decompositions: dict[Any, Callable[..., Any]] = {}


def register_decomposition(ops: Any) -> Callable[[F], F]:
    """A decorator that records a function which computes the same as these operators."""

    def register(function: F) -> F:
        decompositions.update(dict.fromkeys(ops if isinstance(ops, list | tuple) else [ops], function))
        return function

    return register
