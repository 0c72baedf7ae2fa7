"""The callables that `compile` returns."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from tshim._capture.compile.compiled import Compiled, Options, RequestedBreak
from tshim._core.state import state
from tshim._execute import queue
from tshim.nn import Module
from tshim.nn.modules._module import global_hooks

_GLOBAL_HOOKS = [
    table for name, table in vars(global_hooks).items() if name.startswith("_global") and isinstance(table, dict)
]
EVERY: weakref.WeakSet[Compiled] = weakref.WeakSet()
_OVERRIDE = "_compiled_call_impl"


def new_compiled(function: Callable[..., Any], options: Options) -> Compiled:
    owner = getattr(function, "__self__", function)
    name = type(owner).__name__ if isinstance(owner, Module) else getattr(function, "__name__", type(function).__name__)
    compiled = Compiled(options.name or name, _GLOBAL_HOOKS, options)
    EVERY.add(compiled)
    return compiled


def wrap_function(function: Callable[..., Any], compiled: Compiled) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return compiled(function, args, kwargs)

    if not isinstance(function, Module):
        functools.update_wrapper(call, function)
    vars(call)["_compiled"] = function, compiled
    return call


def graph_break(reason: str) -> None:
    if state.trace is not None:
        raise RequestedBreak(reason)
    if state.compiling:
        queue.cut("a graph break")
        if (recorder := vars(state).get("graph_recorder")) is not None:
            recorder.on_read(reason)


def unwrapped(function: Callable[..., Any]) -> tuple[Callable[..., Any], Compiled | None]:
    """The function or module behind what `compile` returned, and its programs. Any other is given back as it is."""
    wrapper = function.forward if isinstance(function, OptimizedModule) else function
    return getattr(wrapper, "__dict__", {}).get("_compiled", (function, None))  # type: ignore[no-any-return]


class OptimizedModule(Module):
    """A module whose calls are compiled. Its attributes are those of the module that it wraps, `_orig_mod`."""

    def __init__(self, mod: Module, fullgraph: bool = False, autotune: bool = False, *others: Any) -> None:
        super().__init__()
        del vars(self)["training"]
        self._modules["_orig_mod"] = mod
        options = Options(fullgraph, autotune, *others)
        vars(self).update(_options=options, forward=wrap_function(mod, new_compiled(mod, options)))

    def dynamo_ctx(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile another function, such as one of the module's methods, with the same options."""
        return wrap_function(function, new_compiled(function, self._options))

    def __getattr__(self, name: str) -> Any:
        if "_modules" not in vars(self):
            raise AttributeError(name)
        return self._modules[name] if name == "_orig_mod" else getattr(self._modules["_orig_mod"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name == _OVERRIDE:
            vars(self)[name] = value
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return OptimizedModule, (self._orig_mod, *self._options)
