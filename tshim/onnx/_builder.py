"""ONNX values as a graph in memory, with what is certain about their sizes. Rules add nodes to it with `op`."""

from __future__ import annotations

import collections
import contextvars
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tshim._capture.graphs.replay import NUMBERS

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int32", "int64", "float32", "float64"))
_RANDOM = ("Random", "Dropout")

Size: TypeAlias = "int | Number"


class Unsupported(Exception):
    """Raised by a rule, with the reason. The translator adds the operator and the user's line."""


@dataclass(eq=False)
class Node:
    order: int
    proto: onnx.NodeProto
    inputs: list[Value]
    # For `If`: the results of each side.
    branches: dict[str, list[Value]] = field(default_factory=dict)


def _binary(kind: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        operands = self, tensor(other, self.dtype)
        return op(kind, *(operands[::-1] if reflected else operands))

    return method


@dataclass(eq=False)
class Value:
    """A tensor of the file. Python's operators are ONNX's, and cast the right operand to this one's dtype."""

    name: str
    dtype: np.dtype
    shape: list[Size]
    node: Node | None = None
    array: np.ndarray | None = None
    # False if every run of the file gives it the same elements.
    varies: bool = False

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_binary(kind, True) for kind in ("Add", "Sub", "Mul", "Div"))
    __lt__, __gt__, __and__, __or__, __xor__, equals = map(_binary, ("Less", "Greater", "And", "Or", "Xor", "Equal"))

    def __neg__(self) -> Value:
        return op("Neg", self)

    def __invert__(self) -> Value:
        return op("Not", self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind not in "biu"

    def to(self, dtype: np.dtype) -> Value:
        return self if dtype == self.dtype else op("Cast", self, to=helper.np_dtype_to_tensor_dtype(dtype))

    def info(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        shape = [each.key if isinstance(each, Number) else each for each in self.shape] if shape is None else shape
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape)


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Number, Any], Any]:
    def method(self: Number, other: Any) -> Any:
        if isinstance(other, Value):
            return NotImplemented
        return compute(name, other, self) if reflected else compute(name, self, other)

    return method


