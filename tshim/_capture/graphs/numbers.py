"""Stand-ins for the Python numbers that a model takes from its tensors: sizes, strides and `.item()`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tshim._capture.graphs.graph import Ref

if TYPE_CHECKING:
    from tshim._capture.graphs.recorder import Recorder

BINARY = {name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
UNARY: dict[str, Any] = {"neg": operator.neg, "pos": operator.pos, "abs": abs}
UNARY |= {"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc}
_UFUNCS = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv", np.floor_divide: "floordiv"}
_UFUNCS |= {np.remainder: "mod", np.power: "pow", np.equal: "eq", np.not_equal: "ne", np.less: "lt", np.greater: "gt"}
_UFUNCS |= {np.less_equal: "le", np.greater_equal: "ge"}


class Number:
    """Acts as its value. Arithmetic adds a node, and any use that needs the value itself adds a guard.

    It is no subclass of int, because `range` and `math` would then read the value unseen.
    """

    __slots__ = ("recorder", "ref", "value")

    def __init__(self, recorder: Recorder, ref: Ref, value: Any) -> None:
        self.recorder, self.ref, self.value = recorder, ref, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def fixed(self) -> Any:
        """The value, on which the graph then depends."""
        return self.recorder.guard(self.ref, self.value) if self.recorder.open else self.value

    def __getattr__(self, name: str) -> Any:
        getattr(self.value, name)
        return getattr(self.fixed(), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """Arithmetic with NumPy's scalars is followed. Anything else, such as `np.sqrt`, needs the value."""
        scalars = [
            each.item() if isinstance(each, np.ndarray | np.generic) and not each.ndim else each for each in inputs
        ]
        if (
            ufunc in _UFUNCS
            and method == "__call__"
            and not options
            and all(isinstance(x, int | float) for x in scalars)
        ):
            return getattr(operator, _UFUNCS[ufunc])(*scalars)
        return getattr(ufunc, method)(*(each.fixed() if type(each) is Number else each for each in inputs), **options)

    def __bool__(self) -> bool:
        return self != 0

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, format_spec: str) -> str:
        return format(self.value, format_spec)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other  # type: ignore[operator]

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __copy__(self, memo: Any = None) -> Number:
        return self

    __deepcopy__ = __copy__


def plain(value: Any) -> Any:
    return value.value if type(value) is Number else value


def _computing(name: str, function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        others = tuple(other.item() if isinstance(other, np.generic) else other for other in others)
        if not all(isinstance(other, (int, float, complex)) for other in others):
            return NotImplemented
        operands = [*others, self] if reflected else [self, *others]
        value, recorder = function(*map(plain, operands)), self.recorder
        if not recorder.open:
            return value
        ref = recorder.derive(f"number.{name}", dict(zip("ab", map(recorder.argument, operands), strict=False)))
        return recorder.decide(ref, value) if name in COMPARISONS else Number(recorder, ref, value)

    return method


def _fixing(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: function(other, self.fixed()) if isinstance(other, int) else NotImplemented
    return lambda self, *others: function(self.fixed(), *others)


for _name, _function in (BINARY | COMPARISONS | UNARY).items():
    setattr(Number, f"__{_name}__", _computing(_name, _function))
for _name, _function in BINARY.items():
    setattr(Number, f"__r{_name}__", _computing(_name, _function, reflected=True))
for _function in (int, float, complex, hash, round, operator.index, operator.invert):
    setattr(Number, f"__{_function.__name__}__", _fixing(_function))
for _name in ("and", "or", "xor", "lshift", "rshift"):
    setattr(Number, f"__{_name}__", _fixing(getattr(operator, f"__{_name}__")))
    setattr(Number, f"__r{_name}__", _fixing(getattr(operator, f"__{_name}__"), reflected=True))
