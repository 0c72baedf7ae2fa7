"""The places in which Python keeps values that can be replaced: containers, variables, cells and attributes."""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any


class _Missing:
    def __repr__(self) -> str:
        return "missing"


MISSING = _Missing()


class Holder:
    """A place in its `owner`. `type(holder)(other_owner, holder.name)` is the same place in another."""

    def __init__(self, owner: Any, name: Any = "") -> None:
        self.owner, self.name = owner, name
        self.label = name if type(name) is str else ""  # what the user calls it

    def views(self) -> Sequence[Collection[Any]]:
        """Collections that always show the current contents. Only containers have any."""
        return ()

    def reader(self) -> Callable[[], Any]:
        """For a place that holds one value: the quickest way to get that."""
        raise NotImplementedError

    def contents(self) -> list[Any]:
        return [item for view in views for item in view] if (views := self.views()) else [self.reader()()]

    def named(self, contents: list[Any]) -> list[tuple[str, Any]]:
        """Those of the contents that have a name."""
        return [(self.label, contents[0])] if self.label else []

    def assign(self, contents: list[Any]) -> None:
        raise NotImplementedError


class Mapping(Holder):
    """The contents are the keys, followed by the values. A subclass's own methods are passed over."""

    def views(self) -> Sequence[Collection[Any]]:
        return self._base().keys(self.owner), self._base().values(self.owner)

    def assign(self, contents: list[Any]) -> None:
        base, keys = self._base(), contents[: len(contents) // 2]
        if list(map(id, base.keys(self.owner))) != list(map(id, keys[: base.__len__(self.owner)])):
            base.clear(self.owner)
        for key, value in zip(keys, contents[len(keys) :], strict=True):
            base.__setitem__(self.owner, key, value)

    def named(self, contents: list[Any]) -> list[tuple[str, Any]]:
        pairs = zip(contents, contents[len(contents) // 2 :], strict=False)
        return [(key, value) for key, value in pairs if type(key) is str]

    def _base(self) -> Any:
        return collections.OrderedDict if isinstance(self.owner, collections.OrderedDict) else dict


class _AsBase:
    """A subclass's items, past its own `__iter__` and `__len__`."""

    def __init__(self, owner: Any, base: Any) -> None:
        self.owner, self.base = owner, base

    def __iter__(self) -> Any:
        return self.base.__iter__(self.owner)

    def __len__(self) -> int:
        return self.base.__len__(self.owner)  # type: ignore[no-any-return]


class Items(Holder):
    """A list, deque or set."""

    def views(self) -> Sequence[Any]:
        return (self.owner if type(self.owner) is self._base() else _AsBase(self.owner, self._base()),)

    def assign(self, contents: list[Any]) -> None:
        base = self._base()
        base.clear(self.owner)
        (set.update if base is set else base.extend)(self.owner, contents)

    def _base(self) -> Any:
        return list if isinstance(self.owner, list) else set if isinstance(self.owner, set) else collections.deque


class Variable(Holder):
    """One key of a dict: that of a module, of an instance or of a cache."""

    def reader(self) -> Callable[[], Any]:
        return functools.partial(dict.get, self.owner, self.name, MISSING)

    def assign(self, contents: list[Any]) -> None:
        dict.__setitem__(self.owner, self.name, contents[0])
        if contents[0] is MISSING:
            dict.__delitem__(self.owner, self.name)


class ClassAttribute(Holder):
    def reader(self) -> Callable[[], Any]:
        return functools.partial(vars(self.owner).get, self.name, MISSING)

    def assign(self, contents: list[Any]) -> None:
        type.__setattr__(self.owner, self.name, contents[0])
        if contents[0] is MISSING:
            type.__delattr__(self.owner, self.name)


class Slot(Holder):
    """What a descriptor keeps outside any dict. The name is that descriptor: a member of `__slots__`, for one."""

    def __init__(self, owner: Any, name: Any) -> None:
        super().__init__(owner, name)
        self.label = name.__name__

    def reader(self) -> Callable[[], Any]:
        """The quicker reader raises once the place is empty."""
        return self._read if self._read() is MISSING else functools.partial(self.name.__get__, self.owner)

    def _read(self) -> Any:
        try:
            return self.name.__get__(self.owner)
        except (AttributeError, ValueError):
            return MISSING

    def assign(self, contents: list[Any]) -> None:
        if contents[0] is not MISSING:
            self.name.__set__(self.owner, contents[0])
        else:
            with contextlib.suppress(AttributeError):
                self.name.__delete__(self.owner)


class Reading(Holder):
    """The answer of a call, which cannot be assigned. The owner is the function, and the name its arguments."""

    def reader(self) -> Callable[[], Any]:
        return functools.partial(self.owner, *self.name)


def attributes_of(value: Any) -> dict[str, Any]:
    """An instance's dict, past its own `__getattribute__`."""
    base: Any = threading.local if issubclass(type(value), threading.local) else object
    return base.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
