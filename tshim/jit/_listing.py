"""The operators of one call, in the form of a TorchScript graph. Tools such as fvcore count a model's work from it.

Only a flat list is kept: each node has its name, its scope, and its arguments and results with their shapes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from tshim._core.stack import Call, Interpreter, Rest, unwatched
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._registry.schema import REQUIRED
from tshim._registry.table import BY_BASE, Entry
from tshim.jit._markers import local

# PyTorch's tracer lists all of these as `_convolution`.
_CONVOLUTIONS = {"convolution"} | {f"conv{way}{rank}d" for way in ("", "_transpose") for rank in (1, 2, 3)}


@dataclasses.dataclass
class TensorType:
    _sizes: list[int]

    def sizes(self) -> list[int]:
        return list(self._sizes)

    def dim(self) -> int:
        return len(self._sizes)


class Value:
    """An argument or a result: a tensor's shape, a list of values, or a constant. It keeps no tensor alive."""

    def __init__(self, value: Any) -> None:
        self._type = TensorType(list(value._spec.shape)) if isinstance(value, Tensor) else None
        items = value if isinstance(value, (list, tuple)) else None
        self._items = None if items is None else [Value(item) for item in items]
        self._constant = None if self._type or self._items is not None else value

    def isCompleteTensor(self) -> bool:
        return self._type is not None

    def type(self) -> TensorType:
        if self._type is None:
            raise NotImplementedError("the type of a value that is no tensor is not implemented in tshim")
        return self._type

    def toIValue(self) -> Any:
        """The constant, or None for a tensor."""
        return self._constant if self._items is None else [item.toIValue() for item in self._items]

    def node(self) -> Node:
        if self._items is None:
            raise NotImplementedError("the node that made a value is not implemented in tshim, except for a list")
        return Node("prim::ListConstruct", "", self._items, [self])


@dataclasses.dataclass
class Node:
    _kind: str
    _scope: str
    _inputs: list[Value]
    _outputs: list[Value]

    def kind(self) -> str:
        return self._kind

    def scopeName(self) -> str:
        return self._scope

    def inputs(self) -> Iterator[Value]:
        return iter(self._inputs)

    def outputs(self) -> Iterator[Value]:
        return iter(self._outputs)


class Graph:
    """While it is made, it is also what `_C._get_tracing_state` gives, for hooks to name the scopes."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._scopes: list[str] = []

    def nodes(self) -> Iterator[Node]:
        return iter(self._nodes)

    def push_scope(self, name: str) -> None:
        self._scopes.append(name)

    def pop_scope(self) -> None:
        self._scopes.pop()

    def _add(self, entry: Entry, args: dict[str, Any], result: Any) -> None:
        given = {
            each.name: None if each.default is REQUIRED else each.default for each in entry.schema.arguments
        } | args
        if entry.base in _CONVOLUTIONS:
            given.setdefault("transposed", "transpose" in entry.base)
            entry = BY_BASE["_convolution"][0]
        inputs = [Value(given.get(each.name)) for each in entry.schema.arguments]
        outputs = [Value(each) for each in (result if len(entry.schema.returns) > 1 else [result])]
        self._nodes.append(Node(f"aten::{entry.base}", "/".join(self._scopes), inputs, outputs))


class _Listing(Interpreter["Graph | None"]):
    rank, stages, setting, watches = 12, ("operator",), "listing", True

    def interpret(self, call: Call, rest: Rest) -> Any:
        with unwatched():
            found = call.target.match(call.args, call.kwargs)
        if found is None:  # it makes the call again, in a plainer form
            return rest(call)
        with self.hidden():
            result = rest(call)
        assert state.listing is not None
        state.listing._add(found[0], found[1], result)
        return result


_LISTING = _Listing()


def _get_trace_graph(f: Callable[..., Any], args: Any = (), kwargs: dict[str, Any] | None = None) -> tuple[Graph, Any]:
    """Call `f`, and give the graph of its operators and its result."""
    graph, outer, local.tracing = Graph(), local.tracing, True
    try:
        with _LISTING.using(graph):
            return graph, f(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        local.tracing = outer
