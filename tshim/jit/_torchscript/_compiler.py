"""Turning a function's syntax tree into closures. Whatever PyTorch does not write is refused here, at loading."""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Callable
from typing import Any

from tshim.jit._markers import Future
from tshim.jit._torchscript import _operators, _semantics, _source
from tshim.jit._torchscript._runtime import Run, bound
from tshim.jit._torchscript._source import MAX_NESTING, Code, Function, damaged, dotted, plain
from tshim.jit._torchscript._types import has_type
from tshim.jit._torchscript.objects import Instance

# The call's `Run`, and then each variable's value.
Frame = list[Any]
Expression = Callable[[Frame], Any]
Statement = Callable[[Frame], object]

_NUMBERS = {"inf": math.inf, "nan": math.nan, "infj": complex(0, math.inf), "nanj": complex(0, math.nan)}
_CALLS = {"int": "aten.Int", "float": "aten.Float", "bool": "aten.Bool", "str": "aten.str", "print": "prim.Print"}
_CALLS |= {"sorted": "aten.sorted", "len": "aten.len"}
_CALLS |= {"torch.autograd.grad": "aten.grad", "torch.autograd.backward": "aten.backward"}
_IMPLICIT = {"int": "IntImplicit", "float": "FloatImplicit", "number": "ScalarImplicit", "complex": "ComplexImplicit"}


def compile_all(code: Code) -> None:
    for function, node in list(code.declare()):
        _compile(code, function, node)


def _compile(code: Code, function: Function, node: ast.FunctionDef) -> None:
    given = node.args
    defaults = [*zip(reversed(given.args), reversed(given.defaults), strict=False)]
    function.defaults = {}
    for argument, value in (*defaults, *zip(given.kwonlyargs, given.kw_defaults, strict=True)):
        if value is not None:
            getter = _source.returning(value)
            default = function.defaults[plain(argument.arg)] = Function(getter, function.file, [])
            _compile(code, default, getter)
    compiler = _Compiler(code, function)
    body = compiler.body(node.body, frees=True)
    blank = [None] * (len(compiler.slots) - len(function.parameters))

    def run(run: Run, args: list[Any]) -> Any:
        run.step()
        return body([run, *args, *blank])

    function.run = run


def _is_traced(operator: str, call: ast.Call) -> bool:
    """Whether the call spells out options as the tracer does. In scripted code a device means that very device."""
    options = {each.arg: each.value.value for each in call.keywords if isinstance(each.value, ast.Constant)}
    return (operator == "to" and len(call.args) > 2) or options.get("layout") == 0 or "pin_memory" in options


def _decoded(text: str) -> str:
    """Old archives write each byte of UTF-8 as an escape."""
    with contextlib.suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