class Number:
    """A size, an item or a test that is known only when the file runs. Equal keys mean equal values.

    Products are kept as `coefficient` and `factors`, so that the size which a reshape infers is known if it can be.
    """

    def __init__(self, make: Callable[[], Value], example: Any = None, dtype: np.dtype = INT64) -> None:
        self.make, self.example, self.dtype, self.key = make, example, dtype, builder().fresh("size")
        self.coefficient = 1
        self.factors: tuple[str, ...] = (self.key,)
        builder().numbers[self.key] = self

    __add__, __sub__, __mul__, __truediv__ = map(_arithmetic, ("add", "sub", "mul", "truediv"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_arithmetic(name, True) for name in ("add", "sub", "mul", "truediv"))
    __floordiv__, __mod__, __pow__ = map(_arithmetic, ("floordiv", "mod", "pow"))
    __rfloordiv__, __rmod__ = (_arithmetic(name, True) for name in ("floordiv", "mod"))

    @functools.cached_property
    def value(self) -> Value:
        return self.make()

    def __bool__(self) -> bool:
        raise TypeError("a rule cannot branch on a number that is known only when the file runs")


class Builder:
    """The state of one translation."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.numbers: dict[str, Number] = {}
        self.known: dict[Any, Any] = {}
        self.count = itertools.count()
        # The numbers that the current operator's rule took to be as they are in the example.
        self.fixed: list[Number] = []

    def fresh(self, stem: str) -> str:
        return f"/{stem}_{next(self.count)}"

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self.known:
            self.known[key] = make()
        return self.known[key]


BUILDER: contextvars.ContextVar[Builder] = contextvars.ContextVar("builder")
builder = BUILDER.get


def constant(values: Any, dtype: Any = INT64) -> Value:
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(dtype)
    key = array.dtype, array.shape, array.tobytes()
    return builder().once(key, lambda: Value(builder().fresh("constant"), array.dtype, list(array.shape), array=array))


def tensor(value: Any, dtype: np.dtype) -> Value:
    """A value or any kind of number, with this dtype."""
    value = value.value if isinstance(value, Number) else value
    return value.to(dtype) if isinstance(value, Value) else constant(value, dtype)


def vector(sizes: Iterable[Size]) -> Value:
    parts: list[Value] = []
    for is_open, run in itertools.groupby(sizes, lambda each: isinstance(each, Number)):
        listed = list(run)
        parts += [op("Unsqueeze", tensor(each, INT64), axes=[0]) for each in listed] if is_open else [constant(listed)]
    return op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0] if parts else constant([])


def product(factors: Iterable[Any]) -> Any:
    return math.prod(factors)


def is_static(*numbers: Any) -> bool:
    return not any(isinstance(each, Number) for each in numbers)


def fixed(number: Any) -> Any:
    """The example's value of a number. If it could differ, the file will check that it does not."""
    if not isinstance(number, Number):
        return number
    if number.example is None:
        raise Unsupported("it needs a size that is known only when the file runs")
    builder().fixed.append(number)
    return number.example


def op(kind: str, *inputs: Value | None, shape: Sequence[Size | None] | None = None, **options: Any) -> Value:
    return ops(kind, 1, *inputs, shape=shape, **options)[0]


def ops(
    kind: str, count: int, *inputs: Value | None, shape: Sequence[Size | None] | None = None, **options: Any
) -> list[Value]:
    """Add a node. Each option becomes an attribute or an input, whichever it is at this opset, unless it is None.

    `shape` gives the sizes of the results where ONNX's inference would lose them.
    """
    current, given = builder(), list(inputs)
    if not onnx.defs.has(kind, current.opset, ""):
        raise _too_old(kind, lambda schema: True)
    schema = onnx.defs.get_schema(kind, current.opset)
    slots, attributes = [each.name for each in schema.inputs], {}
    for name, value in options.items():
        if value is None:
            continue
        if name in slots:
            given += [None] * (slots.index(name) + 1 - len(given))
            given[slots.index(name)] = value if isinstance(value, Value) else vector(value)
        elif name in schema.attributes:
            attributes[name] = list(map(fixed, value)) if isinstance(value, (list, tuple)) else fixed(value)
        else:
            raise _too_old(kind, lambda schema, name=name: name in schema.attributes)  # type: ignore[misc]
    while given and given[-1] is None:
        given.pop()
    names = [each.name if each else "" for each in given]
    is_random = kind.startswith(_RANDOM)

    def make() -> list[Value]:
        outputs = [current.fresh(kind) for _ in range(count)]
        proto = helper.make_node(kind, names, outputs, outputs[0], **attributes)
        present = [each for each in given if each]
        node, varies = Node(next(current.count), proto, present), is_random or any(each.varies for each in present)
        types = _infer(schema, node)
        return [_result(name, types[name].tensor_type, shape, node, varies) for name in outputs]

    return make() if is_random else current.once((kind, count, *names, repr(attributes)), make)


def _too_old(kind: str, fits: Callable[[onnx.defs.OpSchema], bool]) -> Unsupported:
    schemas = (each for each in onnx.defs.get_all_schemas_with_history() if each.name == kind and fits(each))
    return Unsupported(
        f"it needs ONNX's {kind} of opset_version={min(each.since_version for each in schemas)} or later"
    )


def _infer(schema: onnx.defs.OpSchema, node: Node) -> dict[str, onnx.TypeProto]:
    types = {each.name: each.info().type for each in node.inputs}
    small = ((each.name, each.array) for each in node.inputs if each.array is not None and not each.varies)
    data = {name: numpy_helper.from_array(array) for name, array in small if array.size <= 64}
    try:
        return onnx.shape_inference.infer_node_outputs(schema, node.proto, types, data)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Unsupported(f"ONNX's {schema.name} does not take these operands at this opset: {error}") from None


def _result(name: str, inferred: Any, shape: Sequence[Size | None] | None, node: Node, varies: bool) -> Value:
    if shape is None:
        if not inferred.HasField("shape"):
            raise Unsupported(f"the rank of the result of ONNX's {node.proto.op_type} is unknown")
        numbers = builder().numbers
        shape = [d.dim_value if d.HasField("dim_value") else numbers.get(d.dim_param) for d in inferred.shape.dim]
    return shaped(Value(name, helper.tensor_dtype_to_np_dtype(inferred.elem_type), [], node, varies=varies), shape)


def shaped(value: Value, shape: Sequence[Size | None]) -> Value:
    """Give a value its sizes. Those that are None are read from it when the file runs."""

    def read(dim: int) -> Number:
        return Number(lambda: op("Gather", op("Shape", value), constant(dim)))

    value.shape = [read(dim) if size is None else size for dim, size in enumerate(shape)]
    return value


def where(condition: Value, a: Any, b: Any) -> Value:
    dtype = a.dtype if isinstance(a, Value) else b.dtype
    a, b = tensor(a, dtype), tensor(b, dtype)
    return (condition & a) | (~condition & b) if dtype == BOOL else op("Where", condition, a, b)


def at_most(a: Value, b: Any) -> Value:
    return op("LessOrEqual", a, tensor(b, a.dtype)) if builder().opset >= 16 else (a < b) | a.equals(b)


def remainder(a: Value, b: Value) -> Value:
    if not a.is_float:
        return op("Mod", a, b)
    rest = op("Mod", a, b, fmod=1)
    return where(~rest.equals(0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def floor_divide(a: Value, b: Value) -> Value:
    quotient = (a - remainder(a, b)) / b
    return where(b.equals(0), a / b, op("Round", quotient)) if a.is_float else quotient


def trunc(x: Value) -> Value:
    return where(x < 0, op("Ceil", x), op("Floor", x)) if x.is_float else x


# These mean the same for tensors and for Python's numbers.
COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": lambda a, b: a.equals(b),
    "ne": lambda a, b: ~a.equals(b),
    "lt": operator.lt,
    "gt": operator.gt,
    "le": at_most,
    "ge": lambda a, b: at_most(b, a),
}
_ON_NUMBERS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "neg")},
    "floordiv": floor_divide,
    "mod": remainder,
    "pow": lambda a, b: op("Pow", a.to(FLOAT64), b.to(FLOAT64)),
    "pos": lambda a: a,
    "abs": lambda a: op("Abs", a),
    "floor": lambda a: op("Floor", a.to(FLOAT64)),
    "ceil": lambda a: op("Ceil", a.to(FLOAT64)),
    "trunc": trunc,
    "int": trunc,
    "float": lambda a: a,
    "sqrt": lambda a: op("Sqrt", a),
    "max": lambda a, b: where(a < b, b, a),
    "min": lambda a, b: where(a > b, b, a),
    "and": lambda a, b: op("BitwiseAnd", a, b),
    "or": lambda a, b: op("BitwiseOr", a, b),
    "not": lambda a: a.equals(0),
    **COMPARISONS,
}


