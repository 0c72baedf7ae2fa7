"""`compile`, which runs a function or a module as one XLA program."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from tshim._core.state import TRACES, state
from tshim._runtime.compile.compiled import Compiled
from tshim.nn import Module
from tshim.nn.modules._module import global_hooks

__all__ = ["OptimizedModule", "compile", "is_compiling", "reset"]

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_GLOBAL_HOOKS = [
    table for name, table in vars(global_hooks).items() if name.startswith("_global") and isinstance(table, dict)
]
_compiled: weakref.WeakSet[Compiled] = weakref.WeakSet()


def _compile_function(function: Callable[..., Any], fullgraph: bool) -> Callable[..., Any]:
    compiled = Compiled(getattr(function, "__name__", type(function).__name__), fullgraph, _GLOBAL_HOOKS)
    _compiled.add(compiled)

    def call(*args: Any, **kwargs: Any) -> Any:
        return compiled(function, args, kwargs)

    return call if isinstance(function, Module) else functools.wraps(function)(call)


class OptimizedModule(Module):
    """A module whose calls are compiled. Its attributes are those of the module that it wraps, `_orig_mod`."""

    def __init__(self, mod: Module, fullgraph: bool = False) -> None:
        super().__init__()
        del vars(self)["training"]
        self._modules["_orig_mod"] = mod
        vars(self).update(_fullgraph=fullgraph, forward=_compile_function(mod, fullgraph))

    def __getattr__(self, name: str) -> Any:
        if "_modules" not in vars(self):
            raise AttributeError(name)
        return self._modules[name] if name == "_orig_mod" else getattr(self._modules["_orig_mod"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name == "_compiled_call_impl":
            vars(self)[name] = value
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return OptimizedModule, (self._orig_mod, self._fullgraph)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
) -> Any:
    """Run a function or module as one XLA program, with the results and effects that it has eagerly.

    Code that cannot be traced runs eagerly after one warning, or with `fullgraph` raises RuntimeError. `dynamic`,
    `backend`, `mode` and `options` tune PyTorch's compilers and cannot change results: XLA compiles whatever they say.
    """
    if mode not in _MODES:
        raise RuntimeError(f"Unrecognized mode={mode}, should be one of: {', '.join(map(str, _MODES[1:]))}")
    if mode is not None and options is not None:
        raise RuntimeError("Either mode or options can be specified, but both can't be specified at the same time.")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise RuntimeError(f"compile() takes a function or a module, not {type(model).__name__}")
    if disable:
        return model
    return OptimizedModule(model, fullgraph) if isinstance(model, Module) else _compile_function(model, fullgraph)


def is_compiling() -> bool:
    """Whether this thread is tracing a function."""
    return bool(TRACES) and state.trace is not None


def reset() -> None:
    """Forget the programs of every compiled function."""
    for compiled in list(_compiled):
        compiled.reset()
