"""The `config` modules of PyTorch's compilers, whose settings can be read, set and patched."""

import contextlib
import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from tshim._compat.placeholders import submodule

_ABSENT: Any = object()


@contextlib.contextmanager
def _patch(module: ModuleType, arg1: Any = None, arg2: Any = None, /, **changes: Any) -> Iterator[None]:
    """Change settings for a block or a function. They are given as a name and a value, a dict, or keywords."""
    with contextlib.ExitStack() as undo:
        for path, value in ({arg1: arg2} if isinstance(arg1, str) else (arg1 or {}) | changes).items():
            *groups, name = path.split(".")
            owner = functools.reduce(getattr, groups, module)
            if (before := getattr(owner, name, _ABSENT)) is _ABSENT:
                undo.callback(delattr, owner, name)
            else:
                undo.callback(setattr, owner, name, before)
            setattr(owner, name, value)
        yield


def alias(name: str) -> property:
    return property(lambda module: getattr(module, name), lambda module, value: setattr(module, name, value))


def settings(package: str, **defaults: Any) -> Any:
    """The importable module `config` of a package, with these settings."""
    module = submodule(package, "config")
    vars(module).update(defaults, patch=functools.partial(_patch, module))
    return module
