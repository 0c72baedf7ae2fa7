"""The names that a function used while it was traced. They say which of the state around it can matter."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple


class Global(NamedTuple):
    """A name in a module's dict. Unless it `opens`, only the identity of its value counts."""

    namespace: dict[str, Any]
    name: str
    opens: bool


class Scope:
    """Only grows. Each field is an ordered set, or a dict by identity."""

    def __init__(self) -> None:
        # The attributes and closure variables that were read or written, and those that were written.
        self.names: dict[str, None] = dict.fromkeys(("keys", "items", "__getattr__"))  # native code uses these
        self.assigned: dict[str, None] = {}
        self.globals: dict[tuple[int, str, bool], Global] = {}
        self.codes: dict[int, CodeType] = {}
        # The classes and modules that were reached, so that those of arguments are guarded with the long-lived state.
        self.namespaces: dict[int, Any] = {}
        # The classes and modules of which any attribute may have been used: by id, and whether on an instance.
        self.reflected: dict[tuple[int, bool], Any] = {}
        # The ids of the objects whose `id` it took, so that no other object will do in their place.
        self.pinned: dict[int, None] = {}
        # Calls whose answers it relied on, such as whether a logger is enabled.
        self.questions: dict[tuple[Callable[..., Any], tuple[Any, ...]], None] = {}
        # What the functions given to `assume_constant_result` returned.
        self.constants: dict[int, Any] = {}
        # For each `lru_cache`, its keys when it was last used.
        self.caches: dict[int, list[Any]] = {}

    def add_global(self, namespace: dict[str, Any], name: str, opens: bool = True) -> None:
        self.globals.setdefault((id(namespace), name, opens), Global(namespace, name, opens))

    def sizes(self) -> tuple[int, ...]:
        fields: tuple[Any, ...] = self.names, self.assigned, self.globals, self.codes, self.reflected, self.questions
        return tuple(map(len, fields))

    def covers(self, other: Scope) -> bool:
        """Whether guarding what this scope names guards all that the other does."""
        same_entries = all({*map(id, keys)} <= {*map(id, self.caches.get(n, ()))} for n, keys in other.caches.items())
        return same_entries and all(field.keys() <= vars(self)[name].keys() for name, field in vars(other).items())
