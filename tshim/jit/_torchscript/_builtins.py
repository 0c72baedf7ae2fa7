"""TorchScript's operators on numbers, strings, lists and dicts, where no operand is a tensor.

The archive's code chooses the operands, so none of these looks up a name that it was given.
"""

import cmath
import math
import operator
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tshim._core.device import device
from tshim.jit._markers import Error, Future
from tshim.jit._torchscript import containers
from tshim.jit._torchscript._source import Member
from tshim.jit._torchscript._values import check_length, equal, position_of, text_of

Builtin = Callable[..., Any]
_SPACES = " \n\t\f\v"


def _wrapped(value: Any) -> Any:
    """Integers have 64 bits."""
    return (value + 2**63) % 2**64 - 2**63 if type(value) is int else value


def _on_numbers(function: Builtin) -> Builtin:
    def checked(*operands: Any) -> Any:
        if not all(isinstance(each, (int, float, complex)) for each in operands):
            raise TypeError(f"expected numbers, not {', '.join(type(each).__name__ for each in operands)}")
        return _wrapped(function(*operands))

    return checked


def _as_in_c(function: Builtin) -> Builtin:
    """A function of floats that gives NaN or an infinity where Python's would raise."""

    def compute(*operands: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*(each if isinstance(each, complex) else float(each) for each in operands)).item()

    return _on_numbers(compute)


_sum, _product, _quotient = _on_numbers(operator.add), _on_numbers(operator.mul), _as_in_c(np.divide)
_logarithm = _as_in_c(np.log)


def _add(a: Any, b: Any) -> Any:
    if not isinstance(a, (list, str)):
        return _sum(a, b)
    check_length(len(a) + len(b))
    return a + b


def _mul(a: Any, b: Any) -> Any:
    items, count = (b, a) if isinstance(b, (list, str)) else (a, b)
    if not isinstance(items, (list, str)):
        return _product(a, b)
    check_length(len(items) * operator.index(count))
    return items * operator.index(count)


def _div(a: Any, b: Any) -> Any:
    return a / b if b != 0 else _quotient(a, b)


