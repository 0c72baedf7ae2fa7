"""The `config` modules of PyTorch's compilers, whose settings can be read, set and patched."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from tshim._compat.placeholders import submodule

_ABSENT: Any = object()
# The options that promise something about results, such as eager's random numbers or its rounding.
_ABOUT_RESULTS = "fallback_random", "align_random_eager", "deterministic", "emulate_precision_casts", "eager_numerics."
# Options of `compile` itself, and not of PyTorch's code generator.
_OWN_OPTIONS = "guard_filter_fn", "use_aoti"


@functools.cache
def option_names() -> list[str]:
    return Path(__file__).with_name("options.tsv").read_text().splitlines()[1:]


def warn_if_unmet(name: str, value: Any, stacklevel: int) -> None:
    if name.startswith(_ABOUT_RESULTS) and value is True:
        warnings.warn(
            f"tshim's compile does not implement the option {name}, so its results can differ from eager ones. "
            "Functions under torch.compiler.disable keep those.",
            stacklevel=stacklevel + 1,
        )


def check_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name not in option_names() and name not in _OWN_OPTIONS:
            warnings.warn(f"Unexpected optimization option {name}: see torch._inductor.list_options()", stacklevel=3)
        warn_if_unmet(name, value, stacklevel=3)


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
