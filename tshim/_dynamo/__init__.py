"""The names that programs take from PyTorch's tracer, on tshim's `compile`."""

import functools
from types import ModuleType
from typing import Any

from tshim._capture.compile import dynamic as _dynamic
from tshim._capture.compile import settings as _settings
from tshim._compat.placeholders import declare
from tshim._dynamo import eval_frame, exc, utils
from tshim._dynamo._explain import explain
from tshim.compiler import (
    OptimizedModule,
    _backends,
    _wrappers,
    allow_in_graph,
    assume_constant_result,
    disable,
    is_compiling,
    list_backends,
    reset,
    set_stance,
    substitute_in_graph,
)
from tshim.compiler import compile as _compile
from tshim.compiler._tuning import alias, settings

__all__ = [
    "OptimizedModule",
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "disable",
    "eval_frame",
    "exc",
    "explain",
    "graph_break",
    "is_compiling",
    "list_backends",
    "mark_dynamic",
    "mark_static",
    "mark_static_address",
    "maybe_mark_dynamic",
    "optimize",
    "register_backend",
    "reset",
    "set_stance",
    "substitute_in_graph",
    "utils",
]


class _Config(ModuleType):
    """PyTorch's older names are other names for the same settings."""

    cache_size_limit = alias("recompile_limit")
    accumulated_cache_size_limit = alias("accumulated_recompile_limit")
    fail_on_cache_limit_hit = alias("fail_on_recompile_limit_hit")


config = _settings.config = settings(
    __name__,
    capture_dynamic_output_shape_ops=False,
    capture_scalar_outputs=False,
    optimize_ddp=True,
    verbose=False,
    **vars(_settings.config),
)
config.__class__ = _Config


def graph_break(msg: str = "") -> None:
    """End one program here and begin another. The compiled function that calls this runs its Python on every call."""
    _wrappers.graph_break(f"it calls graph_break({msg!r})")


def register_backend(compiler_fn: Any = None, name: str | None = None, tags: Any = ()) -> Any:
    """Let `compile` take a backend by its name. It can be used as a decorator."""
    if compiler_fn is None:
        return functools.partial(register_backend, name=name, tags=tags)
    _backends.REGISTERED[name or compiler_fn.__name__] = compiler_fn
    return compiler_fn


def optimize(backend: Any = "inductor", *, nopython: bool = False, disable: bool = False, dynamic: Any = None) -> Any:
    """`compile` as a decorator, under its older name."""
    return _compile(backend=backend, fullgraph=nopython, disable=disable, dynamic=dynamic)


def mark_dynamic(t: Any, index: Any = (), *, min: Any = None, max: Any = None, **hints: Any) -> None:
    """Have `compile` pad these dimensions of an argument from its first call on. The bounds are checked at once."""
    dims = [index] if isinstance(index, int) else list(index)
    for size in map(t.size, dims):
        if (min is not None and size < min) or (max is not None and size > max):
            raise RuntimeError(f"mark_dynamic: the size {size} is not in the range [{min}, {max}]")
    _dynamic.mark(t, dims, _dynamic.DYNAMIC)


maybe_mark_dynamic = mark_dynamic


def mark_static(t: Any, index: Any = None) -> Any:
    """Have `compile` trace again for each size of these dimensions of an argument, or of all. A class is returned."""
    if isinstance(t, type):
        return t
    _dynamic.mark(t, range(t.ndim) if index is None else [index] if isinstance(index, int) else index, _dynamic.STATIC)
    return None


def mark_static_address(t: Any, guard: bool = False) -> None:
    """A hint that cannot change results: a tensor that a program writes is donated to it, marked or not."""


declare(__name__, "Use torch.compile.", {"": "export"})
