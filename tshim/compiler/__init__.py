"""`compile`, which runs a function or a module as one XLA program, and the ways to steer it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import tshim
from tshim._capture.compile import settings as _settings
from tshim._capture.compile.compiled import Options, running_python
from tshim._capture.tracing import trust
from tshim._compat.placeholders import declare
from tshim._core.contexts import ContextDecorator
from tshim._core.state import state
from tshim.compiler import _backends
from tshim.compiler._explain import explain
from tshim.compiler._tuning import check_options, settings
from tshim.compiler._wrappers import EVERY, OptimizedModule, graph_break, new_compiled, wrap_function
from tshim.nn import Module
from tshim.utils._pytree import tree_map_only

__all__ = [
    "OptimizedModule",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "config",
    "cudagraph_mark_step_begin",
    "disable",
    "explain",
    "get_default_backend",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "nested_compile_region",
    "reset",
    "set_default_backend",
    "set_enable_guard_collectives",
    "set_stance",
    "substitute_in_graph",
    "wrap_numpy",
]

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_AUTOTUNE_OPTIONS = ("max_autotune", "max_autotune_gemm")
_STANCES = (
    "default",
    "force_eager",
    "eager_on_recompile",
    "fail_on_recompile",
    "eager_then_compile",
    "aot_eager_then_compile",
)
_backend: Any = "inductor"
_guard_collectives = False

config = settings(__name__, cache_key_tag="", dynamic_sources="", force_disable_caches=False, job_id=None)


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
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    shapes_spec: Any = None,
) -> Any:
    """Run a function or module through XLA, with the results and effects that it has eagerly.

    A call is one XLA program where guards cover all that its Python does, even with `backward()` and an optimizer's
    step. Otherwise the Python runs on every call, and its operators are fused. `torch.explain(fn, *args)` says which,
    and why.

    Args:
        model: The function or module. Without it, the result is a decorator.
        fullgraph: Raise at a graph break.
        dynamic: Sizes that have changed are padded, so that many shapes share a program. True does that from the first
            call, and False never.
        backend: A name, or a function that is given an fx graph and example inputs.
        mode, options: On a GPU, "max-autotune" has XLA search for the fastest kernel of each product, which can take
            minutes. The others tune PyTorch's compilers. An option that promises something about results warns.
        name: What to call the function in reports.
        disable: Return `model` as it is.
        recompile_limit: How many traces the function may have.
        isolate_recompiles: Has no effect, since each compiled function counts its own traces.
        shapes_spec: Not implemented, and raises.

    Example:
        >>> import tshim as torch
        >>> @torch.compile
        ... def energy(x):
        ...     return (x * x).sum()
        >>> energy(torch.tensor([3.0, 4.0]))
        tensor(25.)
    """
    if mode not in _MODES:
        raise RuntimeError(f"Unrecognized mode={mode}, should be one of: {', '.join(map(str, _MODES[1:]))}")
    if mode is not None and options is not None:
        raise RuntimeError("Either mode or options can be specified, but both can't be specified at the same time.")
    if shapes_spec is not None:
        raise NotImplementedError("compile's shapes_spec is not implemented in tshim")
    backend = _backend if backend is None else backend
    tuning = {name.replace("-", "_"): value for name, value in (options or {}).items()}
    if backend == "inductor":
        check_options(tuning)
    autotune = (mode or "").startswith("max-autotune") or any(map(tuning.get, _AUTOTUNE_OPTIONS))
    maker = _backends.program_maker(backend, mode=mode, options=options)
    chosen = Options(fullgraph, autotune, recompile_limit, maker, name, dynamic)

    def wrap(model: Callable[..., Any]) -> Any:
        if not callable(model):
            raise RuntimeError(f"compile() takes a function or a module, not {type(model).__name__}")
        if disable:
            return model
        if isinstance(model, Module):
            return OptimizedModule(model, *chosen)
        return wrap_function(model, new_compiled(model, chosen))

    return wrap if model is None else wrap(model)


def is_compiling() -> bool:
    """Whether this thread is inside a compiled function, or is tracing one."""
    return state.exporting or state.compiling or state.trace is not None


is_dynamo_compiling = is_compiling


def is_exporting() -> bool:
    """Whether this thread is tracing a function for JAX, or for a saved model."""
    return state.exporting or (state.trace is not None and state.trace.exports)


def reset() -> None:
    """Forget the programs of every compiled function."""
    for compiled in list(EVERY):
        compiled.reset()


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Mark a function as a graph break. It runs as it does outside `compile`, and with `recursive` so does all that
    it calls.
    """
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    if isinstance(fn, (type, Module)):
        method = "forward" if hasattr(fn, "forward") else "__call__"
        setattr(fn, method, disable(getattr(fn, method), recursive, reason=reason))
        return fn

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        graph_break(f"it calls {call.__name__}, for which compiling is disabled{f' ({reason})' if reason else ''}")
        with running_python(state.compiling and not recursive):
            return fn(*args, **kwargs)

    return call