class _Compiler:
    def __init__(self, code: Code, function: Function) -> None:
        self.code, self.function, self.depth = code, function, 0
        self.slots = {name: n for n, name in enumerate(function.parameters, 1)}
        # The slots that the code compiled so far names, in order.
        self.mentions: list[int] = []

    def refusal(self, node: ast.AST) -> RuntimeError:
        return _source.not_torchscript(node, self.function.file)

    def slot(self, name: str) -> int:
        self.mentions.append(self.slots.setdefault(plain(name), len(self.slots) + 1))
        return self.mentions[-1]

    def nested(self, build: Callable[[Any], Any], node: ast.AST) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise damaged(f"{self.function.file} has code that is nested more than {MAX_NESTING} deep")
        built = build(node)
        self.depth -= 1
        return built

    def body(self, nodes: list[ast.stmt], frees: bool = False) -> Expression:
        """A function's statements. Only the last may return."""
        *statements, last = nodes
        if not isinstance(last, ast.Return):
            return self.block(nodes)
        value = ast.copy_location(ast.Expr(last.value or ast.Constant(None)), last)
        return self.block([*statements, value], frees, gives_last=True)

    def block(self, nodes: list[ast.stmt], frees: bool = False, gives_last: bool = False) -> Expression:
        """With `frees`, a variable is dropped after its last use, or a flat trace would keep every activation."""
        compiled: list[Statement] = []
        last_uses: dict[int, int] = {}
        for position, node in enumerate(nodes):
            start = len(self.mentions)
            compiled.append(self.nested(self.statement, node))
            last_uses |= dict.fromkeys(self.mentions[start:] if frees else (), position)
        dead: list[list[int]] = [[] for _ in nodes]
        for slot, position in last_uses.items():
            dead[position].append(slot)
        steps, function = list(zip(compiled, dead, (node.lineno for node in nodes), strict=True)), self.function

        def run(frame: Frame) -> Any:
            for statement, slots, line in steps:
                try:
                    result = statement(frame)
                except Exception:
                    frame[0].failed_at = (
                        frame[0].failed_at or f'  File "{function.file}", line {line}, in {function.name}'
                    )
                    raise
                for slot in slots:
                    frame[slot] = None
            return result if gives_last else None

        return run

    def statement(self, node: ast.stmt) -> Statement:
        match node:
            case ast.Expr(value=value):
                return self.expression(value)
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                compute, assign = self.expression(value), self.target(target)
                return lambda frame: assign(frame, compute(frame))
            case ast.If():
                test, then, otherwise = self.expression(node.test), self.block(node.body), self.block(node.orelse)
                return lambda frame: then(frame) if test(frame) else otherwise(frame)
            case ast.For(iter=ast.Call(func=ast.Name(id="range"), args=[count], keywords=[]), orelse=[]):
                return _counted_loop(self.expression(count), self.target(node.target), self.block(node.body))
            case ast.While(orelse=[]):
                return _loop(self.expression(node.test), self.block(node.body))
            case ast.With(items=[item]):
                manager = self.expression(item.context_expr)
                bind = None if item.optional_vars is None else self.target(item.optional_vars)
                return _with(manager, bind, self.block(node.body))
            case ast.FunctionDef(args=ast.arguments(args=[], kwonlyargs=[], vararg=None, kwarg=None)):
                body, slot = self.body(node.body), self.slot(node.name)
                return lambda frame: frame.__setitem__(slot, _semantics.Forked(body, list(frame)))
            case ast.Pass():
                return lambda frame: None
        raise self.refusal(node)

    def target(self, node: ast.expr) -> Callable[[Frame, Any], None]:
        match node:
            case ast.Name(id=name):
                slot = self.slot(name)
                return lambda frame, value: frame.__setitem__(slot, value)
            case ast.Attribute(value=owner, attr=name):
                compute = self.expression(owner)
                return lambda frame, value: _semantics.set_attribute(compute(frame), plain(name), value)
            case ast.Tuple(elts=parts):
                targets = [self.nested(self.target, part) for part in parts]

                def unpack(frame: Frame, values: Any) -> None:
                    if not isinstance(values, (list, tuple)) or len(values) != len(targets):
                        found = len(values) if isinstance(values, (list, tuple)) else f"a {type(values).__name__}"
                        raise ValueError(f"Expected {len(targets)} elements in a list but found {found}")
                    for assign, value in zip(targets, values, strict=True):
                        assign(frame, value)

                return unpack
        raise self.refusal(node)

    def expression(self, node: ast.expr) -> Expression:
        return self.nested(self._expression, node)

    def several(self, nodes: list[Any]) -> Expression:
        parts = [self.expression(node) for node in nodes]
        return lambda frame: [part(frame) for part in parts]

    def global_name(self, node: ast.expr) -> str:
        """The dotted name, unless it starts with a variable."""
        name = dotted(node)
        return "" if name.partition(".")[0] in self.slots else name

    def number(self, node: ast.expr, depth: int = 0) -> Any:
        """A literal, such as `-1` or `0.+2.j`."""
        match node:
            case ast.Constant(value=int() | float() | complex() as value) if type(value) is not int or value <= 2**63:
                return value
            case ast.Name(id=name) if name in _NUMBERS:
                return _NUMBERS[name]
            case ast.UnaryOp(op=ast.USub()) if depth < 2:
                return -self.number(node.operand, depth + 1)
            case ast.BinOp(op=ast.Add() | ast.Sub()) if depth == 0:
                real, imaginary = self.number(node.left, 1), self.number(node.right, 1)
                if isinstance(imaginary, complex):
                    return complex(real.real, imaginary.imag if isinstance(node.op, ast.Add) else -imaginary.imag)
        raise self.refusal(node)

    def _expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name(id=name) if plain(name) in self.slots:
                slot = self.slot(name)
                return lambda frame: frame[slot]
            case ast.Call():
                return self.call(node)
            case ast.Name() | ast.Attribute() if name := self.global_name(node):
                return self.named(name, node)
            case ast.Attribute(value=owner, attr=name):
                compute, name = self.expression(owner), plain(name)
                return lambda frame: _semantics.attribute(compute(frame), name)
            case ast.Subscript(value=container, slice=key):
                operands = self.several([container, key])
                return lambda frame: _semantics.item(*operands(frame))
            case ast.List(elts=parts):
                return self.several(parts)
            case ast.Tuple(elts=parts):
                items = self.several(parts)
                return lambda frame: tuple(items(frame))
            case ast.Dict() if None not in node.keys:
                keys, values = self.several(node.keys), self.several(node.values)
                return lambda frame: dict(zip(keys(frame), values(frame), strict=True))
            case ast.Constant(value=None | str() as text):
                value = text and _decoded(text)
            case _:
                value = self.number(node)
        return lambda frame: value

    def named(self, name: str, node: ast.expr) -> Expression:
        home, _, last = name.rpartition(".")
        if home == "CONSTANTS" and last[0] == "c" and last[1:].isdecimal() and len(last) < 12:
            position = int(last[1:])
            return lambda frame: frame[0].constant(position)
        members = self.code.classes[home].members if home in self.code.classes else {}
        value = _NUMBERS.get(name) or self.code.functions.get(name) or members.get(last)
        if value is None:
            raise damaged(f"{self.function.file}, line {node.lineno}, uses `{name}`, which the archive does not define")
        return lambda frame: value

    def operator(self, namespace: str, name: str) -> Callable[[Run, list[Any], dict[str, Any]], Any]:
        found = _operators.find(namespace, name, self.code.version)
        if found is None:
            raise NotImplementedError(
                f"Unknown builtin op: {namespace}::{name[:200]}. {self.function.file} calls it, and tshim has no such "
                "operator. If it is a custom one, define it with torch.library before loading."
            )
        self.code.operators.add(f"{namespace}::{name}")
        return found

    def operand(self, node: ast.expr) -> Expression:
        """A trace names the device that the model was on. That means wherever the model is now."""
        value = self.expression(node)
        match node:
            case ast.Call(args=[ast.Constant()]) if self.global_name(node.func) == "torch.device":
                return lambda frame: frame[0].placed(value(frame))
        return value

    def arguments(self, node: ast.Call, follows_model: bool = False) -> Callable[[Frame], tuple[Any, Any]]:
        if any(keyword.arg is None for keyword in node.keywords):
            raise self.refusal(node)
        build = self.operand if follows_model else self.expression
        args, kwargs = list(map(build, node.args)), {plain(str(k.arg)): build(k.value) for k in node.keywords}
        return lambda frame: ([arg(frame) for arg in args], {name: arg(frame) for name, arg in kwargs.items()})

    def call(self, node: ast.Call) -> Expression:
        name = self.global_name(node.func)
        match ("ops." + _CALLS[name] if name in _CALLS else name).split("."):
            case ["torch" as namespace, base] | ["ops", namespace, base]:
                operator = self.operator("aten" if namespace == "torch" else namespace, base)
                arguments = self.arguments(node, follows_model=_is_traced(base, node))
                return lambda frame: operator(frame[0], *arguments(frame))
            case [word] if word and word not in _NUMBERS and not node.keywords:
                return self.special_form(word, node)
        cls = self.code.classes.get(name.removesuffix(".__new__"))
        if cls is not None and cls.kind == "object" and name.endswith(".__new__"):
            return lambda frame: Instance(cls, frame[0].archive)
        arguments = self.arguments(node)
        if cls is not None and cls.kind == "NamedTuple":
            return lambda frame: cls.tuple_class(*arguments(frame)[0])
        if isinstance(node.func, ast.Attribute) and not name:
            owner, method = self.expression(node.func.value), plain(node.func.attr)
            return lambda frame: _semantics.call_method(frame[0], owner(frame), method, *arguments(frame))
        callee = self.expression(node.func)

        def call(frame: Frame) -> Any:
            function, (args, kwargs) = callee(frame), arguments(frame)
            if type(function) is not Function:
                raise TypeError(f"a {type(function).__name__} cannot be called")
            is_complete = len(args) == len(function.parameters) and not kwargs
            return function.run(frame[0], args if is_complete else bound(frame[0], function, args, kwargs))

        return call

    def special_form(self, word: str, node: ast.Call) -> Expression:
        file, code = self.function.file, self.code
        match word, node.args:
            case "annotate", [declared, ast.Call(func=ast.Attribute(value=tensor, attr="tolist"), args=[])]:
                wanted, value = _source.type_of(declared, file), self.expression(tensor)
                return lambda frame: _semantics.to_list(value(frame), wanted)
            case "annotate", [ast.Name(id=kind), operand] if kind in _IMPLICIT:
                convert, value = self.operator("aten", _IMPLICIT[kind]), self.expression(operand)
                return lambda frame: convert(frame[0], [value(frame)], {})
            case "annotate" | "unchecked_cast", [_, operand]:
                return self.expression(operand)
            case "uninitialized", [_]:
                return lambda frame: None
            case "isinstance", [operand, declared]:
                kinds = [
                    _source.type_of(x, file) for x in (declared.elts if isinstance(declared, ast.Tuple) else [declared])
                ]
                value = self.expression(operand)
                return lambda frame: has_type(value(frame), _source.Type("Union", tuple(kinds)), code)
            case "getattr", [operand, ast.Constant(value=str() as name)]:
                value, name = self.expression(operand), _decoded(name)
                return lambda frame: _semantics.attribute(value(frame), name)
            case "setattr", [_, ast.Constant(value=str()), _]:
                operands = self.several(node.args)
                return lambda frame: _semantics.set_attribute(*operands(frame))
            case "fork" | "awaitable", [operand]:
                value = self.expression(operand)
                return lambda frame: Future(_semantics.run_forked(value(frame)))
        raise damaged(f"{file}, line {node.lineno}, calls `{word}`, which is no part of TorchScript")


def _counted_loop(count: Expression, assign: Callable[[Frame, Any], None], body: Statement) -> Statement:
    def run(frame: Frame) -> None:
        for index in range(count(frame)):
            frame[0].step()
            assign(frame, index)
            body(frame)

    return run


def _loop(test: Expression, body: Statement) -> Statement:
    def run(frame: Frame) -> None:
        while test(frame):
            frame[0].step()
            body(frame)

    return run


def _with(manager: Expression, assign: Callable[[Frame, Any], None] | None, body: Statement) -> Statement:
    def run(frame: Frame) -> None:
        with _semantics.entered(frame[0], manager(frame)) as value:
            if assign is not None:
                assign(frame, value)
            body(frame)

    return run
