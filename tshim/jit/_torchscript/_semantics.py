"""What attributes, subscripts, method calls and `with` mean. Each takes only the archive's own kinds of value."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tshim
from tshim.classes import ScriptObject
from tshim.jit._torchscript import _operators, _tensors
from tshim.jit._torchscript._runtime import Run
from tshim.jit._torchscript._source import Member, Type
from tshim.jit._torchscript._values import from_number
from tshim.jit._torchscript.objects import ArchivedModule, Scripted
from tshim.nn import Module

_OF_PACKED_WEIGHTS = frozenset("unpack weight bias stride padding output_padding dilation groups transpose".split())
_AUTOCASTS = frozenset(f"__torch__.torch.{home}amp.autocast_mode.autocast" for home in ("", "cpu.", "cuda."))


def _no_attribute(owner: Any, name: str) -> AttributeError:
    return AttributeError(f"'{type(owner).__name__}' object has no attribute or method '{name}' in TorchScript")


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Scripted) and (name in owner._class.fields or name in owner._class.constants):
        return owner._read(name)
    if type(owner) is Member and name in ("name", "value"):
        return owner.name if name == "name" else owner.value
    if isinstance(owner, tuple) and name in (fields := getattr(owner, "_fields", ())):
        return owner[fields.index(name)]
    raise _no_attribute(owner, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if not (isinstance(owner, Scripted) and name in owner._class.fields):
        raise _no_attribute(owner, name)
    owner._write(name, value)


def item(container: Any, key: Any) -> Any:
    if isinstance(container, (list, tuple, dict, str)):
        return container[key]
    if isinstance(container, ArchivedModule):
        return container._modules[key] if isinstance(key, str) else list(container._modules.values())[key]
    raise TypeError(f"a {type(container).__name__} has no items")


def call_method(run: Run, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(owner, ArchivedModule) and name == "forward" and owner._is_hooked():
        result = Module.__call__(owner, *args, **kwargs)
        return owner._archive.runtime.convert(
            run.archive, result, owner._class.methods[name].returns, "a hook's result"
        )
    if isinstance(owner, Scripted):
        return _operators.call_method(run, owner, name, args, kwargs)
    if type(owner) is ScriptObject and name in _OF_PACKED_WEIGHTS:
        return getattr(owner, name)()
    raise _no_attribute(owner, name)


def to_list(value: Any, wanted: Type) -> Any:
    tensor, depth = _tensors.checked(value), 0
    while wanted.name == "List":
        wanted, depth = wanted.parts[0], depth + 1
    if depth != tensor.ndim:
        raise RuntimeError("Output annotation list dimension and runtime tensor dimension must match for tolist()")
    dtype = tensor.dtype
    held = "complex" if dtype.is_complex else "float" if dtype.is_floating_point else "int"
    if wanted.name != ("bool" if dtype is tshim.bool else held):
        raise RuntimeError("Output annotation element type and runtime tensor element type must match for tolist()")
    return tensor.tolist()


class Forked:
    """A nested function, with the variables as they were where it was defined."""

    def __init__(self, body: Callable[[list[Any]], Any], frame: list[Any]) -> None:
        self.body, self.frame = body, frame


def run_forked(function: Any) -> Any:
    """It runs at once: XLA already computes without making Python wait."""
    if type(function) is not Forked:
        raise TypeError(f"a {type(function).__name__} cannot be forked")
    function.frame[0].step()
    return function.body(list(function.frame))


@contextlib.contextmanager
def entered(run: Run, manager: Any) -> Iterator[Any]:
    value = call_method(run, manager, "__enter__", [], {})
    scope: Any = contextlib.nullcontext()
    if manager._class.name in _AUTOCASTS:  # its saved methods do nothing, as PyTorch's compiler knows the class
        kind, dtype, enabled = (attribute(manager, name) for name in ("device", "fast_dtype", "_enabled"))
        scope = tshim.autocast(kind, from_number("ScalarType", dtype), enabled)
    try:
        with scope:
            yield value
    finally:
        call_method(run, manager, "__exit__", [None] * 3, {})
