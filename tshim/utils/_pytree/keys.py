"""Paths from the root of a tree to a leaf."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any, Protocol, TypeAlias


class KeyEntry(Protocol):
    """One step of a path. Its `str` is the Python that takes the step."""

    def get(self, parent: Any, /) -> Any: ...


KeyPath: TypeAlias = tuple[KeyEntry, ...]


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


def keystr(kp: KeyPath) -> str:
    """A path as Python would write it, such as `['a'][0].b`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """Follow a path."""
    return functools.reduce(lambda parent, key: key.get(parent), kp, obj)
