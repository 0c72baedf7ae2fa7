"""Turning a recorded graph into ONNX values. tshim runs each node beside its rule, to settle dtypes and aliasing."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from tshim._capture.graphs import replay
from tshim._capture.graphs.graph import Graph, Node, Ref, expression, map_leaves, refs_in
from tshim._compat.torch_dispatch.calls import complete
from tshim._compat.torch_dispatch.lowering import on_meta
from tshim._core.device import device
from tshim._core.tensor import Tensor
from tshim._core.trees import tensors_in
from tshim._registry.table import Entry
from tshim.onnx import _builder, _decompositions  # noqa: F401
from tshim.onnx._builder import BOOL, FLOAT64, INT64, Number, Unsupported, Value, builder, compute, constant, op, tensor
from tshim.onnx._core import numel, put, reshape
from tshim.onnx._table import EXAMPLE, RULES, Example
from tshim.onnx.errors import OnnxExporterError, UnsupportedOperatorError

# A dtype reaches a rule through the example's result. The others do not change values.
_NOT_PASSED = frozenset("dtype layout device pin_memory memory_format non_blocking implicit generator".split())
# Protocol buffers nest at most 100 deep, and each `If` takes three levels.
_DEPTH = 24

Step = Callable[[Value], Value]


class Varies(OnnxExporterError):
    """A guard on sizes does not hold for these inputs."""


class Place(NamedTuple):
    """A tensor as a chain of views of a root, and its value when the root was `basis`."""

    root: int
    steps: tuple[Step, ...]
    basis: Value
    value: Value


class Check(NamedTuple):
    """Something that the file relies on. `by_values` if the elements of tensors decide it, and not just sizes."""

    number: Number | None
    equals: Any
    text: str
    by_values: bool


def numpy_type(value: Tensor) -> np.dtype:
    if value.is_complex() or value._spec.kind is not None:
        raise Unsupported("ONNX has no operators for complex, sparse, nested or quantized tensors")
    return np.dtype(value.dtype.numpy)


def array_of(value: Tensor) -> np.ndarray:
    return np.asarray(value.detach()._host(), numpy_type(value)).reshape(tuple(value.shape))


class Translator:
    """Follows one path through a graph. A guard with two sides forks it."""

    def __init__(
        self, graph: Graph, place: device, examples: dict[str, Any], values: Mapping[str, Any], idle: set[str]
    ) -> None:
        self.idle, self.first_idle = idle, None
        self.graph, self.place, self.examples = graph, place, examples
        self.roots: dict[int, Value] = {}
        self.items = {name: self._rooted(each) if isinstance(each, Value) else each for name, each in values.items()}
        self.checks: list[Check] = []
        self.by_values: set[str] = set()
        self.depth = 0
        # Shared by all paths: each check, the module's tensors that are written, and what was read to fold constants.
        self.every_check: list[Check] = []
        self.written: dict[Value, str] = {}
        self.folded: list[Value] = []
        self.state = {self.items[name].root: value for name, value in values.items() if name.startswith("@")}

    def run(self, nodes: list[Node]) -> list[Value]:
        for position, node in enumerate(nodes):
            if node.op == "return":
                break
            if node.op == "guard" and node.otherwise:
                return self._branch(node, nodes[position + 1 :])
            try:
                self._guard(node) if node.op == "guard" else self._step(node)
            except Unsupported as reason:
                place = f" (at {node.source})" if node.source else ""
                raise UnsupportedOperatorError(f"{node.op}{place} cannot be exported to ONNX: {reason}") from None
            for name in node.frees:
                self.items.pop(name, None)
                self.examples.pop(name, None)
        for value in self.state.values():
            if value.name in node.args["replaced"]:
                self.written[value] = "the end of the call"
        return self._results(node.args["value"])

    def _results(self, template: Any) -> list[Value]:
        leaves: list[Any] = []
        map_leaves(template, lambda leaf: leaves.append(self._read(leaf)))
        kinds = {bool: BOOL, int: INT64, float: FLOAT64}
        numeric = (each for each in leaves if type(each) in (Value, Number, *kinds))
        results = [tensor(each, kinds.get(type(each)) or each.dtype) for each in numeric]
        # ONNX has no assertion, so each result waits for a `Gather` whose index is out of range if a check fails.
        zeros = [self._assertion(each) for each in self.checks if each.number is not None]
        if not zeros:
            return results
        zero = sum(zeros[1:], zeros[0])
        return [op("Reshape", each, op("Shape", each) + zero, shape=each.shape, **_keep_zeros()) for each in results]

    def _assertion(self, check: Check) -> Value:
        assert check.number is not None
        number = check.number.value
        fails = ~number if check.equals is True else number if check.equals is False else ~number.equals(check.equals)
        found = op("Gather", constant([0]), op("Unsqueeze", fails.to(INT64), axes=[0]))
        assert found.node is not None
        found.node.proto.name = f"{found.name}: the model relies on {check.text}"
        return found

    # Guards

    def _rely(self, number: Any, equals: Any, text: str, by_values: bool) -> None:
        if number is None or not any(each.number is number for each in self.checks):
            self.checks.append(Check(number, equals, text, by_values))
            self.every_check.append(self.checks[-1])

    def _guard(self, node: Node) -> None:
        ref, equals = node.args["value"], node.args["equals"]
        number, by_values = self.items[ref.name], ref.name in self.by_values
        if number is _LAYOUT or (not isinstance(number, Number) and number == equals):
            return
        text = f"{expression(self.graph, ref)} being {equals!r} (at {node.source})"
        found = self.examples[ref.name]
        if ref.name in self.idle:
            holds = compute("eq", number, equals)
            self.first_idle = holds if self.first_idle is None else self.first_idle
            if holds is not self.first_idle:
                self._rely(compute("eq", holds, self.first_idle), True, text, by_values)
            return
        if not isinstance(number, Number) or (found != equals and not by_values and not self.depth):
            raise Varies(f"the model relies on {text}, and here that is {found!r}")
        self._rely(number, equals, text, by_values)

    def _branch(self, guard: Node, rest: list[Node]) -> list[Value]:
        assert guard.otherwise is not None
        holds = compute("eq", self.items[guard.args["value"].name], guard.args["equals"])
        if not isinstance(holds, Number):
            return self.run(rest if holds else guard.otherwise)
        if self.depth == _DEPTH:
            raise UnsupportedOperatorError(
                f"a loop, or branches over {_DEPTH} deep (at {guard.source}), cannot be exported"
            )
        # The other side begins by guarding the other outcome, which needs no check if there are only two.
        is_implied = type(guard.args["equals"]) is bool and not guard.otherwise[0].otherwise
        sides = [self._fork().run(nodes) for nodes in (rest, guard.otherwise[is_implied:])]
        if len({tuple((each.dtype, each.ndim) for each in side) for side in sides}) > 1:
            raise OnnxExporterError(
                f"the sides of the branch at {guard.source} differ in their results' dtypes or ranks"
            )
        test, names = holds.value, [builder().fresh("If") for _ in sides[0]]
        node = _builder.Node(next(builder().count), helper.make_node("If", [test.name], names), [test])
        node.branches = {"then_branch": sides[0], "else_branch": sides[1]}
        return [
            _builder.shaped(
                Value(name, a.dtype, [], node, varies=True),
                [m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)],
            )
            for name, a, b in zip(names, *sides, strict=True)
        ]

    def _fork(self) -> Translator:
        twin = copy.copy(self)
        for name in ("examples", "roots", "items", "checks", "by_values"):
            setattr(twin, name, getattr(self, name).copy())
        twin.depth += 1
        return twin

    # Views and writes

    def _rooted(self, value: Value) -> Place:
        root = next(builder().count)
        self.roots[root] = value
        return Place(root, (), value, value)

    def _read(self, leaf: Any) -> Any:
        """The present value of an argument. A view of a root that has been written is taken again."""
        found = self.items[leaf.name] if type(leaf) is Ref else leaf
        if type(found) is not Place:
            return found
        root = self.roots[found.root]
        return found.value if root is found.basis else _through(found.steps, root)

    def _write(self, node: Node, target: Ref, value: Value) -> Place:
        place = self.items[target.name]
        root = self.roots[place.root]
        if place.root in self.state:
            self.written[self.state[place.root]] = node.source
        # Whether `reshape` or `contiguous` copies can depend on sizes, so other sizes must share in the same way.
        sharing = [name for name, each in self.items.items() if type(each) is Place and each.root == place.root]
        self._rely(None, sharing, f"which tensors share the memory that it writes (at {node.source})", False)
        root = self.roots[place.root] = put(root, lambda x: _through(place.steps, x), value) if place.steps else value
        return Place(place.root, place.steps, root, value)

    # Nodes

    def _step(self, node: Node) -> None:
        def real(leaf: Any) -> Any:
            return self.examples[leaf.name] if type(leaf) is Ref else self.place if leaf is self.graph.device else leaf

        given = {name: map_leaves(value, real) for name, value in node.args.items()}
        family, _, name = node.op.partition(".")
        if any(ref.name in self.by_values for ref in refs_in(list(node.args.values()))):
            self.by_values.add(node.name)
        if family == "control":
            raise Unsupported("the control flow of PyTorch's .pt2 files has no translation")
        if family not in ("query", "number", "getitem", "opaque"):
            self._operator(node, replay.entry_for(node.op), given)
            return
        result = self.examples[node.name] = given["self"] if family == "opaque" else replay.step(node, given)
        if family == "number":
            self.items[node.name] = compute(name, *(self._read(node.args[key]) for key in sorted(node.args)))
            return
        subject = self.items[node.args["self"].name]
        if family == "getitem":
            subject = subject[node.args["index"]]
            if isinstance(subject, UnsupportedOperatorError):
                raise subject
        elif family == "query":
            subject = _answer(name, subject, node.args.get("dim"), result)
        self.items[node.name] = subject

    def _operator(self, node: Node, entry: Entry, given: dict[str, Any]) -> None:
        written = [each.name for each in entry.schema.arguments if each.written]
        # Such an operator changes a tensor's geometry, so the example's other names for it must not see that.
        if reshapes := "inplace_view" in entry.tags:
            given["self"], written = given["self"].detach(), []
        result = self.examples[node.name] = replay.step(node, given)
        if isinstance(result, (int, float)) or _has_shape_from_values(entry, given):
            self.by_values.add(node.name)
        values = {name: map_leaves(value, self._read) for name, value in complete(entry, node.args).items()}
        leaves: list[Any] = []
        map_leaves(list(values.values()), leaves.append)
        is_constant = "nondeterministic_seeded" not in entry.tags and not any(
            isinstance(each, Number) or (isinstance(each, Value) and each.varies) for each in leaves
        )
        parts = list(result) if isinstance(result, (tuple, list)) else [result]
        aliased = [self._aliased(node, each) for each in parts]
        apply = _rule_call(entry, given, result, any(dtype for _, dtype in node.autocast))
        try:
            if is_constant and not tensors_in(parts):
                raise Unsupported("it gives a number that is already known")
            found = apply(values)
        except Unsupported:
            if not is_constant or (any(aliased) and not written):
                raise
            self.by_values.discard(node.name)
            self.folded += [each for each in leaves if isinstance(each, Value)]
            found = [constant(array_of(each), numpy_type(each)) if isinstance(each, Tensor) else each for each in parts]
        for number in builder().fixed:
            text = f"a size or number that {entry.base} needs being {number.example!r} (at {node.source})"
            if number.dtype == BOOL:
                text = f"the sizes that {entry.base} meets being like the example's (at {node.source})"
            self._rely(number, number.example, text, node.name in self.by_values)
        builder().fixed.clear()
        if len(written) > 1 or (written and len(parts) != 1):
            raise Unsupported("it writes to several tensors")
        items: list[Any] = []
        for position, (value, real, operand) in enumerate(zip(found, parts, aliased, strict=False)):
            if not isinstance(real, Tensor):
                if isinstance(value, Number):
                    value.example = real
                items.append(value)
                continue
            value = _settled(value, real)
            if written:
                items.append(self._write(node, node.args[written[0]], value))
            elif operand is not None or reshapes:
                items.append(self._view(node, operand or "self", apply, values, position, value))
            else:
                items.append(self._rooted(value))
        missing = UnsupportedOperatorError(f"ONNX has only the first result of {node.op} (at {node.source})")
        items += [missing] * (len(parts) - len(items))
        self.items[node.name] = items if isinstance(result, (tuple, list)) else items[0]

    def _aliased(self, node: Node, result: Any) -> Any:
        """The argument on whose memory a result is: its name, with its position if it is in a list."""
        for name, value in node.args.items() if isinstance(result, Tensor) else ():
            for position, ref in enumerate(refs_in(value)):
                if getattr(self.examples[ref.name], "_storage", None) is result._storage:
                    return (name, position) if type(value) is list else name
        return None

    def _view(self, node: Node, operand: Any, apply: Any, values: dict[str, Any], part: int, value: Value) -> Place:
        name, position = operand if type(operand) is tuple else (operand, None)
        base = self.items[refs_in(node.args[name])[position or 0].name]

        def step(x: Value) -> Value:
            argument = x if position is None else [*values[name][:position], x, *values[name][position + 1 :]]
            return apply(values | {name: argument})[part]

        steps = base.steps if value is values[name] else (*base.steps, step)
        return Place(base.root, steps, self.roots[base.root], value)


# The answer to `is_contiguous`. ONNX has no layouts, and code that asks gives the same values on both sides.
_LAYOUT = object()


def _keep_zeros() -> dict[str, Any]:
    return {"allowzero": 1 if builder().opset >= 14 else None}


def _through(steps: tuple[Step, ...], value: Value) -> Value:
    for step in steps:
        value = step(value)
    return value


def _has_shape_from_values(entry: Entry, given: dict[str, Any]) -> bool:
    if entry.base == "index":
        return any(each.element_size() == 1 for each in tensors_in(given["indices"]))
    return "dynamic_output_shape" in entry.tags or entry.base in ("nonzero_numpy", "_pack_padded_sequence")


def _answer(fact: str, subject: Any, dim: Any, example: Any) -> Any:
    if fact == "size":
        return subject.value.shape[dim]
    if fact == "numel":
        return numel(subject.value)
    if fact in ("stride", "storage_offset") and not _builder.is_static(*subject.basis.shape, *subject.value.shape):
        raise Unsupported("ONNX has no strides, and these depend on a dynamic size")
    return _LAYOUT if fact == "is_contiguous" else example


def _rule_call(
    entry: Entry, given: dict[str, Any], result: Any, autocast: bool
) -> Callable[[dict[str, Any]], list[Any]]:
    """A function from the operator's arguments to its rule's results. An in-place or `out=` form has its origin's."""
    dtype = next(map(numpy_type, tensors_in(list(result) if isinstance(result, tuple) else result)), BOOL)
    # The example is kept without its values, since a view's rule may run again much later.
    arguments, result = on_meta(
        [list(complete(entry, given).values())[:2], tuple(result) if isinstance(result, tuple) else result]
    )

    def apply(values: dict[str, Any]) -> list[Any]:
        forms = (form for form in (entry, entry.origin) if form is not None)
        names = [name for form in forms for name in (f"{form.base}.{form.overload or 'default'}", form.base)]
        names = [f"{entry.library}::{entry.base}"] if entry.library else [*names, entry.base.removesuffix("_")]
        function = next((RULES[name] for name in names if name in RULES), None)
        if function is None:
            raise Unsupported("it has no translation")
        if autocast and dtype.kind not in "biu" and not entry.is_inplace:
            values = {name: map_leaves(value, cast) for name, value in values.items()}
        passed = [each for each in entry.schema.arguments if each.name not in _NOT_PASSED and not each.is_out]
        args = [values[each.name] for each in passed if not each.keyword_only]
        kwargs = {each.name: values[each.name] for each in passed if each.keyword_only}
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            raise Unsupported("this overload has no translation") from None
        token = EXAMPLE.set(Example(arguments, result, dtype))
        try:
            found = function(*args, **kwargs)
        finally:
            EXAMPLE.reset(token)
        return found if isinstance(found, list) else [found]

    def cast(leaf: Any) -> Any:
        return leaf.to(dtype) if isinstance(leaf, Value) and leaf.is_float else leaf

    return apply


def _settled(value: Value, real: Tensor) -> Value:
    """A rule's result with tshim's dtype, and with the example's value for each of its open sizes."""
    value = value.to(numpy_type(real))
    if value.ndim != real.ndim and real.numel() == 1:
        value = reshape(value, list(real.shape))
    known = [each.example if isinstance(each, Number) else each for each in value.shape]
    if len(known) != real.ndim or any(a not in (None, b) for a, b in zip(known, real.shape, strict=True)):
        raise Unsupported(f"with these arguments ONNX would give the shape {known}, and not {list(real.shape)}")
    if not value.varies:
        value.shape = list(real.shape)
    for size, length in zip(value.shape, real.shape, strict=True):
        if isinstance(size, Number):
            size.example = length
    return value
