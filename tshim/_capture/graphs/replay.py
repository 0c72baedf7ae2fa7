"""Running a graph, one operator at a time, as the code that it was recorded from would."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tshim._capture.graphs import control, numbers, structures
from tshim._capture.graphs.graph import Graph, Node, NotCovered, Ref, Subgraph, expression, map_leaves
from tshim._compat import symbolic
from tshim._core.device import CPU, device
from tshim._core.sizes import is_symbolic
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._dispatch import autocast, dispatch
from tshim._registry import table
from tshim._registry.definitions import PRIVATE, extension
from tshim._registry.table import Entry
from tshim.autograd.function import Function
from tshim.autograd.grad_mode import no_grad

QUERIES: dict[str, Callable[..., Any]] = {
    "size": lambda self, dim: self.size(dim),
    "stride": lambda self, dim: self.stride(dim),
    "dim": lambda self: self.dim(),
    "numel": lambda self: self.numel(),
    "storage_offset": lambda self: self.storage_offset(),
    "dtype": lambda self: self.dtype,
    "is_floating_point": lambda self: self.is_floating_point(),
    "is_complex": lambda self: self.is_complex(),
    "is_conj": lambda self: self.is_conj(),
    "is_neg": lambda self: self.is_neg(),
    "is_contiguous": lambda self, memory_format: self.is_contiguous(memory_format),
    "len": lambda self: len(self),
}


def _equal(a: Any, b: Any) -> bool:
    if a != b and (is_symbolic(a) or is_symbolic(b)):
        return not (a > b or a < b)  # JAX takes unlike expressions for unequal, but refuses to guess an order
    return bool(a == b)


class _NoDerivative(Function):
    @staticmethod
    def forward(ctx: Any, function: str, value: Tensor, *operands: Tensor) -> Tensor:
        ctx.function = function
        return value.detach()

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError(
            f"the backward of the custom Function {ctx.function} is Python code, which a recorded model does not have"
        )


def _of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda **operands: function(*(operands[name] for name in sorted(operands)))


NUMBERS: dict[str, Callable[..., Any]] = {
    **(numbers.BINARY | numbers.COMPARISONS | numbers.UNARY),
    **{"eq": _equal, "ne": lambda a, b: not _equal(a, b)},
    # The rest come only from PyTorch's files.
    **{name: getattr(operator, f"__{name}__") for name in ("and", "or", "xor", "not", "lshift", "rshift")},
    **{name: getattr(symbolic, f"sym_{name}") for name in ("max", "min", "ite")},
    **{name: getattr(math, name) for name in "sqrt log2 sin cos tan sinh cosh tanh asin acos atan isnan".split()},
    **{function.__name__: function for function in (bool, int, float, round)},
}
_STEPS: dict[str, Callable[..., Any]] = {
    **{f"query.{name}": query for name, query in QUERIES.items()},
    **{f"number.{name}": _of_numbers(function) for name, function in NUMBERS.items()},
    **{f"control.{name}": function for name, function in control.OPERATORS.items()},
    "getitem": lambda self, index: self[index],
    "opaque": lambda self, operands, function: _NoDerivative.apply(function, self, *operands),
}


def operator_name(entry: Entry) -> str:
    """ATen's operators are in `aten`, and those that only tshim has are in `tshim`."""
    namespace = entry.library or ("aten" if entry.name in table.BY_NAME else "tshim")
    return f"{namespace}.{entry.base}.{entry.overload or 'default'}"


@functools.cache
def function_for(op: str) -> Callable[..., Any]:
    """What a node calls. Only names in these tables have a meaning: nothing is imported or looked up elsewhere."""
    return _STEPS[op] if op in _STEPS else dispatch.function_of(entry_for(op))


def reaches_files(op: str) -> bool:
    """Raises if there is no such operator."""
    return op not in _STEPS and entry_for(op).reaches_files


