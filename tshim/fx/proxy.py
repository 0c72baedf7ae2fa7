"""Stand-ins for values, which add a node to a graph for whatever is done with them."""

from __future__ import annotations

import collections
import dataclasses
import dis
import enum
import functools
import operator
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tshim import ops
from tshim._compat.symbolic import _assert
from tshim._core.mistakes import PACKAGE
from tshim.fx import _targets
from tshim.fx._codegen import magic_methods, reflectable_magic_methods
from tshim.fx.graph import Graph
from tshim.fx.node import Node, Target, base_types, map_aggregate
from tshim.nn import functional

__all__ = ["Attribute", "GraphAppendingTracer", "ParameterProxy", "Proxy", "Scope", "TraceError", "TracerBase"]

_CONSTANTS = (*base_types, type(None), type(...), enum.Enum, np.number, np.bool_, ops.OpOverloadPacket)
# These only forward to something else, which is what PyTorch's graphs show.
_AS_METHODS = {functional.sigmoid: "sigmoid", functional.tanh: "tanh"}
_TRACED_THROUGH = (functional.upsample, functional.upsample_nearest, functional.upsample_bilinear)


class TraceError(ValueError):
    """The code needs a value that is not known while it is traced."""


@dataclasses.dataclass
class Scope:
    """The module whose `forward` is running."""

    module_path: str
    module_type: Any


class TracerBase:
    """Turns what is done with proxies into the nodes of `graph`."""

    graph: Graph
    record_stack_traces = check_mutable_operations = trace_asserts = proxy_buffer_attributes = False
    traced_func_name = "forward"

    @functools.cached_property
    def scope(self) -> Scope:
        return Scope("", None)

    @functools.cached_property
    def module_stack(self) -> collections.OrderedDict[str, tuple[str, type]]:
        return collections.OrderedDict()

    @functools.cached_property
    def node_name_to_scope(self) -> dict[str, tuple[str, type]]:
        return {}

    def create_node(
        self, kind: str, target: Target, args: Any, kwargs: Any, name: str | None = None, type_expr: Any = None
    ) -> Node:
        """Add a node whose arguments are already nodes and constants."""
        if callable(target) and self.check_mutable_operations:
            from tshim.fx.operator_schemas import check_for_mutable_operation

            check_for_mutable_operation(target, args, kwargs)
        node = self.graph.create_node(kind, target, args, kwargs, name, type_expr)
        self.node_name_to_scope[node.name] = self.scope.module_path, self.scope.module_type
        if self.module_stack:
            node.meta["nn_module_stack"] = self.module_stack.copy()
        if self.record_stack_traces:
            frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(PACKAGE)]
            node.stack_trace = "".join(traceback.format_list(frames))
        return node

    def proxy(self, node: Node) -> Proxy:
        return Proxy(node, self)

    def create_proxy(
        self,
        kind: str,
        target: Target,
        args: Any,
        kwargs: Any,
        name: str | None = None,
        type_expr: Any = None,
        proxy_factory_fn: Callable[[Node], Proxy] | None = None,
    ) -> Proxy:
        """Add a node for a call whose arguments may hold proxies."""
        node = self.create_node(kind, target, self.create_arg(args), self.create_arg(kwargs), name, type_expr)
        return (proxy_factory_fn or self.proxy)(node)

    def create_arg(self, a: Any) -> Any:
        """`a` as a node's argument. Override this to let other types into graphs."""
        if isinstance(a, Proxy):
            return a.node
        if hasattr(type(a), "__fx_create_arg__"):
            return a.__fx_create_arg__(self)
        if isinstance(a, (tuple, list)):
            items = [self.create_arg(item) for item in a]
            return type(a)(*items) if hasattr(a, "_fields") else items if isinstance(a, list) else tuple(items)
        if isinstance(a, dict):
            if find_proxies(list(a)):
                raise RuntimeError("Keys for dictionaries used as an argument cannot contain a Node")
            return {key: self.create_arg(item) for key, item in a.items()}
        if isinstance(a, slice):
            return slice(*map(self.create_arg, (a.start, a.stop, a.step)))
        if dataclasses.is_dataclass(a) and not isinstance(a, type):
            fields = {field.name: getattr(a, field.name) for field in dataclasses.fields(a) if field.init}
            return self.create_node("call_function", type(a), (), self.create_arg(fields))
        if isinstance(a, (*_CONSTANTS, range, Node)):
            return a
        raise NotImplementedError(f"argument of type: {type(a)}")

    def to_bool(self, obj: Proxy) -> bool:
        raise TraceError("symbolically traced variables cannot be used as inputs to control flow")

    def iter(self, obj: Proxy) -> Iterator[Any]:
        raise TraceError(
            "Proxy object cannot be iterated: its length is not known while tracing. Index it, pass it in "
            "concrete_args, or move the loop into a function marked with torch.fx.wrap."
        )

    def keys(self, obj: Proxy) -> Any:
        return Attribute(obj, "keys")()