def _floordiv(a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return float(np.floor(_quotient(a, b)))


def truncated_quotient(a: int, b: int) -> int:
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


def _factorial(n: int) -> int:
    if n > 20:
        raise OverflowError(f"the factorial of {n} does not fit in 64 bits")
    return math.factorial(n)


def _extreme(choose: Builtin) -> Builtin:
    def extreme(*operands: Any) -> Any:
        found = choose(*operands)
        return float(found) if any(isinstance(each, float) for each in operands) else found

    return extreme


def _slice(items: Any, start: int | None = None, end: int | None = None, step: int = 1) -> Any:
    if not isinstance(items, (list, tuple, str)):
        raise TypeError(f"a {type(items).__name__} cannot be sliced")
    largest = 2**63 - 1  # old archives write this for a bound that was left out, whichever way the step goes
    return items[None if start == largest and step < 0 else start : None if end == largest else end : step]


def _contains(container: Any, item: Any) -> bool:
    return position_of(container, item) >= 0 if isinstance(container, list) else item in container


def _searching(method: Builtin) -> Builtin:
    """An `end` of -1, the default, is the end of the string."""
    return lambda text, part, start=0, end=-1: method(text, part, start, None if end == -1 else end)


def _index(items: Any, item: Any, *bounds: int) -> int:
    if isinstance(items, str):
        return _searching(str.index)(items, item, *bounds)
    if (position := position_of(items, item)) < 0:
        raise ValueError(f"'{text_of(item)}' is not in list")
    return position


def _count(items: Any, item: Any, *bounds: int) -> int:
    if isinstance(items, str):
        return _searching(str.count)(items, item, *bounds)
    return sum(bool(equal(each, item)) for each in items)


def _padding(method: Builtin) -> Builtin:
    def pad(text: str, width: int, *fill: str) -> str:
        check_length(width)
        return method(text, width, *fill)

    return pad


def _join(separator: str, parts: list[str]) -> str:
    check_length(sum(map(len, parts)) + len(separator) * len(parts))
    return str.join(separator, parts)


def _replace(text: str, old: str, new: str, limit: int = -1) -> str:
    check_length(len(text) + str.count(text, old) * len(new))
    return text.replace(old, new, limit)


def _expandtabs(text: str, size: int = 8) -> str:
    check_length(len(text) + str.count(text, "\t") * size)
    return text.expandtabs(size)


def _format(template: str, *values: Any) -> str:
    """Only `{}` is a field. Python's `format` would follow attributes."""
    first, *rest = str.split(template, "{}")
    if len(rest) > len(values):
        raise ValueError(f"Too few arguments for format string: {template}")
    return _join("", [first, *(text_of(value) + after for value, after in zip(values, rest, strict=False))])


def _percent_format(template: str, *values: Any) -> str:
    rest = list(values[0] if len(values) == 1 and isinstance(values[0], tuple) else values)

    def field(found: re.Match[str]) -> str:
        if found[1] == "%":
            return "%"
        if not rest or found[1] not in "dieEfFcs":
            raise ValueError(f"the format {template!r} does not fit its arguments")
        return text_of(rest.pop(0)) if found[1] == "s" else found[0] % (rest.pop(0),)

    result = re.sub(r"%(.)", field, template)
    if rest:
        raise ValueError("Too many arguments for format string")
    return result


def _raise(message: Any, class_name: str | None = None) -> None:
    raise Error(f"{class_name or 'RuntimeError'}: {text_of(message)}")


def _warn(message: Any, stacklevel: int = 2) -> None:
    warnings.warn(text_of(message), stacklevel=2)


def _unwrap(value: Any) -> Any:
    if value is None:
        raise ValueError("Unwrapping null optional")
    return value


def _of(kind: type, function: Builtin) -> Builtin:
    def checked(value: Any, *rest: Any) -> Any:
        if not isinstance(value, kind):
            raise TypeError(f"expected a {kind.__name__}, not a {type(value).__name__}")
        return function(value, *rest)

    return checked


def _hash(value: Any) -> int:
    if not isinstance(value, int):
        raise NotImplementedError(f"aten::hash of a {type(value).__name__} is not implemented in tshim")
    return int(value)


_FLOATS = {name: name for name in "exp expm1 log10 log1p sqrt sin cos tan sinh cosh tanh fabs degrees radians".split()}
_FLOATS |= {f"a{name}": f"arc{name}" for name in "sin cos tan sinh cosh tanh tan2".split()}
_FLOATS |= {"pow": "power", "fmod": "fmod", "copysign": "copysign", "round": "rint", "angle": "angle"}
_EXACT = "floor ceil erf erfc gamma lgamma gcd ldexp frexp modf"
_STRINGS = """capitalize isalnum isalpha isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle
    isupper lower partition rpartition splitlines swapcase title upper"""

_ON_NUMBERS: dict[str, Builtin] = {
    **{name: getattr(math, name) for name in _EXACT.split()},
    **{name: getattr(cmath, name) for name in ("isnan", "isinf", "isfinite")},
    **{name: getattr(operator, name) for name in ("sub", "neg", "__and__", "__or__", "__xor__", "__rshift__")},
    **{each.__name__: each for each in (bin, chr, divmod, hex, oct)},
    "__lshift__": lambda a, b: a << min(b, 64),
    "__derive_index": lambda index, start, step: start + index * step,
    "__range_length": lambda start, stop, step: len(range(start, stop, step)),
    "__round_to_zero_floordiv": truncated_quotient,
    "div": _div,
    "floordiv": _floordiv,
    "remainder": operator.mod,
    "mathremainder": math.remainder,
    "factorial": _factorial,
    "polar": cmath.rect,
}

ATEN: dict[str, Builtin] = {
    **containers.OPERATORS,
    **{name: _as_in_c(getattr(np, ours)) for name, ours in _FLOATS.items()},
    **{name: _on_numbers(function) for name, function in _ON_NUMBERS.items()},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **{name: getattr(str, name) for name in _STRINGS.split()},
    **{name: _searching(getattr(str, name)) for name in "find rfind rindex startswith endswith".split()},
    **{name: _padding(getattr(str, name)) for name in "center ljust rjust zfill".split()},
    **{"add": _add, "mul": _mul, "eq": equal, "slice": _slice, "index": _index, "count": _count, "hash": _hash},
    **{"join": _join, "replace": _replace, "expandtabs": _expandtabs, "format": _format, "str": text_of},
    **{"len": len, "ord": ord, "list": list, "dict": dict, "any": any, "all": all, "sum": sum, "warn": _warn},
    **{"__is__": operator.is_, "__isnot__": operator.is_not, "__not__": operator.not_, "__contains__": _contains},
    **{"percentFormat": _percent_format, "_unwrap_optional": _unwrap, "device": device, "get": dict.get},
    "ne": lambda a, b: not equal(a, b),
    "log": lambda x, base=None: _logarithm(x) if base is None else _quotient(_logarithm(x), _logarithm(base)),
    "strip": lambda text, chars=_SPACES: str.strip(text, chars),
    "lstrip": lambda text, chars=_SPACES: str.lstrip(text, chars),
    "rstrip": lambda text, chars=_SPACES: str.rstrip(text, chars),
    "split": lambda text, separator=None, limit=-1: str.split(text, separator, limit),
    "rsplit": lambda text, separator=" ", limit=-1: str.rsplit(text, separator, limit),
    "select": list.__getitem__,
    "copy": lambda items: dict(items) if isinstance(items, dict) else list.copy(items),
    "keys": lambda table: list(dict.keys(table)),
    "values": lambda table: list(dict.values(table)),
    "items": lambda table: list(dict.items(table)),
    "Size": list,
    "_infer_size": lambda a, b: list(np.broadcast_shapes(a, b)),
    "broadcast_shapes": lambda a, b: list(np.broadcast_shapes(a, b)),
    "_size_if_not_equal": lambda a, b: None if equal(a, b) else a,
    "wait": _of(Future, Future.wait),
    "is_scripting": lambda: True,
    "has_torch_function": lambda *values: False,
    "_get_tracing_state": lambda: False,
}

PRIM: dict[str, Builtin] = {
    **{"min": _extreme(min), "max": _extreme(max), "abs": abs, "RaiseException": _raise},
    "unchecked_unwrap_optional": lambda value: value,
    "rangelist": lambda count: check_length(count) or list(range(count)),  # type: ignore[func-returns-value]
    "id": lambda value: 0 if value is None else id(value),
    "type": _of(device, lambda place: place.type),
    "index": _of(device, lambda place: place.index),
    "EnumName": _of(Member, lambda member: member.name),
    "EnumValue": _of(Member, lambda member: member.value),
    "awaitable_nowait": Future,
    "awaitable_wait": _of(Future, Future.wait),
}
