"""Splitting a call into a hashable key, its tensors and its numbers, and putting it together again."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tshim._core import dtypes, formats
from tshim._core.device import device
from tshim._core.sizes import Size, is_symbolic
from tshim._core.spec import Spec
from tshim._core.state import state
from tshim._core.tensor import Tensor

# Tensor classes that operators treat as Tensor itself.
PLAIN_TENSORS: set[type] = {Tensor}
_CONSTANTS = frozenset({type(None), bool, str, dtypes.dtype, device, formats.layout, formats.memory_format, type})
_SEQUENCES = frozenset({tuple, list, Size})


class TensorSlot(NamedTuple):
    position: int
    spec: Spec


class NumberSlot(NamedTuple):
    """A number, or any other object that is not part of the key, such as a generator."""

    position: int
    type: type


def flatten(value: Any, key: list[Any], tensors: list[Tensor], numbers: list[Any]) -> None:
    cls = type(value)
    if cls in _CONSTANTS:
        key.append((value,) if cls is type or cls is str else value)
    elif cls is int or cls is float:
        key.append(cls)
        numbers.append(value)
    elif cls in PLAIN_TENSORS:
        key.append(value._spec)
        tensors.append(value)
    elif cls in _SEQUENCES or isinstance(value, (tuple, list)):
        key.append((cls, len(value)))
        for item in value:
            flatten(item, key, tensors, numbers)
    elif isinstance(value, Tensor):
        key.append((cls, value._spec))
        tensors.append(value)
    else:
        plain = _plain(value)
        if plain is value:
            key.append(cls)
            numbers.append(value)
        else:
            flatten(plain, key, tensors, numbers)


def _plain(value: Any) -> Any:
    """NumPy scalars and subclasses of the built-in types, as the built-in type."""
    cls = type(value)
    if isinstance(value, np.generic) or (cls is np.ndarray and value.ndim == 0 and value.dtype.kind in "iu"):
        return value.item()
    if issubclass(cls, int):
        return operator.index(value) + 0
    if issubclass(cls, str):
        return str.__str__(value)
    # A trace's stand-in for a float, such as a learning rate, is that float in any other thread.
    return float(value) if issubclass(cls, float) or (hasattr(cls, "traced") and state.trace is None) else value


def describe(value: Any, tensors: list[Tensor], numbers: list[Any]) -> Any:
    """`value` with slots for the leaves that `flatten` takes out, and lists for its sequences."""
    if isinstance(value, (tuple, list)):
        return [describe(item, tensors, numbers) for item in value]
    key: list[Any] = []
    counts = len(tensors), len(numbers)
    flatten(value, key, tensors, numbers)
    if len(tensors) > counts[0]:
        return TensorSlot(counts[0], value._spec)
    if len(numbers) > counts[1]:
        return NumberSlot(counts[1], int if is_symbolic(numbers[-1]) else numbers[-1].__class__)
    return key[0][0] if type(key[0]) is tuple else key[0]


def map_slots(tree: Any, change: Callable[[Any], Any]) -> Any:
    if type(tree) in (TensorSlot, NumberSlot):
        return change(tree)
    if type(tree) in (list, tuple):
        return type(tree)(map_slots(item, change) for item in tree)
    return tree


def slots_in(tree: Any) -> list[Any]:
    if type(tree) in (list, tuple):
        return [slot for item in tree for slot in slots_in(item)]
    return [tree] if type(tree) in (TensorSlot, NumberSlot) else []


class Applied(NamedTuple):
    """In a template: `function(*arguments)`, evaluated on each call."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...] = ()


# In a template: `xp`, and the list of all the call's tensors.
NAMESPACE: Any = object()
EVERY_TENSOR: Any = object()


class Template:
    """A tree with slots, turned into one Python function of (xp, tensors, numbers): walking it on each call is slow."""

    def __init__(self, tree: Any) -> None:
        self._constants: list[Any] = []
        source = self._source(tree)
        self.fill: Callable[[Any, Any, Any], Any] = _factory(source, len(self._constants))(*self._constants)
        # The reprs tell 1 from 1.0 and True, and 0.0 from -0.0.
        self.key = source, *self._constants, *(repr(c) for c in self._constants if isinstance(c, (int, float, complex)))

    def _source(self, tree: Any) -> str:
        cls = type(tree)
        if cls is TensorSlot or cls is NumberSlot:
            return f"{'t' if cls is TensorSlot else 'n'}[{tree.position}]"
        if cls is Applied:
            arguments = [*map(self._source, tree.arguments), *(f"{k}={self._source(v)}" for k, v in tree.keywords)]
            return f"{self._source(tree.function)}({', '.join(arguments)})"
        if cls is list or cls is tuple:
            items = "".join(f"{self._source(item)}, " for item in tree)
            return f"[{items}]" if cls is list else f"({items})"
        if tree is NAMESPACE or tree is EVERY_TENSOR:
            return "xp" if tree is NAMESPACE else "t"
        self._constants.append(tree)
        return f"k{len(self._constants) - 1}"


@functools.lru_cache(maxsize=4096)
def _factory(source: str, count: int) -> Any:
    # Only slot positions and parameter names reach the source. Values go in as constants.
    text = f"lambda {', '.join(f'k{n}' for n in range(count))}: lambda xp, t, n: {source}"
    return eval(compile(text, f"{__file__} (template)", "eval"))
