"""Checking, on every call, that what a function can reach has not changed."""

import functools
import itertools
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tshim._capture.tracing import holders
from tshim._capture.tracing.numbers import floats_in, is_hyperparameter
from tshim._capture.tracing.reached import ATOMS, ReachedState


class Weak(weakref.ref[Any]):
    """In a guarded state's list of objects, this stands for an instance."""

    __slots__ = ()


def _readers(held: list[holders.Holder]) -> tuple[list[Callable[[], Any]], list[Callable[[], Any]]]:
    """For the places that hold one value: calls that read several names of one table, and calls that read one."""
    by_owner: dict[int, list[holders.Holder]] = {}
    for holder in (holder for holder in held if not holder.views()):
        is_named = type(holder) is holders.ClassAttribute or (type(holder), type(holder.owner)) == (
            holders.Variable,
            dict,
        )
        is_grouped = is_named and holder.contents()[0] is not holders.MISSING
        by_owner.setdefault(id(holder.owner if is_grouped else holder), []).append(holder)
    groups: list[Callable[[], Any]] = []
    for first, *rest in (each for each in by_owner.values() if len(each) > 1):
        table = vars(first.owner) if type(first) is holders.ClassAttribute else first.owner
        groups.append(functools.partial(operator.itemgetter(first.name, *(each.name for each in rest)), table))
    return groups, [each[0].reader() for each in by_owner.values() if len(each) == 1]


class IdentityGuard:
    """Tells, far faster than walking again, that the reached state is still the same.

    It takes the instances out of that state, so as not to keep them alive, and calls `on_loss` when one is freed.
    """

    def __init__(self, reached: ReachedState, on_loss: Callable[[Any], None]) -> None:
        self.reached = reached
        # Whether the last check found only numbers and flags changed, which may well change back, or swapped a tensor.
        self.is_near = self.has_swapped = False
        views = [view for holder in reached.holders for view in holder.views()]
        self._empty = [view for view in (*views, *reached.tables) if not len(view)]
        self._views = [view for view in views if len(view)]
        # A new attribute comes last, so a table whose length and last key are the same has none.
        self._tables = [dict.keys(t) if isinstance(t, dict) else t.keys() for t in reached.tables if len(t)]
        self._sized = [*self._views, *self._tables]
        self._sizes = list(map(len, self._sized))
        self._groups, self._readers = _readers(reached.holders)
        weak = {id(each): Weak(each, on_loss) for each in reached.instances if type(each).__weakrefoffset__}
        self._instances = [weak.get(id(each)) or itertools.repeat(each).__next__ for each in reached.instances]
        grouped = sum(not holder.views() for holder in reached.holders)
        self._count = sum(map(len, self._views)) + grouped + len(self._tables) + 2 * len(self._instances)
        self._attributes = self._count_attributes()
        self._values = self._read()
        self._addresses = self._values.tobytes()
        for position in [n for n, value in enumerate(self._values) if id(value) in weak]:
            self._values[position] = weak[id(self._values[position])]
        reached.objects, reached.instances = [weak.get(id(each), each) for each in reached.objects], []
        self._arrays = [(array, array.shape, array.tobytes()) for array in reached.arrays]
        self._live = self._hyperparameter_positions()

    def _hyperparameter_positions(self) -> set[int]:
        wanted, found, start = {(id(group), name) for group, name in self.reached.hyperparameters}, set(), 0
        for holder in self.reached.holders if wanted else ():
            if type(holder) is holders.Mapping and type(holder.owner) is dict:
                names = enumerate(holder.owner, start + len(holder.owner))
                found |= {n for n, name in names if type(name) is str and (id(holder.owner), name) in wanted}
            start += sum(map(len, holder.views()))
        return found

    def _count_attributes(self) -> int:
        return sum(map(len, map(vars, self.reached.tensors)))

    def _read(self) -> np.ndarray[Any, Any]:
        instances = list(map(operator.call, self._instances))
        everything = itertools.chain(
            itertools.chain.from_iterable(self._views),
            itertools.chain.from_iterable(map(operator.call, self._groups)),
            map(operator.call, self._readers),
            map(next, map(reversed, self._tables)),  # type: ignore[arg-type]
            map(type, instances),
            map(object.__getattribute__, instances, itertools.repeat("__dict__")),
        )
        return np.fromiter(everything, object, self._count)

    def holds(self) -> bool:
        """Whether nothing has changed, but for hyperparameters and tensors that were swapped for others."""
        self.is_near = self.has_swapped = False
        try:
            if any(self._empty) or list(map(len, self._sized)) != self._sizes:
                return False
            values = self._read()
        except (AttributeError, KeyError, RuntimeError, ValueError):  # something has gone, perhaps just now
            return False
        # The bytes of an object array are addresses, so this compares identities. The old array keeps them in use.
        if (addresses := values.tobytes()) != self._addresses:
            moved = np.flatnonzero(np.frombuffer(addresses, np.uintp) != np.frombuffer(self._addresses, np.uintp))
            changes = [(n, self._values[n], values[n]) for n in moved.tolist()]
            atoms = [type(old) is type(new) and old == new for _, old, new in changes if type(old) in ATOMS]
            if not all(type(old) in ATOMS or self._is_followed(n, old, new) for n, old, new in changes):
                return False
            swapped = [id(new) for _, old, new in changes if self._is_tensor(old)]
            if not all(atoms) or len(set(swapped)) < len(swapped):
                self.is_near = True
                return False
            for position, old, new in changes:
                self._values[position] = new
                if self._is_tensor(old):
                    place = self.reached.places[id(new)] = self.reached.places.pop(id(old))
                    self.reached.tensors[place.position], self.has_swapped = new, True
            self._addresses = addresses
        if self._count_attributes() != self._attributes:
            return False
        return not self._arrays or all(
            array.shape == shape and array.tobytes() == seen for array, shape, seen in self._arrays
        )

    def _is_tensor(self, value: Any) -> bool:
        place = self.reached.places.get(id(value))
        return place is not None and place.is_tensor

    def _is_followed(self, position: int, old: Any, new: Any) -> bool:
        if position in self._live:
            return is_hyperparameter(new) and type(new) is type(old) and len(floats_in(new)) == len(floats_in(old))
        if (
            not self._is_tensor(old)
            or self.reached.places[id(old)] in self.reached.repeated
            or id(old) in self.reached.scope.pinned
        ):
            return False
        return type(new) is type(old) and self.reached.place_of(new) is None and not (vars(new) or vars(old))
