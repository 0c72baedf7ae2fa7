"""The table of rules. A rule gets an operator's arguments as its schema lists them, with `Value`s for tensors."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tshim.onnx._builder import FLOAT32, INT32, Number, tensor

Function = TypeVar("Function", bound=Callable[..., Any])


class Example(NamedTuple):
    """What tshim's own operator did with the example. `dtype` is that of its first result."""

    arguments: list[Any]
    result: Any
    dtype: np.dtype


# By overload, such as `view.default`, or by base name for all the others. Results are cast to tshim's dtypes.
RULES: dict[str, Callable[..., Any]] = {}
EXAMPLE: contextvars.ContextVar[Example] = contextvars.ContextVar("example")
example = EXAMPLE.get


def rule(names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def rules(table: dict[str, Callable[..., Any]], promote: int = 0) -> None:
    """Register several. `promote` is the number of leading operands that are cast to the result's dtype."""
    for names, function in table.items():
        rule(names)(_promoting(function, promote) if promote else function)


def widened(dtype: np.dtype) -> np.dtype:
    """Runtimes do little arithmetic on bools and short integers. The cast back wraps as PyTorch does."""
    return INT32 if dtype.kind in "biu" and dtype.itemsize < 4 else dtype


def _promoting(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def promoted(*args: Any, **kwargs: Any) -> Any:
        dtype = widened(example().dtype)
        if dtype.itemsize == 2 and any(isinstance(each, (int, float, Number)) for each in args[:count]):
            dtype = FLOAT32  # PyTorch does not round a number to half precision first
        return function(
            *(None if each is None else tensor(each, dtype) for each in args[:count]), *args[count:], **kwargs
        )

    return promoted
