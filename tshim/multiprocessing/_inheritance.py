"""The state that a forked child would share with its parent, and that one from the server has to be told."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import importlib
import os
import pickle
import sys
import sysconfig
import warnings
from argparse import Namespace
from collections.abc import Iterable
from multiprocessing import resource_tracker
from pathlib import PurePath
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import jax
import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU, device
from tshim._core.generator import default_generator
from tshim._core.shared_memory import Descriptor
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._dropin.finder import install

_NUMBERS = (type(None), bool, int, float)
_ATOMS = (*_NUMBERS, complex, str, bytes, range, PurePath, np.generic, np.ndarray, dtypes.dtype, device)
# The homes of locks, queues and shared values, whose copy in a child is the same object.
_SHARED = ("multiprocessing.synchronize", "multiprocessing.queues", "multiprocessing.sharedctypes")
_DEPTH = 8
_ABSENT = object()
_TRACKER: Any = vars(resource_tracker)["_resource_tracker"]

# For each module or class, as (module name, class name or None): the values of its attributes.
ModuleState = dict[tuple[str, str | None], dict[str, Any]]


@dataclasses.dataclass
class Surroundings:
    """What decides how an import goes."""

    path: list[str] = dataclasses.field(default_factory=lambda: list(sys.path))
    argv: list[str] = dataclasses.field(default_factory=lambda: list(sys.argv))
    folder: str = dataclasses.field(default_factory=os.getcwd)
    environment: dict[str, str] = dataclasses.field(default_factory=lambda: dict(os.environ))
    aliased: bool = dataclasses.field(default_factory=lambda: sys.modules.get("torch") is sys.modules["tshim"])

    def adopt(self) -> None:
        sys.path[:], sys.argv[:] = self.path, self.argv
        os.chdir(self.folder)
        os.environ.clear()
        os.environ.update(self.environment)
        importlib.invalidate_caches()
        if self.aliased:
            install()


class Settings:
    """Modes, defaults and random streams, as the starting thread has them."""

    def __init__(self) -> None:
        self.dtype, self.modes = dtypes.get_default_dtype(), (state.grad_enabled, state.inference)
        self.streams = default_generator.get_state(), np.random.get_state()
        self.environment = dict(os.environ)
        self.jax = {name: jax.config.values[name] for name in ("jax_platforms", "jax_enable_x64")}
        # A filter's category is kept by name: importing its library only to silence it would be a waste.
        rules: list[Any] = [rule for rule in warnings.filters if isinstance(rule[2], type)]
        self.filters = [(*rule[:2], (rule[2].__module__, rule[2].__name__), *rule[3:]) for rule in rules]
        # A tracker of the child's own would delete each `SharedMemory` that the child opens, when the child ends.
        self.tracker = None if _TRACKER._fd is None else Descriptor(os.dup(_TRACKER._fd))

    def adopt(self) -> None:
        if self.tracker is not None:
            _TRACKER._fd, _TRACKER._pid = os.dup(self.tracker.number), None
        dtypes.set_default_dtype(self.dtype)
        state.grad_enabled, state.inference = self.modes
        default_generator.set_state(self.streams[0])
        np.random.set_state(self.streams[1])
        os.environ.clear()
        os.environ.update(self.environment)
        for name, value in self.jax.items():
            jax.config.update(name, value)
        warnings.resetwarnings()
        for action, message, (module, name), *place in self.filters:
            category = getattr(sys.modules.get(module), name, None)
            if category is not None:
                warnings.filters.append((action, message, category, *place))  # type: ignore[attr-defined]


@functools.cache
def _is_users_file(path: str) -> bool:
    installed = {"site-packages", "dist-packages"} & set(PurePath(path).parts)
    return not installed and not path.startswith(sysconfig.get_path("stdlib") + os.sep)


def _is_users(name: Any) -> bool:
    """Whether a module is part of the program, rather than of a library."""
    path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(path, str) and name.partition(".")[0] not in ("tshim", "torch") and _is_users_file(path)


def _home(value: Any) -> Any:
    cls = type(value)
    if issubclass(cls, ModuleType):
        return vars(value).get("__name__")
    return value.__module__ if cls is FunctionType or issubclass(cls, type) else cls.__module__


def reachable(names: Iterable[str]) -> list[str]:
    """These modules, and those that the program's own modules among them refer to."""
    found: dict[str, None] = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if isinstance(name, str) and name not in found and name != "__main__" and sys.modules.get(name) is not None:
            found[name] = None
            if _is_users(name):
                waiting += [_home(value) for key, value in list(vars(sys.modules[name]).items()) if key[:2] != "__"]
    return [name for name in list(sys.modules) if name in found]  # there, each comes after those that it imports


