"""What a .pt2 file says about the sizes of its inputs, as guards.

Sizes are written in sympy's notation, and further conditions in Python's. Both are parsed, and never evaluated.
"""

from __future__ import annotations

import ast
import functools
from typing import Any, NamedTuple

from tshim._capture.graphs.graph import Container, Ref
from tshim.export._pt2.nodes import Builder
from tshim.export._pt2.values import check_depth, typed, unsupported, variant

MAX_EXPRESSION = 100_000
_SOURCE = "the shapes that it was exported for"

_OPERATIONS: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"}
_OPERATIONS |= {ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and"}
_OPERATIONS |= {ast.BitOr: "or", ast.BitXor: "xor", ast.FloorDiv: "floordiv"}
_OPERATIONS |= {ast.USub: "neg", ast.UAdd: "pos", ast.Not: "not", ast.And: "and"}
_OPERATIONS |= {ast.Or: "or", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_FUNCTIONS = {"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "Pow": "pow", "PowByNatural": "pow"}
_FUNCTIONS |= {"FloorDiv": "floordiv", "CleanDiv": "floordiv", "Mod": "mod", "PythonMod": "mod", "Abs": "abs"}
_FUNCTIONS |= {"IntTrueDiv": "truediv", "FloatTrueDiv": "truediv", "Rational": "truediv", "FloatPow": "pow"}
_FUNCTIONS |= {"ToFloat": "float", "TruncToInt": "trunc", "FloorToInt": "floor", "CeilToInt": "ceil"}
_FUNCTIONS |= {"RoundToInt": "round", "ceiling": "ceil", "cast_symbool_to_symint_guardless": "int"}


class Linear(NamedTuple):
    """`scale * symbol + offset`. A constant has no symbol."""

    symbol: str | None
    scale: int
    offset: int

    def __str__(self) -> str:
        term = str(self.symbol) if self.scale == 1 else f"{self.scale}*{self.symbol}"
        return f"{term} {'+' if self.offset > 0 else '-'} {abs(self.offset)}" if self.offset else term


class _Call(NamedTuple):
    function: str
    operands: list[Any]


class _Unbound(Exception):
    """An expression has a symbol that no input's size settles."""


def _parse(text: Any, arguments: Container | None = None) -> Any:
    """A tree of `_Call`s, whose leaves are numbers, the names of symbols, and refs to the inputs in `arguments`."""
    if len(typed(text, str)) > MAX_EXPRESSION:
        raise RuntimeError(f"the exported program has an expression of more than {MAX_EXPRESSION:,} characters")

    def read(node: ast.expr, depth: int = 0) -> Any:
        check_depth(depth, "an expression")
        inner = functools.partial(read, depth=depth + 1)
        match node:
            case ast.Constant(int() | float() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return -value
            case ast.Name("inf") | ast.Attribute(ast.Name("math"), "inf"):
                return float("inf")
            case ast.Name("L") if arguments is not None:
                return arguments
            case ast.Name(str(name)) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return name
            case ast.Call(ast.Name("Integer" | "Identity"), [operand]):
                return inner(operand)
            case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
                return float(digits)
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _OPERATIONS:
                return _Call(_OPERATIONS[type(sign)], [inner(a), inner(b)])
            case ast.Compare(a, [sign, second], [b, c]) if depth == 0:
                return _Call("and", [inner(ast.Compare(a, [sign], [b])), inner(ast.Compare(b, [second], [c]))])
            case ast.UnaryOp(unary, operand) if type(unary) in _OPERATIONS:
                return _Call(_OPERATIONS[type(unary)], [inner(operand)])
            case ast.BoolOp(junction, operands):
                return _Call(_OPERATIONS[type(junction)], [_Call("bool", [inner(each)]) for each in operands])
            case ast.IfExp(test, yes, no):
                return _Call("ite", [inner(test), inner(yes), inner(no)])
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size" | "stride" as fact), []), ast.Constant(int(dim))):
                return _Call(f"query.{fact}", [typed(inner(tensor), Ref), dim])
            case ast.Call(ast.Attribute(tensor, "storage_offset"), []):
                return _Call("query.storage_offset", [typed(inner(tensor), Ref)])
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math" | "torch"), name), operands, []):
                return _Call(_FUNCTIONS.get(name, name), list(map(inner, operands)))
            case ast.Subscript(holder, ast.Constant(key)) | ast.Attribute(holder, key):
                if type(found := inner(holder)) is Container:
                    return _part(found, key, found is arguments)
        raise unsupported(f"the condition on sizes `{text[:200]}`")

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, MemoryError):
        raise ValueError(f"the expression {text[:80]!r} cannot be parsed") from None


def _part(container: Container, key: Any, outermost: bool) -> Any:
    keys = container.keys or []
    if key in keys:
        return container.items[keys.index(key)]
    if not outermost:
        return container.items[typed(key, int)]
    # The conditions are written for the model's own `*args` and `**kwargs`, which the signature has spelled out.
    spread = [item for name, item in zip(keys, container.items, strict=True) if name.rpartition("_")[0] == key]
    if spread and f"{key}_0" in keys:
        return Container("tuple", None, spread)
    return (
        Container("tuple", None, container.context) if key == "flat_args" else Container("dict", keys, container.items)
    )


def _linear(tree: Any) -> Linear | None:
    if type(tree) is not _Call:
        return Linear(tree, 1, 0) if type(tree) is str else Linear(None, 0, tree) if type(tree) is int else None
    parts = list(map(_linear, tree.operands))
    if tree.function not in ("add", "sub", "mul") or len(parts) != 2 or parts[0] is None or parts[1] is None:
        return None
    a, b = parts[0], parts[1]
    if a.symbol and b.symbol:
        return None
    if tree.function == "mul":
        return Linear(a.symbol or b.symbol, a.scale * b.offset + b.scale * a.offset, a.offset * b.offset)
    sign = 1 if tree.function == "add" else -1
    return Linear(a.symbol or b.symbol, a.scale + sign * b.scale, a.offset + sign * b.offset)


class Shapes:
    """Collects the sizes of the inputs, and then adds the guards on them."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._sizes: list[tuple[Ref, Any]] = []
        self._symbols: dict[str, Ref] = {}

    def declare(self, actual: Ref, size: Any) -> tuple[int, str | None]:
        """Note what an input's size or number must be. Gives its value in the example, and its name if it is free."""
        tag, value = variant(size)
        if tag == "as_int":
            self._builder.guard(actual, typed(value, int), _SOURCE)
            return value, None
        self._sizes.append((actual, tree := _parse(value["expr_str"])))
        form = _linear(tree)
        example = typed((value.get("hint") or {}).get("as_int", 2), int)
        return example, str(form) if form and form.symbol and form.scale > 0 else None

    def declare_tensor(self, tensor: Ref, sizes: list[Any]) -> list[tuple[int, str | None]]:
        self._builder.guard(self._builder.add("query.dim", {"self": tensor}), len(sizes), _SOURCE)
        asked = (self._builder.add("query.size", {"self": tensor, "dim": dim}) for dim in range(len(sizes)))
        return list(map(self.declare, asked, sizes))

    def impose(self, ranges: dict[str, Any]) -> dict[str, tuple[int, int | None]]:
        """Guard the relations between the sizes, and their bounds. Gives the bounds of the symbols."""
        compute = self._builder.compute
        for actual, tree in sorted(self._sizes, key=lambda pair: type(pair[1]) is not str):
            form = _linear(tree)
            if form and form.symbol and form.scale and form.symbol not in self._symbols:
                shifted = compute("sub", actual, form.offset) if form.offset else actual
                self._symbols[form.symbol] = compute("floordiv", shifted, form.scale) if form.scale != 1 else shifted
        for actual, tree in self._sizes:
            if type(tree) is not str or self._symbols[tree] != actual:
                self._require(_Call("eq", [actual, tree]))
        bounds: dict[str, tuple[int, int | None]] = dict.fromkeys(self._symbols, (0, None))
        for text, limits in ranges.items():
            tree, low, high = _parse(text), typed(limits["min_val"] or 0, int), limits["max_val"]
            if low > 2:  # PyTorch writes 2 for a size with no lower bound, and lets 0 and 1 pass
                self._require(_Call("ge", [tree, low]))
            if high is not None:
                self._require(_Call("le", [tree, typed(high, int)]))
            if text in bounds:
                bounds[text] = low, high
        return bounds

    def require(self, condition: Any, arguments: Container) -> None:
        """Guard a condition in Python's notation. The `context` of `arguments` has their leaves."""
        self._require(_parse(condition, arguments))

    def _require(self, tree: Any) -> None:
        try:
            holds = self._emit(tree)
        except _Unbound:
            return  # it depends on values, so the graph has its own assertion, or it belongs to no value at all
        self._builder.guard(holds if type(holds) is Ref else self._builder.compute("bool", holds), True, _SOURCE)

    def _emit(self, tree: Any) -> Any:
        if type(tree) is str:
            if tree not in self._symbols:
                raise _Unbound
            return self._symbols[tree]
        if type(tree) is not _Call:
            return tree
        operands = list(map(self._emit, tree.operands))
        if tree.function.startswith("query."):
            return self._builder.add(tree.function, dict(zip(("self", "dim"), operands, strict=False)))
        if tree.function in ("add", "mul", "max", "min", "and", "or"):
            return functools.reduce(functools.partial(self._builder.compute, tree.function), operands)
        return self._builder.compute(tree.function, *operands)