def compute(name: str, *operands: Any) -> Any:
    """Python's operation on numbers, now if that can be done, and otherwise when the file runs."""
    function = NUMBERS[name]
    if is_static(*operands):
        return function(*operands)
    if name not in _ON_NUMBERS:
        raise Unsupported("it has no translation")
    if name in COMPARISONS and operands[0] is operands[1] and operands[0].dtype == INT64:
        return function(0, 0)
    has_float = any(type(each) is float or getattr(each, "dtype", INT64) == FLOAT64 for each in operands)
    if not has_float and name in ("mul", "floordiv", "mod") and (found := _exactly(name, *operands)) is not None:
        return found
    if name in ("add", "sub") and type(operands[1]) is int and operands[1] == 0:
        return operands[0]
    examples = [getattr(each, "example", each) for each in operands]
    example = None if None in examples else function(*examples)
    common = FLOAT64 if has_float or name in ("truediv", "float", "sqrt") or type(example) is float else INT64
    is_test = name in COMPARISONS or type(example) is bool
    dtype = BOOL if is_test else INT64 if name in ("floor", "ceil", "trunc", "int") else common

    def make() -> Value:
        return _ON_NUMBERS[name](*(tensor(each, common) for each in operands)).to(dtype)

    key = name, *(each.key if isinstance(each, Number) else repr(each) for each in operands)
    return builder().once(key, lambda: Number(make, example, dtype))


def _exactly(name: str, a: Any, b: Any) -> Size | None:
    """A product of integers, or a quotient or remainder of products of which one divides the other."""
    (scale, above), (divisor, below) = (
        (each.coefficient, collections.Counter(each.factors))
        if isinstance(each, Number)
        else (each, collections.Counter())
        for each in (a, b)
    )
    if name == "mul":
        return _product(scale * divisor, above + below)
    if divisor == 0 or scale % divisor or not below <= above:
        return None
    return _product(scale // divisor, above - below) if name == "floordiv" else 0


def _product(coefficient: int, counts: collections.Counter[str]) -> Size:
    keys = tuple(sorted(counts.elements()))
    factors = [builder().numbers[key] for key in keys]
    if not coefficient or not factors:
        return coefficient
    if coefficient == len(factors) == 1:
        return factors[0]

    def make() -> Number:
        examples = [each.example for each in factors]
        found = Number(
            lambda: functools.reduce(operator.mul, (tensor(each, INT64) for each in factors)) * coefficient,
            None if None in examples else coefficient * math.prod(examples),
        )
        found.coefficient, found.factors = coefficient, keys
        return found

    return builder().once((coefficient, keys), make)
