"""What a traced function has done to Python's state and to tshim's settings, and undoing that."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tshim._capture.tracing import holders, modes, natives
from tshim._capture.tracing.holders import MISSING, Holder
from tshim._capture.tracing.mutations import Mutations
from tshim._capture.tracing.numbers import Live, Numbers, floats_in
from tshim._capture.tracing.reached import ReachedState
from tshim._capture.tracing.regions import Region
from tshim._core.state import Unguarded
from tshim._core.tensor import Tensor
from tshim._core.trees import tensors_in

# Readings that may differ while a function runs, and are no effects of it.
_PASSING = natives.misses_of, sys.exception


class NotYet(Unguarded):
    """An obstacle of this call alone."""


@dataclasses.dataclass(slots=True)
class _Entry:
    """A holder's contents outside the trace, and as the trace began with them, which is with stand-ins for floats."""

    holder: Holder
    real: list[Any]
    traced: list[Any]


class Prepared(list[tuple[Holder, list[Any]]]):
    """Places that were filled ahead of a call, with what they held."""

    def undo(self) -> None:
        while self:
            holder, contents = self.pop()
            holder.assign(contents)


class Effects:
    def __init__(self, reached: ReachedState, numbers: Numbers, regions: dict[int, Region]) -> None:
        self.reached, self.numbers, self.regions = reached, numbers, regions
        self.modes = modes.current()
        self._entries: list[_Entry] = []
        self._by_owner: dict[int, list[_Entry]] = {}
        self._arrays: list[tuple[np.ndarray[Any, Any], bytes]] = []
        # The tensors that have no attributes, and the caches by the code that fills them, with their counts of misses.
        self._bare: list[Tensor] = []
        self._caches: dict[types.CodeType, dict[Any, int]] = {}
        self._tensors = self._replaced = self._objects = 0
        self.mutations = Mutations()

    def is_too_late(self) -> bool:
        """Whether the walk has just found all of a dict, or a key of one, that the function has changed already."""
        for holder in self.reached.holders[len(self._entries) :]:
            for entry in self._by_owner.get(id(holder.owner), ()):
                if (holder.views() or entry.holder.views()) and not _same(entry.traced, entry.holder.contents()):
                    return True
        return False

    def take_in(self) -> None:
        """Note how things stand in whatever the walk has found since the last time, and put in stand-ins for floats."""
        reached = self.reached
        fresh = reached.holders[len(self._entries) :]
        before = [holder.contents() for holder in fresh]
        for group, name in reached.hyperparameters[self._replaced :]:
            live = [self.numbers.stand_in((id(group), name, n), x) for n, x in enumerate(floats_in(group[name]))]
            group[name] = tuple(live) if type(group[name]) is tuple else live[0]
        self._entries += [_Entry(holder, real, holder.contents()) for holder, real in zip(fresh, before, strict=True)]
        for entry in self._entries[len(self._entries) - len(fresh) :]:
            self._by_owner.setdefault(id(entry.holder.owner), []).append(entry)
        self._arrays += [(array, array.tobytes()) for array in reached.arrays[len(self._arrays) :]]
        self._bare += [tensor for tensor in reached.tensors[self._tensors :] if not vars(tensor)]
        self._tensors, self._replaced = len(reached.tensors), len(reached.hyperparameters)
        self.mutations.note_reached(reached.objects[self._objects :])
        self._objects = len(reached.objects)
        for cache in reached.caches:
            self._caches.setdefault(cache.__wrapped__.__code__, {}).setdefault(cache, natives.misses_of(cache))

    def missed_cache(self, code: types.CodeType) -> Any:
        """The `lru_cache` that has called this code to fill it, if one has."""
        for cache, misses in self._caches.get(code, {}).items():
            if cache.cache_info().misses != misses:
                self._caches[code][cache] = cache.cache_info().misses
                return cache
        return None

    def refuses_to_fill(self, cache: Any, arguments: Iterable[Any]) -> Unguarded | None:
        """Why the function behind a cache cannot run outside the trace now."""
        if tensors_in(list(arguments)):
            return Unguarded(f"it calls the cached function `{cache.__name__}` with a tensor")
        if any(region.written for region in self.regions.values()):
            return NotYet(f"it fills the cache of `{cache.__name__}`")
        return None

    @contextlib.contextmanager
    def keeping(self, undo: Prepared) -> Iterator[list[Holder]]:
        """What changes in this block is no effect of the function. Gives the places that had a value, and changed."""
        before, altered = [entry.holder.contents() for entry in self._entries], list[Holder]()
        try:
            yield altered
        finally:
            for entry, old in zip(self._entries, before, strict=False):
                if type(entry.holder) is not holders.Reading and not _same(old, now := entry.holder.contents()):
                    altered += [] if old and old[0] is MISSING else [entry.holder]
                    undo.append((entry.holder, entry.real))
                    if _same(old, entry.real):
                        entry.real = entry.traced = now
                    self.reached.walk(now)

    def _own(self) -> Iterator[tuple[_Entry, list[Any], list[Any]]]:
        """The entries that have changed: with what the function left in each, and what is to be there without it."""
        for entry in self._entries:
            if _same(entry.real, entry.traced) and _same(entry.real, entry.holder.contents()):
                continue
            holder, now = entry.holder, entry.holder.contents()
            if type(holder) is holders.Reading and holder.owner in _PASSING:
                continue
            if isinstance(holder, holders.Variable | holders.ClassAttribute):
                is_whole = self.reached.place_of(holder.owner) is not None and type(holder) is holders.Variable
                if not (is_whole or holder.name in self.reached.scope.assigned):
                    yield entry, entry.traced, now  # another thread has changed it
                    continue
            elif holder.views() and not self.mutations.may_be_own(holder.owner, not _same(entry.real, entry.traced)):
                yield entry, entry.traced, [_plain(each, entry) for each in now]
                continue
            yield entry, now, entry.real

    def changes(self) -> list[tuple[Holder, list[Any], list[Any]]]:
        """The holders that the function changed, with their old and new contents."""
        return [(entry.holder, entry.traced, now) for entry, now, _ in self._own() if not _same(entry.traced, now)]

    def is_disturbed(self) -> bool:
        """Whether another thread has changed what the function reaches."""
        return any(not _same(entry.real, left) for entry, _, left in self._own())

    def unrepeatable(self) -> str | None:
        """An effect that a program cannot repeat, if there is one."""
        if any(array.tobytes() != seen for array, seen in self._arrays):
            return "it writes to a NumPy array"
        if any(type(holder) is holders.Reading for holder, _, _ in self.changes()):
            return "it changes a setting of Python's or of NumPy's"
        if any(map(vars, self._bare)):
            return "it gives an attribute to a tensor from outside it"
        if modes.current()[1:] != self.modes[1:]:
            return "it leaves a setting changed, such as the default dtype, autocast or the precision of products"
        return None

    def roll_back(self) -> None:
        for entry, _, left in reversed(list(self._own())):
            if type(entry.holder) is not holders.Reading and not _same(left, entry.holder.contents()):
                entry.holder.assign(left)
        for array, seen in self._arrays:
            if array.tobytes() != seen:
                array[...] = np.frombuffer(seen, array.dtype).reshape(array.shape)
        for tensor in self._bare:
            vars(tensor).clear()
        modes.restore(self.modes)


def _plain(value: Any, entry: _Entry) -> Any:
    """What an item of a parameter group was before a stand-in took its place."""
    if type(floats_in(value)[0]) is not Live:
        return value
    return next((real for real, traced in zip(entry.real, entry.traced, strict=True) if traced is value), value)


def _same(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))