def _marking(marks: Any, fn: Any) -> Any:
    for each in fn if isinstance(fn, (list, tuple)) else [fn]:
        if not callable(each):
            raise AssertionError(f"expected a function, but got {type(each).__name__}")
        methods: list[Any] = [getattr(each, name, None) for name in ("forward", "backward", "__call__")]
        for found in (each, inspect.unwrap(each), *methods):
            if hasattr(found, "__code__"):
                marks.add(found.__code__)
    return fn


def allow_in_graph(fn: Any) -> Any:
    """Vouch for a function: its Python is skipped like the rest, even if it uses something that no guard covers."""
    return _marking(trust.VOUCHED_FOR, fn)


def assume_constant_result(fn: Any) -> Any:
    """Have a trace call this function outside itself, and later calls reuse what it returned."""
    return _marking(trust.CONSTANT_RESULTS, fn)


def nested_compile_region(fn: Any = None, **options: Any) -> Any:
    """Gives `fn` back: the region is traced as part of its caller."""
    return nested_compile_region if fn is None else fn


def substitute_in_graph(
    original_fn: Any, *, can_constant_fold_through: bool = False, skip_signature_check: bool = False
) -> Any:
    """A decorator that gives its function back: tracing calls `original_fn` itself, even if it is written in C."""
    return lambda fn: fn


def wrap_numpy(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A function of NumPy arrays as one of tensors. It reads their values, which is a graph break."""

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(tshim.Tensor, tshim.Tensor.numpy, (args, kwargs))
        return tree_map_only(np.ndarray, tshim.as_tensor, fn(*args, **kwargs))

    return call


def get_default_backend() -> Any:
    """What `set_default_backend` was last given."""
    return _backend


def set_default_backend(backend: Any) -> None:
    """Choose the backend of later calls of `compile`, or with None restore the default."""
    global _backend
    if not (backend is None or isinstance(backend, str) or callable(backend)):
        raise TypeError(f"a backend is a string or a callable, not {type(backend).__name__}")
    _backend = "inductor" if backend is None else backend


def set_enable_guard_collectives(enabled: bool) -> bool:
    """Returns the setting before. It changes no result: each process compiles when it needs to."""
    global _guard_collectives
    before, _guard_collectives = _guard_collectives, enabled
    return before


def list_backends(exclude_tags: Any = ("debug", "experimental")) -> list[str]:
    """The names that `compile` takes. All but those given to `register_backend` mean XLA."""
    return sorted(
        [
            *_backends.STABLE,
            *_backends.REGISTERED,
            *(() if "debug" in (exclude_tags or ()) else _backends.FOR_DEBUGGING),
        ]
    )


def cudagraph_mark_step_begin() -> None:
    """Does nothing: the results of a compiled call are never overwritten by the next."""


class set_stance(ContextDecorator):
    """Choose what compiled functions do with a call that has no program yet: at once, in a context, or as decorator."""

    def __init__(
        self, stance: str = "default", *, skip_guard_eval_unsafe: bool = False, force_backend: Any = None
    ) -> None:
        if stance not in _STANCES:
            raise NotImplementedError(f"the stance {stance!r} is not implemented in tshim: use one of {_STANCES}")
        if force_backend is not None and _backends.lookup(force_backend) is not None:
            raise NotImplementedError("force_backend with a backend of your own is not implemented in tshim")
        self.stance, self.prev, _settings.stance = stance, _settings.stance, stance

    def __call__(self, orig_func: Any) -> Any:
        _settings.stance = self.prev
        return super().__call__(orig_func)

    def __enter__(self) -> None:
        _settings.stance = self.stance

    def __exit__(self, *exception: object) -> None:
        _settings.stance = self.prev

    def clone(self) -> "set_stance":
        return set_stance(self.stance)


declare(
    __name__,
    "Compiled programs are kept in the folder TSHIM_CACHE_DIR.",
    {"": "load_cache_artifacts load_compiled_function save_cache_artifacts"},
)
declare(
    __name__,
    "It can be named in the `options` of compile, which checks every guard all the same.",
    {
        "": """keep_portable_guards_unsafe keep_tensor_guards_unsafe skip_all_guards_unsafe
        skip_guard_on_all_nn_modules_unsafe skip_guard_on_globals_unsafe skip_guard_on_inbuilt_nn_modules_unsafe"""
    },
)