def entry_for(op: str) -> Entry:
    """The operator that has this name."""
    namespace, base = op.partition(".")[0], op.partition(".")[2].partition(".")[0]
    for entry in table.BY_BASE.get(base) or PRIVATE.get(base) or filter(None, [extension(namespace, base)]):
        if operator_name(entry) == op:
            return entry
    raise NotImplementedError(f"the operator {op} is not implemented in this release of tshim")


def bind(graph: Graph, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The graph's inputs by name. Raises NotCovered unless the arguments have the structure of the example's."""
    given = dict(zip(graph.positional, args, strict=False))
    if len(args) > len(given) or given.keys() & kwargs.keys():
        raise NotCovered(f"it takes the arguments {graph.positional}, and got {len(args)} by position")
    given = graph.defaults | given | dict(kwargs)
    if given.keys() != graph.arguments.keys():
        raise NotCovered(f"it was recorded with the arguments {list(graph.arguments)}, and got {list(given)}")
    found: dict[str, Any] = {}
    for name, expected in graph.arguments.items():
        structures.match(expected, given[name], name, found)
    for each in graph.inputs:
        value, kind = found[each.name], type(each.example) if each.dtype is None else Tensor
        if kind is float and type(value) is int:
            found[each.name] = float(value)
        elif not isinstance(value, kind) or isinstance(value, bool):
            raise NotCovered(f"`{each.name}` must be of type {kind.__name__}, not {type(value).__name__}")
    return found


def step(node: Node, args: dict[str, Any]) -> Any:
    function = function_for(node.op)
    if not node.autocast and not (node.no_grad and state.grad_enabled):
        return function(**args)
    setting = tuple((kind, dtype) for kind, dtype in node.autocast or state.autocast if dtype is not None)
    with (
        autocast.AUTOCAST.using(setting),
        no_grad() if node.no_grad else contextlib.nullcontext(),
    ):
        return function(**args)


def run(
    graph: Graph, values: dict[str, Any], place: device, perform: Callable[[Node, dict[str, Any]], Any] = step
) -> tuple[Any, dict[str, Tensor]]:
    """The template of the result with real leaves, and the module's tensors that are to be replaced.

    `values` has the inputs and the module's tensors, and is used up. `place` stands for the graph's own device.
    """

    def leaf(value: Any) -> Any:
        if type(value) is Subgraph:
            return as_function(value, graph, place, perform)
        return values[value.name] if type(value) is Ref else place if value is graph.device else value

    nodes = iter(graph.nodes)
    with place if graph.device is CPU and place is not CPU else contextlib.nullcontext():
        while True:
            node = next(nodes)
            args = {name: map_leaves(value, leaf) for name, value in node.args.items()}
            if node.op == "return":
                return args["value"], dict(zip(args["replaced"], args["replacements"], strict=True))
            if node.op != "guard":
                values[node.name] = perform(node, args)
            elif not _holds(args["value"], args["equals"]):
                if node.otherwise is None:
                    raise NotCovered(_complaint(graph, node, args["value"]))
                nodes = iter(node.otherwise)
                continue
            for name in node.frees:
                values.pop(name, None)


def as_function(
    body: Subgraph, graph: Graph, place: device, perform: Callable[[Node, dict[str, Any]], Any] = step
) -> control.Body:
    """One of the graph's subgraphs, as a `control` node takes it."""
    inner = dataclasses.replace(graph, nodes=body.nodes)
    return lambda *operands: run(inner, dict(zip(body.inputs, operands, strict=True)), place, perform)[0]


def _holds(value: Any, expected: Any) -> bool:
    return _equal(value, expected) or (value != value and expected != expected)


def _complaint(graph: Graph, guard: Node, found: Any) -> str:
    subject = expression(graph, guard.args["value"])
    return (
        f"Guard failed: the recorded model does not cover this input. It relies on {subject} being "
        f"{guard.args['equals']!r} (at {guard.source}), and here that is {found!r}. Record it with an input like this "
        "one, or write that line with tensor operations, such as torch.where or x.size(0) for len(x)."
    )
