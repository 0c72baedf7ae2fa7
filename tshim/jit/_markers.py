"""The decorators and helpers that speak to PyTorch's compiler. Here the code runs as Python, so most do little."""

import builtins
import contextlib
import functools
import threading
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

__all__ = ["Attribute", "Error", "Future", "TracerWarning", "TracingCheckError", "annotate", "enable_onednn_fusion"]
__all__ += ["export", "fork", "fuser", "ignore", "interface", "is_scripting", "is_tracing", "isinstance"]
__all__ += ["onednn_fusion_enabled", "optimized_execution", "script_if_tracing", "script_method"]
__all__ += ["set_fusion_strategy", "strict_fusion", "unused", "wait"]

T = TypeVar("T")


class Error(Exception):
    """What PyTorch wraps the exceptions of scripted code in. Here they keep their own classes."""


class TracerWarning(Warning):
    """The traced code does something that the trace will not repeat."""


class TracingCheckError(Exception):
    """A trace does not give the results of the code that it was made from."""


class Attribute(NamedTuple):
    """A value with its type. Assigned to a ScriptModule, or in a module that is then scripted, it becomes the value."""

    value: Any
    type: Any


class _Local(threading.local):
    tracing = False


local = _Local()


def is_tracing() -> bool:
    """Whether this thread is inside `jit.trace`."""
    return local.tracing


def is_scripting() -> bool:
    """Always False: scripted code runs as Python, so its Python branch is the one to take."""
    return False


def annotate(the_type: Any, the_value: T) -> T:
    """The value itself."""
    return the_value


def export(fn: T) -> T:
    """Mark a method, so that a scripted module saves it beside `forward`."""
    fn._jit_export = True  # type: ignore[attr-defined]
    return fn


def script_method(fn: T) -> T:
    """Mark a method of a subclass of ScriptModule, so that it is saved."""
    return export(fn)


def unused(fn: T) -> T:
    """Hide a function or property from PyTorch's compiler. Here it runs like any other."""
    return fn


def ignore(drop: Any = False, **kwargs: Any) -> Any:
    """Leave a function to Python, as every function is here. Use it bare, or called."""
    if kwargs.keys() - {"drop_on_export"}:
        raise TypeError(f"ignore() got unexpected keyword arguments: {sorted(kwargs)}")
    return unused if builtins.isinstance(drop, bool) else drop


def interface(obj: T) -> T:
    """Declare a class that describes the methods of others."""
    if not builtins.isinstance(obj, type):
        raise RuntimeError("interface must be applied to a class")
    return obj


def script_if_tracing(fn: Callable[..., T]) -> Callable[..., T]:
    """Run `fn` as scripted code during a trace: `is_tracing()` is False in it, and its branches become guards."""

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> T:
        outer, local.tracing = local.tracing, False
        try:
            return fn(*args, **kwargs)
        finally:
            local.tracing = outer

    return call


def _unwrap_optional(x: T | None) -> T:
    if x is None:
        raise AssertionError("Unwrapping null optional")
    return x


def isinstance(obj: Any, target_type: Any) -> bool:
    """The built-in, which also looks inside containers: `isinstance(x, List[Tensor])`."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if type(target_type) is tuple or origin in (typing.Union, types.UnionType):
        return any(isinstance(obj, each) for each in parts or target_type)
    if (origin or target_type) in (list, tuple, dict) and not parts:
        raise RuntimeError(f"Attempted to use {target_type} without a contained type: write, say, List[int]")
    if origin is None:
        return target_type is Any or builtins.isinstance(obj, target_type)
    if not builtins.isinstance(obj, origin):
        return False
    if origin is dict:
        return all(isinstance(key, parts[0]) and isinstance(value, parts[1]) for key, value in obj.items())
    if origin is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(isinstance, obj, parts))
    return all(isinstance(item, parts[0]) for item in obj)


class Future(typing.Generic[T]):
    """The result of `fork`."""

    def __init__(self, value: T) -> None:
        self._value = value

    def wait(self) -> T:
        return self._value

    value = wait

    def done(self) -> bool:
        return True


def fork(func: Callable[..., T], *args: Any, **kwargs: Any) -> Future[T]:
    """Call `func` now. XLA already runs its kernels without making Python wait."""
    return Future(func(*args, **kwargs))


def wait(future: Future[T]) -> T:
    """The result of a `fork`."""
    return future.wait()


# The settings of PyTorch's fusers cannot change results. They are kept only to be read back.
_fusion: dict[str, Any] = {"onednn": False, "strategy": [("STATIC", 2), ("DYNAMIC", 10)]}


def enable_onednn_fusion(enabled: bool) -> None:
    """Set what `onednn_fusion_enabled` gives."""
    _fusion["onednn"] = enabled


def onednn_fusion_enabled() -> bool:
    """What `enable_onednn_fusion` was last given."""
    return bool(_fusion["onednn"])


def set_fusion_strategy(strategy: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """Keep a strategy, and give the one before."""
    old, _fusion["strategy"] = _fusion["strategy"], strategy
    return list(old)


@contextlib.contextmanager
def optimized_execution(should_optimize: bool) -> Iterator[None]:
    """A region for a setting of PyTorch's executor, which tshim has no counterpart of."""
    yield


@contextlib.contextmanager
def fuser(name: str) -> Iterator[None]:
    """A region for one of PyTorch's fusers. To fuse operators here, use `compile`."""
    yield


strict_fusion = contextlib.nullcontext
# As with `typing.overload`, the definition that follows replaces the declarations.
_overload = _overload_method = _drop = unused
_script_if_tracing, _fork, _wait = script_if_tracing, fork, wait
