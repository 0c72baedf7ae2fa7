"""Paths from the root of a tree to a leaf."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any, Protocol, TypeAlias


class KeyEntry(Protocol):
    """One step of a path. Its `str` is the Python that takes the step."""

    def get(self, parent: Any, /) -> Any: ...


KeyPath: TypeAlias = tuple[KeyEntry, ...]


class _Subscript:
    """A step whose one field goes in square brackets."""

    @property
    def _subscript(self) -> Any:
        (field,) = vars(self).values()
        return field

    def __str__(self) -> str:
        return f"[{self._subscript!r}]"

    def get(self, parent: Any, /) -> Any:
        return parent[self._subscript]


@dataclasses.dataclass(frozen=True)
class SequenceKey(_Subscript):
    """A position in a sequence."""

    idx: int


@dataclasses.dataclass(frozen=True)
class MappingKey(_Subscript):
    """A key of a mapping."""

    key: Hashable


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """An attribute."""

    name: str

    def __str__(self) -> str:
        return "." + self.name

    def get(self, parent: Any, /) -> Any:
        return getattr(parent, self.name)


def keystr(kp: KeyPath) -> str:
    """A path as Python would write it, such as `['a'][0].b`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """Follow a path."""
    return functools.reduce(lambda parent, key: key.get(parent), kp, obj)
