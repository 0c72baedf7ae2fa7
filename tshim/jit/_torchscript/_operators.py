"""Everything that an archive's code can call, by the name that it uses. No other function is within its reach."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tshim import ops
from tshim._compat.extensions import NAMESPACES
from tshim._core import dtypes
from tshim._core.state import forbid_tracing
from tshim._core.tensor import Tensor
from tshim._registry.definitions import extension
from tshim._registry.table import BY_BASE, Entry
from tshim.jit._torchscript import _builtins, _overloads, _tensors, containers
from tshim.jit._torchscript._overloads import Operator
from tshim.jit._torchscript._runtime import Run, bound
from tshim.jit._torchscript._values import ENUM_CLASSES, NUMBERS, text_of
from tshim.jit._torchscript.objects import Scripted

_EXTENSIONS = [namespace for each in NAMESPACES.values() for namespace in each]
# PyTorch knows these, so a file that has one loads. Only running it raises.
_UNIMPLEMENTED = frozenset(
    """aten::confirmed_by_owner aten::dist_backward aten::get_gradients aten::is_owner aten::local_value aten::owner
    aten::owner_name aten::to_here aten::seed aten::_pack_sequence aten::is_non_overlapping_and_dense prim::name
    aten::is_strides_like_format prim::rpc_async prim::rpc_remote prim::rpc_sync prim::AddStatValue
    prim::TimePoint""".split()
)
_ATEN, _PRIM = _builtins.ATEN | _tensors.ATEN, _builtins.PRIM | _tensors.PRIM
_ARITHMETIC: dict[str, Callable[..., int]] = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")}
_ARITHMETIC |= {"floor_divide": operator.floordiv, "remainder": operator.mod, "rsub": lambda a, b: b - a}
_ROUNDED: dict[str, Callable[..., int]] = {"floor": operator.floordiv, "trunc": _builtins.truncated_quotient}


def _plain(function: Callable[..., Any]) -> Operator:
    return lambda run, args, kwargs: function(*args, **kwargs)


def _refusing(error: type[Exception], message: str) -> Operator:
    def refuse(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise error(message)

    return refuse


def _overloaded(label: str, entries: Sequence[Entry], otherwise: Operator | None) -> Operator:
    chosen: dict[tuple[Any, ...], Operator] = {}

    def call(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        key = _overloads.signature(args, kwargs)
        if key not in chosen:
            found = _overloads.choose(entries, args, kwargs) or otherwise
            if found is None:
                kinds = [type(x).__name__ for x in args] + [f"{k}={type(x).__name__}" for k, x in kwargs.items()]
                raise RuntimeError(f"no overload of {label} takes ({', '.join(kinds)})")
            chosen[key] = found
        return chosen[key](run, args, kwargs)

    return call


def _tracking(name: str, inner: Operator) -> Operator:
    """Integer arithmetic whose result is known without reading it, if its operands are."""

    def call(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not (args and isinstance(args[0], Tensor) and run.number_in(args[0]) is not None):
            return inner(run, args, kwargs)
        numbers = [run.number_in(x) if isinstance(x, Tensor) else x for x in args]
        options = {
            key: value for key, value in kwargs.items() if (key, value.__class__) != ("alpha", int) or value != 1
        }
        function = _ROUNDED.get(options.pop("rounding_mode", "")) if name == "div" else _ARITHMETIC[name]
        result = inner(run, args, kwargs)
        is_exact = result.dtype is dtypes.int64 and all(x.__class__ is int for x in numbers)
        if function and is_exact and not options and len(numbers) == (1 if name == "neg" else 2):
            number = function(*numbers)
            if type(number) is not int or abs(number) < 2**63:
                run.remember(result, number)
        return result

    return call


def _reading(kind: Callable[[Any], Any] | None) -> Operator:
    """A conversion to a number. With no `kind`, a tensor gives whichever it holds."""

    def read(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        (value,) = args
        if isinstance(value, Tensor):
            known = run.number_in(value)
            value = value.item() if known is None else known
        return value if kind is None or value.__class__ is kind else kind(value)

    return read


def _number_to_tensor(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Tensor:
    return run.remember(_tensors.as_tensor(*args), *args)


def call_method(run: Run, owner: Scripted, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if name not in owner._class.methods:
        raise AttributeError(f"'{owner._class.short_name}' object has no method '{name}'")
    method, args = owner._class.methods[name], [owner, *args]
    if owner._archive is not run.archive:  # a submodule from another file has constants of its own
        return owner._archive.call(method, tuple(args), kwargs)
    return method.run(
        run, args if len(args) == len(method.parameters) and not kwargs else bound(run, method, args, kwargs)
    )


def _sorted(run: Run, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    def less(a: Any, b: Any) -> Any:
        return call_method(run, a, "__lt__", [b], {}) if isinstance(a, Scripted) else a < b

    items, *reverse = args
    order = functools.cmp_to_key(lambda a, b: -1 if less(a, b) else 0)  # sorting asks only whether a < b
    return sorted(list.copy(items), key=order, reverse=any(reverse) or kwargs.get("reverse", False))


def _sort(run: Run, args: list[Any], kwargs: dict[str, Any]) -> None:
    containers.replace(args[0], _sorted(run, args, kwargs))


def _first(*values: Any) -> Any:
    return values[0]


def _print(*values: Any) -> None:
    forbid_tracing("it prints")
    print(*map(text_of, values))


def _complex(run: Run, args: list[Any], kwargs: dict[str, Any]) -> complex:
    return complex(*(_reading(None)(run, [each], {}) for each in args))


_WITH_STATE: dict[str, Operator] = {
    **dict.fromkeys(("aten::Int", "aten::IntImplicit"), _reading(int)),
    **dict.fromkeys(("aten::Float", "aten::FloatImplicit"), _reading(float)),
    **dict.fromkeys(("aten::item", "aten::ScalarImplicit"), _reading(None)),
    **{"aten::Bool": _reading(bool), "aten::Complex": _complex, "aten::ComplexImplicit": _complex},
    **{"aten::sorted": _sorted, "prim::NumToTensor": _number_to_tensor},
    "prim::Print": _plain(_print),
    # A profiler's labels change no result.
    **dict.fromkeys(("profiler::_record_function_enter", "profiler::_record_function_enter_new"), _plain(_first)),
    "profiler::_record_function_exit": _plain(lambda label: None),
    "profiler::_call_end_callbacks_on_jit_fut": _plain(lambda label, future: future),
}


def _is_floating(value: Any) -> bool:
    return value.is_floating_point() if isinstance(value, Tensor) else isinstance(value, float)


def _upgraded(name: str, version: int, current: Operator) -> Operator:
    """The operator as it was in a file of this version."""

    def divide(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        operands = [*args, kwargs.get("out")]
        if isinstance(args[0], Tensor) and "rounding_mode" not in kwargs and not any(map(_is_floating, operands)):
            kwargs["rounding_mode"] = "trunc"
        return current(run, args, kwargs)

    def fill(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if kwargs.get("dtype") is None and "out" not in kwargs and isinstance(args[1], int):
            args[1] = float(args[1])
        return current(run, args, kwargs)

    def space(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if args[2:3] in ([], [None]) and "steps" not in kwargs:
            args[2:3] = [100]
        return current(run, args, kwargs)

    changes = {
        "div": (4, divide),
        "div_": (4, divide),
        "full": (5, fill),
        "linspace": (8, space),
        "logspace": (9, space),
    }
    changed_in, former = changes.get(name, (0, current))
    return former if version < changed_in else current


@functools.cache
def _aten(name: str) -> Operator:
    if name in _tensors.FIRST:
        return _plain(_tensors.FIRST[name])
    otherwise = _sort if name == "sort" else _plain(_ATEN[name]) if name in _ATEN else None
    if otherwise is not None and name not in BY_BASE:
        return otherwise
    found = _overloaded(f"aten::{name}", BY_BASE[name], otherwise)
    base = name.removesuffix("_")
    return _tracking(base, found) if base in _ARITHMETIC or base == "div" else found


def _custom(namespace: str, name: str) -> Operator | None:
    """An operator that the program defined with `torch.library`."""
    home = vars(ops).get(namespace)
    packet = vars(home).get(name) if type(home) is ops._CustomNamespace else None
    if not isinstance(packet, ops.OpOverloadPacket):
        return None

    def call(run: Run, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = packet(*args, **kwargs)
        return NUMBERS[result] if type(result) in ENUM_CLASSES else result

    return call


def find(namespace: str, name: str, version: int) -> Operator | None:
    label = f"{namespace}::{name}"
    shipped = extension(namespace, name) if namespace in _EXTENSIONS else None
    entries = BY_BASE.get(name, []) if namespace == "aten" else [shipped] if shipped else []
    if label == "aten::save" or any(entry.reaches_files for entry in entries):
        return _refusing(RuntimeError, f"{label} is not allowed: an archive's code cannot open files")
    if label in _WITH_STATE:
        return _WITH_STATE[label]
    if namespace == "aten" and (name in BY_BASE or name in _ATEN or name in _tensors.FIRST):
        return _upgraded(name, version, _aten(name))
    if namespace == "prim" and name in _PRIM:
        return _plain(_PRIM[name])
    if shipped is not None:
        return _overloaded(label, entries, None)
    if namespace == "quantized" and name in dir(ops.quantized):
        return _overloaded(label, getattr(ops.quantized, name)._entries, None)
    found = _custom(namespace, name)
    if found is None and (label in _UNIMPLEMENTED or namespace in ("quantized", "torchvision")):
        return _refusing(NotImplementedError, f"{label} is not implemented in tshim")
    return found