def _is_data(value: Any, depth: int = _DEPTH) -> bool:
    """Whether a copy is as good as the original, which is not so for sentinels, handles and registries."""
    cls = type(value)
    if hasattr(cls, "_b_base_"):  # of ctypes: a RawValue or RawArray has its memory in `_wrapper`
        return hasattr(value, "_wrapper")
    if issubclass(cls, _ATOMS):
        return not (issubclass(cls, np.ndarray) and value.dtype.hasobject)
    if cls.__module__ in _SHARED:
        return not getattr(value, "_closed", False)
    if issubclass(cls, Tensor):
        return value.device is CPU
    if depth == 0 or issubclass(cls, (type, enum.Enum)):
        return False
    if issubclass(cls, dict):
        parts = [*dict.keys(value), *dict.values(value)]
    elif issubclass(cls, (list, tuple, set, frozenset)):
        parts = list(value)
    elif cls in (Namespace, SimpleNamespace) or (_is_users(cls.__module__) and getattr(value, "__dict__", None)):
        parts = list(vars(value).values())
    else:
        return False
    return all(_is_data(part, depth - 1) for part in parts)


def _data_of(owner: Any) -> dict[str, Any]:
    return {key: value for key, value in list(vars(owner).items()) if key[:2] != "__" and _is_data(value)}


def module_state(names: list[str]) -> ModuleState:
    """What the program may have assigned since it imported these modules.

    That is any plain data in its own modules and their classes, and a library's switches, which are numbers with
    names in capitals (Pillow's `ImageFile.LOAD_TRUNCATED_IMAGES`).
    """
    found: ModuleState = {}
    in_main = [
        _home(value) for value in list(vars(sys.modules["__main__"]).values()) if issubclass(type(value), ModuleType)
    ]
    for name in dict.fromkeys([*names, *in_main]):
        members = dict(getattr(sys.modules.get(name), "__dict__", {}))
        if not _is_users(name):
            if name.partition(".")[0] not in sys.stdlib_module_names:
                switches = {key: value for key, value in members.items() if key.isupper() and key[0] != "_"}
                found[name, None] = {key: value for key, value in switches.items() if type(value) in _NUMBERS}
        elif name in names:
            found[name, None] = _data_of(sys.modules[name])
            for key, cls in members.items():
                if issubclass(type(cls), type) and cls.__module__ == name and not issubclass(cls, enum.Enum):
                    found[name, key] = _data_of(cls)
    return found


def _unchanged(old: Any, new: Any) -> bool:
    if type(old) is not type(new) or isinstance(new, (Tensor, np.ndarray)):
        return False
    with contextlib.suppress(Exception):
        return old is new or pickle.dumps(old) == pickle.dumps(new)
    return False


def restore_module_state(saved: ModuleState) -> None:
    for (module, cls), values in saved.items():
        if values and module not in sys.modules and module.partition(".")[0] in sys.modules:
            importlib.import_module(module)  # its package may import it later, on first use
        owner = sys.modules.get(module) if cls is None else getattr(sys.modules.get(module), cls, None)
        if owner is not None:
            for key, value in values.items():
                if not _unchanged(vars(owner).get(key, _ABSENT), value):
                    setattr(owner, key, value)
