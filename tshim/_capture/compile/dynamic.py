"""Which sizes of a compiled function's arguments change from call to call."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

from tshim._core.sizes import Shape, wrap_dim
from tshim._core.tensor import Tensor
from tshim._execute.padding import history

# The attributes that hold a tensor's marked dimensions, as in PyTorch.
DYNAMIC, STATIC = "_dynamo_dynamic_indices", "_dynamo_static_indices"
# Shapes have come to stay, and get a program of their own, after so many calls, if that is one in four.
_STEADY = 100, 4
_DEEPEST, _MOST_KNOWN = 4, 1024
_CODE = type, types.FunctionType, types.ModuleType


def mark(tensor: Tensor, dims: Iterable[int], attribute: str) -> None:
    marks, dims = vars(tensor), {wrap_dim(dim, tensor.ndim) for dim in dims}
    marks.update({name: marks[name] - dims for name in (DYNAMIC, STATIC) if name in marks})
    marks[attribute] = marks.get(attribute, set()) | dims


def _tensors_in(values: Iterable[Any], depth: int) -> Iterator[Tensor]:
    """Those in containers too, and in the attributes of objects such as a cache or a batch, but not of modules."""
    for value in values:
        cls = type(value)
        if issubclass(cls, Tensor):
            yield value
        elif depth and issubclass(cls, (tuple, list, dict)):
            yield from _tensors_in(dict.values(value) if issubclass(cls, dict) else value, depth - 1)
        elif depth and cls.__dictoffset__ and not (issubclass(cls, _CODE) or hasattr(cls, "state_dict")):
            yield from _tensors_in(object.__getattribute__(value, "__dict__").values(), depth - 1)


class ArgumentSizes:
    """With `everything`, each size that no parameter has is taken to change."""

    def __init__(self, everything: bool) -> None:
        self.everything, self.calls = everything, 0
        # By the arguments' ranks: their sizes, with None for those that have changed.
        self._known: dict[Shape, list[int | None]] = {}
        self._shares: dict[Shape, history.Share] = collections.defaultdict(functools.partial(history.Share, *_STEADY))
        self._steady: set[Shape] = set()

    def changing(self, given: Iterable[Any]) -> set[int]:
        """Note a call that has no program, and give the values of its sizes that change."""
        tensors = [tensor for tensor in _tensors_in(given, _DEEPEST) if tensor._spec.kind is None]
        sizes = tuple([size for tensor in tensors for size in tensor._spec.shape])
        if max(len(self._known), len(self._shares)) > _MOST_KNOWN:
            self._known.clear()
            self._shares.clear()
        known = self._known.setdefault(tuple([tensor._spec.ndim for tensor in tensors]), list(sizes))
        known[:] = [old if old == new else None for old, new in zip(known, sizes, strict=True)]
        found, rest = set(), iter(known)
        for tensor in tensors:
            dynamic, static = (vars(tensor).get(name, ()) for name in (DYNAMIC, STATIC))
            for dim, size in enumerate(tensor._spec.shape):
                changes = next(rest) is None or dim in dynamic or (self.everything and size not in history.WIDTHS)
                if changes and size > 1 and dim not in static:
                    found.add(size)
        self.calls += 1
        if found and self._shares[sizes].add(self.calls):
            self._steady.add(sizes)
        return set() if sizes in self._steady or history.mode == "off" else found
