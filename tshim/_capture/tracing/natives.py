"""Reading the state of the native objects that a trace knows how to guard."""

from __future__ import annotations

import contextvars
import functools
import gc
import itertools
import sys
import types
import weakref
from typing import Any

import numpy as np

from tshim._capture.tracing import trust
from tshim._capture.tracing.holders import MISSING

# Those that consist of other objects, and never of different ones.
PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__name__", "__self__"),
    types.GenericAlias: ("__origin__", "__args__"),
    types.UnionType: ("__args__",),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    slice: ("start", "stop", "step"),
}
LRU_CACHE: type = type(functools.cache(int))
VIEWS = frozenset(map(type, (vars(int), {}.keys(), {}.values(), {}.items())))


def members(cls: type, names: str) -> dict[str, Any]:
    """The descriptors of a native class's attributes."""
    return {name: vars(cls)[name] for name in names.split()}


def value_of(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return MISSING


def numpy_settings() -> str:
    return sys.intern(repr((np.geterr(), np.get_printoptions())))


def misses_of(cache: Any) -> int:
    return cache.cache_info().misses  # type: ignore[no-any-return]


def entries_of(cache: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """An `lru_cache`'s own dict, and its results by key. A bounded one has links in that, and lists them first."""
    held = gc.get_referents(cache)
    table = [each for each in held if type(each) is dict and each is not vars(cache)][-1]
    if cache.cache_info().maxsize is None or not table:
        return table, table
    link = type(next(iter(table.values())))
    listed = [each for each in held if each is not link and each is not type(cache)][: 2 * len(table)]
    return table, dict(zip(listed[::2], listed[1::2], strict=True))


_ARE_NATIVE: weakref.WeakKeyDictionary[type, tuple[bool, ...]] = weakref.WeakKeyDictionary()


def layout_of(cls: type) -> tuple[list[Any], list[Any]]:
    """The native classes that a class builds on, and the members of the others' `__slots__`."""
    mro = cls.__mro__
    if len(flags := _ARE_NATIVE.get(cls, ())) != len(mro):
        flags = _ARE_NATIVE[cls] = tuple(map(trust.is_native, mro))
    tables = (vars(base) for base, flag in zip(mro, flags, strict=True) if not flag and "__slots__" in vars(base))
    slots = [each for table in tables for each in table.values() if type(each) is types.MemberDescriptorType]
    return list(itertools.compress(mro, flags)), slots


def is_iterator(value: Any) -> bool:
    return hasattr(type(value), "__next__")
