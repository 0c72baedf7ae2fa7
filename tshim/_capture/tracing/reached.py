"""Everything that a function can reach: its tensors, the places that hold values, and a key for all the rest."""

from __future__ import annotations

import itertools
import types
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tshim._capture.tracing import holders, opening
from tshim._capture.tracing.holders import MISSING, Holder
from tshim._capture.tracing.opening import Record
from tshim._capture.tracing.scope import Scope
from tshim._capture.tracing.trust import Origin, home_of, origin_of
from tshim._core import dtypes, formats
from tshim._core.device import device
from tshim._core.sizes import Size
from tshim._core.tensor import Tensor

ATOMS = frozenset(
    {type(None), type(...), type(MISSING), bool, int, str, bytes, range, Size}
    | {dtypes.dtype, device, formats.layout, formats.memory_format}
)


class Place(NamedTuple):
    """Where a `ReachedState` lists a tensor or another object. `level` counts those that it builds on."""

    is_tensor: bool
    level: int
    position: int


class _Identity:
    """Equal for one object only, which it does not keep alive if it need not."""

    __slots__ = ("get", "hash")

    def __init__(self, value: Any) -> None:
        self.hash, self.get = id(value), weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return type(other) is _Identity and other.hash == self.hash and other.get() is self.get()


class ReachedState:
    """Two of these with equal keys list corresponding tensors, objects and owners at the same positions.

    One that `grows` belongs to a trace. It follows its scope, and also holds the places that are yet to be assigned.
    """

    def __init__(self, scope: Scope, base: ReachedState | None = None, grows: bool = False) -> None:
        self.scope, self.base, self.grows = scope, base, grows
        self.level: int = 0 if base is None else base.level + 1
        self.key: list[Any] = []
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        self.places: dict[int, Place] = {}
        self.repeated: set[Place] = set()
        self.holders: list[Holder] = []
        # The owners of the holders, and by their ids their levels and positions.
        self.owners: list[Any] = []
        self.owner_places: dict[int, tuple[int, int]] = {}
        # The instances of Python's classes, and the dicts and classes that must gain no attribute.
        self.instances: list[Any] = []
        self.tables: list[Mapping[str, Any]] = []
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.caches: list[Any] = []
        # The objects whose state or effects no guard covers.
        self.unguarded: list[Any] = []
        # (parameter group, name) of the floats that are inputs rather than part of the key.
        self.hyperparameters: list[tuple[dict[str, Any], str]] = []
        self._held: set[tuple[int, Any, bool]] = set()
        self._records: list[Record] = []
        self.not_run: dict[int, list[types.FunctionType]] = {}
        # The ids of the code of the functions whose closures are guarded.
        self.closures: set[int] = set()
        self._followed = scope.sizes() if grows else ()

    def place_of(self, value: Any) -> Place | None:
        return self.places.get(id(value)) or (self.base.place_of(value) if self.base else None)

    def owner_place(self, identity: int) -> tuple[int, int] | None:
        return self.owner_places.get(identity) or (self.base.owner_place(identity) if self.base else None)

    def start(self, roots: Iterable[Any]) -> ReachedState:
        """Walk all that the scope names, and then the roots."""
        self._walk_scope(0, 0)
        self.walk([*self.scope.namespaces.values(), *self.scope.constants.values(), Tensor, *roots])
        return self

    def walk(self, roots: Iterable[Any]) -> None:
        key, stack, pinned = self.key, list(roots)[::-1], self.scope.pinned
        while stack:
            value = stack.pop()
            cls = type(value)
            if cls in ATOMS:
                key.append((cls, value))
            elif cls is float or cls is complex or issubclass(cls, np.number | np.bool_ | np.character):
                key.append((cls, repr(value)))
            elif (place := self.place_of(value)) is not None:
                key.append(place)
                self.repeated.add(place)
            elif issubclass(cls, Tensor):
                key += [_Identity(value)] if id(value) in pinned else []
                self.places[id(value)] = Place(True, self.level, len(self.tensors))
                self.tensors.append(value)
                key.append(cls)
                if vars(value):
                    stack.append(vars(value))
                if self.grows:
                    stack.append(cls)
            else:
                self.places[id(value)] = Place(False, self.level, len(self.objects))
                self.objects.append(value)
                key += [_Identity(value)] if id(value) in pinned else []
                parts = opening.parts_of(self, value, cls)
                key.append((cls, len(parts)))
                stack += reversed(parts)

    def follow_scope(self) -> bool:
        """Walk what the scope has named since the last time. Tells whether there was anything."""
        scope, before = self.scope, self._followed
        if (now := scope.sizes()) == before:
            return False
        self._followed = now
        names = [*itertools.islice(scope.names, before[0], None), *itertools.islice(scope.assigned, before[1], None)]
        for record in list(self._records) if names or now[4] != before[4] else ():
            if parts := self._fields(record, names if now[4] == before[4] else None):
                self.walk(parts)
        for code in itertools.islice(scope.codes, before[3], None):
            for function in self.not_run.pop(code, ()):
                self.walk(opening.parts_of_running(self, function))
        self._walk_scope(before[2], before[5])
        return True

    def _walk_scope(self, first_global: int, first_question: int) -> None:
        for namespace, name, opens in list(itertools.islice(self.scope.globals.values(), first_global, None)):
            parts = self.name(holders.Variable(namespace, name), opens)
            self.walk(parts) if opens else self.key.extend(map(_Identity, parts[1:]))
        for function, arguments in list(itertools.islice(self.scope.questions, first_question, None)):
            self.walk(self.hold(holders.Reading(function, arguments)))

    def hold(self, holder: Holder) -> list[Any]:
        self.holders.append(holder)
        if (place := self.owner_place(id(holder.owner))) is None:
            self.owner_places[id(holder.owner)] = self.level, len(self.owners)
            self.owners.append(holder.owner)
        else:
            self.key.append(place)
        return holder.contents()

    def name(self, holder: Holder, opens: bool = True) -> list[Any]:
        if (mark := (id(holder.owner), holder.name, opens)) in self._held and self.grows:
            return []
        self._held.add(mark)
        return [holder.label, *self.hold(holder)]

    def record(self, record: Record) -> list[Any]:
        self.tables += [record.table] if record.kinds else []
        if self.grows:
            self._records.append(record)
        return self._fields(record, None)

    def _fields(self, record: Record, new: list[str] | None) -> list[Any]:
        """Of an object's attributes, those that the code names: a step counter beside them is no matter."""
        scope, table = self.scope, record.table
        assigned = scope.assigned if self.grows and record.kinds else ()
        if new is not None:
            return [part for n in new if n in table or n in assigned for part in self.name(record.holder(n))]
        is_whole = bool(scope.reflected) and any(
            (id(kind), record.is_instance) in scope.reflected for kind in record.kinds
        )
        if record.is_instance:
            attributes: Any = table
            names = [name for name in list(dict.keys(attributes)) if name in scope.names or record.names_all]
        else:
            is_class = bool(record.kinds) and isinstance(record.kinds[0], type)
            pairs = list(table.items())
            names = [name for name, _ in pairs if name in scope.names or (is_whole and name[:2] != "__")]
            for name, value in pairs if is_class else ():
                if name not in scope.names and _is_protocol(name, value):
                    if record.kinds[0] is Tensor and origin_of(home_of(value)) is Origin.TRUSTED:  # there are a hundred
                        self.key += map(_Identity, self.name(record.holder(name), opens=False)[1:])
                    else:
                        names.append(name)
        parts = [part for name in (*names, *assigned) for part in self.name(record.holder(name))]
        return [*parts, table] if is_whole and record.is_instance else parts

    def only_identity(self, value: Any, is_guarded: bool = True) -> list[Any]:
        self.key.append(_Identity(value))
        if not is_guarded:
            self.unguarded.append(value)
        return []


def _is_protocol(name: str, value: Any) -> bool:
    """Whether Python itself may use this attribute of a class, which no instruction then names."""
    is_method = value is None or callable(value) or type(value) in (classmethod, property)
    return name[:2] == "__" and name != "__doc__" and (is_method or name == "__abstractmethods__")
