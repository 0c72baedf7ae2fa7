"""`compile`, which runs a function or a module as one XLA program, and the ways to steer it."""

import functools
from collections.abc import Callable
from typing import Any

from tshim._core.contexts import ContextDecorator
from tshim._core.state import TRACES, forbid_tracing, state
from tshim._runtime.compile.compiled import Compiled
from tshim.compiler._explain import explain
from tshim.compiler._wrappers import EVERY, OptimizedModule, new_compiled, wrap_function
from tshim.nn import Module

__all__ = [
    "OptimizedModule",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "explain",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "nested_compile_region",
    "reset",
    "set_stance",
]

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_STANCES = ("default", "force_eager", "eager_on_recompile", "fail_on_recompile")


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
    if isinstance(model, Module):
        return OptimizedModule(model, fullgraph)
    return wrap_function(model, new_compiled(model, fullgraph))


def is_compiling() -> bool:
    """Whether this thread is tracing a function."""
    return state.exporting or (bool(TRACES) and state.trace is not None)


is_dynamo_compiling = is_compiling


def is_exporting() -> bool:
    """Whether this thread is tracing a function for JAX, or for a saved model."""
    return state.exporting or (is_compiling() and state.trace.exports)


def reset() -> None:
    """Forget the programs of every compiled function."""
    for compiled in list(EVERY):
        compiled.reset()


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Mark a function that must run eagerly. A compiled function that calls it runs eagerly too."""
    if fn is None:
        return functools.partial(disable, reason=reason)
    if isinstance(fn, (type, Module)):
        fn.forward = disable(fn.forward, reason=reason)  # type: ignore[union-attr]
        return fn

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        forbid_tracing(f"it calls {call.__name__}, for which compiling is disabled{f' ({reason})' if reason else ''}")
        return fn(*args, **kwargs)

    return call


def allow_in_graph(fn: Any) -> Any:
    """Gives `fn` back: tracing goes through any Python function, and runs it only while it traces."""
    return fn


assume_constant_result = allow_in_graph


def nested_compile_region(fn: Any = None, **options: Any) -> Any:
    """Gives `fn` back: the region is traced as part of its caller."""
    return nested_compile_region if fn is None else fn


def list_backends(exclude_tags: Any = ("debug", "experimental")) -> list[str]:
    """Every name means XLA."""
    return ["xla"]


def cudagraph_mark_step_begin() -> None:
    """Does nothing: the results of a compiled call are never overwritten by the next."""


class set_stance(ContextDecorator):
    """Choose what compiled functions do with a call that has no program yet: at once, in a context, or as decorator."""

    def __init__(
        self, stance: str = "default", *, skip_guard_eval_unsafe: bool = False, force_backend: Any = None
    ) -> None:
        if stance not in _STANCES:
            raise NotImplementedError(f"the stance {stance!r} is not implemented in tshim: use one of {_STANCES}")
        self.stance, self.prev, Compiled.stance = stance, Compiled.stance, stance

    def __call__(self, orig_func: Any) -> Any:
        Compiled.stance = self.prev
        return super().__call__(orig_func)

    def __enter__(self) -> None:
        Compiled.stance = self.stance

    def __exit__(self, *exception: object) -> None:
        Compiled.stance = self.prev

    def clone(self) -> "set_stance":
        return set_stance(self.stance)