class GraphAppendingTracer(TracerBase):
    """Lets proxies add to a graph that already exists."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


def find_proxies(values: Any) -> list[Proxy]:
    leaves: list[Any] = []
    map_aggregate(values, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, Proxy)]


def _upcoming(frame: Any) -> list[dis.Instruction]:
    """The instruction that a frame is running, and those after it."""
    instructions = [each for each in dis.get_instructions(frame.f_code) if each.opname != "NOT_TAKEN"]
    return instructions[sum(each.offset <= frame.f_lasti for each in instructions) - 1 :]


class Proxy:
    """The value of `node`."""

    def __init__(self, node: Node, tracer: TracerBase | None = None) -> None:
        self.tracer, self.node = tracer or GraphAppendingTracer(node.graph), node

    def __repr__(self) -> str:
        return f"Proxy({self.node.name})"

    def __getattr__(self, k: str) -> Any:
        if k.startswith("__") or k in ("tracer", "node"):
            raise AttributeError(k)
        return Attribute(self, k)

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __iter__(self) -> Iterator[Any]:
        # In `a, b = proxy` the bytecode tells the length.
        running = _upcoming(sys._getframe(1))[0]
        if running.opname == "UNPACK_SEQUENCE":
            return (operator.getitem(self, position) for position in range(running.argval))  # type: ignore[call-overload]
        return self.tracer.iter(self)

    def __bool__(self) -> bool:
        if self.tracer.trace_asserts:
            following = _upcoming(sys._getframe(1))[:3]
            if any(each.opname == "LOAD_ASSERTION_ERROR" or each.argval is AssertionError for each in following):
                self.tracer.create_proxy("call_function", _assert, (self, "an assert statement failed"), {})
                return True
        return self.tracer.to_bool(self)

    def __len__(self) -> int:
        raise RuntimeError(
            "'len' is not supported in symbolic tracing by default. To record it, call torch.fx.wrap('len') at the "
            "top level of the file."
        )

    def keys(self) -> Any:
        return self.tracer.keys(self)

    __hash__ = object.__hash__
    # So that a NumPy number on the left hands the operation over, rather than probe this for a length.
    __array_ufunc__ = None

    @classmethod
    def __torch_function__(cls, orig_method: Any, types: Any, args: Any = None, kwargs: Any = None) -> Any:
        args, kwargs = tuple(args or ()), kwargs or {}
        tracers = {id(proxy.tracer): proxy.tracer for proxy in find_proxies((args, kwargs))}
        if len(tracers) != 1:
            raise RuntimeError(f"Found multiple different tracers {list(tracers.values())} in a call of {orig_method}")
        (tracer,) = tracers.values()
        if orig_method in _TRACED_THROUGH:
            return orig_method.__wrapped__(*args, **kwargs)
        if orig_method in _AS_METHODS:
            return tracer.create_proxy("call_method", _AS_METHODS[orig_method], (*args, *kwargs.values()), {})
        if (name := _targets.method_name(orig_method)) is not None:
            return tracer.create_proxy("call_method", name, args, kwargs)
        return tracer.create_proxy("call_function", _targets.as_reported(orig_method, kwargs), args, kwargs)


class Attribute(Proxy):
    """`root.attr`. It gets a node only if it is used as a value, since most are methods about to be called."""

    def __init__(self, root: Proxy, attr: str) -> None:
        self.root, self.attr, self.tracer = root, attr, root.tracer

    @functools.cached_property
    def node(self) -> Node:  # type: ignore[override]
        return self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node

    def __call__(self, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


class ParameterProxy(Proxy):
    """A parameter whose shape is known, so that code may branch on it."""

    def __init__(self, tracer: TracerBase, node: Node, name: str, param: Any) -> None:
        super().__init__(node, tracer)
        self.name, self.param = name, param

    def __repr__(self) -> str:
        return f"ParameterProxy({self.name})"

    def __getattr__(self, k: str) -> Any:
        is_known = k in ("shape", "size", "dim", "ndim", "numel", "nelement")
        return getattr(self.param, k) if is_known else super().__getattr__(k)


def _recording(name: str, reflected: bool = False) -> Callable[..., Proxy]:
    def record(*operands: Any) -> Proxy:
        tracer: TracerBase = operands[0].tracer
        return tracer.create_proxy("call_function", getattr(operator, name), operands[:: -1 if reflected else 1], {})

    return record


for _name in (*magic_methods, "abs"):
    setattr(Proxy, f"__{_name.rstrip('_')}__", _recording(_name))
for _name in reflectable_magic_methods.keys() - {"getitem"}:
    setattr(Proxy, f"__r{_name.rstrip('_')}__", _recording(_name, reflected=True))
