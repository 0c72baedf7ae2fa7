"""Translating the nodes of a .pt2 file's graph into those of a recorded one."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from tshim._capture.graphs import control, encoding, replay
from tshim._capture.graphs.graph import Node, Ref, Subgraph, refs_in, tidy
from tshim._core import dtypes
from tshim.export._pt2.values import check_depth, constant, typed, unsupported, variant

# The values of one graph of the file, by their names there.
Scope = dict[str, Any]

_OPS, _HIGHER_ORDER = "torch.ops.", "torch.ops.higher_order."
_QUERIES = {"aten.sym_size.int": "size", "aten.sym_stride.int": "stride"}
_QUERIES |= {"aten.sym_numel.default": "numel", "aten.sym_storage_offset.default": "storage_offset"}
_BATCHING = "torch._functorch.predispatch."
# The position of the subgraph among the arguments of an operator that only calls it. Its operands follow.
_WRAPPERS = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}


def number_operation(function: str) -> str:
    """The node for a Python function on numbers, such as `_operator.and_`, `torch.sym_max` or `math.floor`."""
    home, _, name = function.rpartition(".")
    name = name.strip("_").removeprefix("sym_")
    if home not in ("", "_operator", "math", "builtins", "torch") or name not in replay.NUMBERS:
        raise unsupported(f"a call to {function}")
    return f"number.{name}"


def name_of(argument: Any) -> str | None:
    """The name that an input or a result gives to its value, if it has one."""
    tag, value = variant(argument)
    if tag == "as_tensor":
        return typed(value["name"], str)
    if tag in ("as_sym_int", "as_sym_float", "as_sym_bool"):
        return typed(value["as_name"], str) if "as_name" in value else None
    return None


def argument(union: Any, scope: Scope) -> Any:
    tag, value = variant(union)
    if (name := name_of(union)) is not None:
        if name not in scope:
            raise ValueError(f"the value {name[:80]!r} is used before it is defined")
        return scope[name]
    match tag:
        case "as_sym_int" | "as_sym_float" | "as_sym_bool":
            return constant(*variant(value))
        case "as_optional_tensor":
            return None if "as_none" in value else argument({"as_tensor": value["as_tensor"]}, scope)
        case "as_tensors" | "as_sym_ints" | "as_sym_floats" | "as_sym_bools" | "as_optional_tensors":
            return [argument({tag[:-1]: item}, scope) for item in typed(value, list)]
        case "as_nested_tensors":
            return [argument({"as_tensors": item}, scope) for item in typed(value, list)]
    return constant(tag, value)


def _returning(nodes: list[Node], value: Any) -> list[Node]:
    nodes.append(Node("", "return", {"value": value, "replaced": [], "replacements": []}))
    tidy(nodes)
    return nodes


@dataclasses.dataclass
class _Batching:
    """The nodes from `start` on are inside a `vmap`. The file marks where each tensor enters and leaves it."""

    start: int
    randomness: str
    # By a tensor's name on the far side: its value on the near side, and its batch dimension.
    entering: dict[str, tuple[Any, int]] = dataclasses.field(default_factory=dict)
    leaving: dict[str, tuple[Any, int]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Builder:
    """Adds to `nodes`, in one grad and autocast mode."""

    nodes: list[Node] = dataclasses.field(default_factory=list)
    numbering: Iterator[int] = dataclasses.field(default_factory=itertools.count)
    # For each view, the value whose memory it shares. And the values whose memory is written.
    bases: dict[Ref, Ref] = dataclasses.field(default_factory=dict)
    written: set[Ref] = dataclasses.field(default_factory=set)
    batchings: list[_Batching] = dataclasses.field(default_factory=list)
    no_grad: bool = False
    autocast: tuple[tuple[str, dtypes.dtype | None], ...] = ()
    depth: int = 0

    def add(self, op: str, args: dict[str, Any]) -> Ref:
        modes = (False, ()) if op.startswith(("query.", "number.", "getitem")) else (self.no_grad, self.autocast)
        self.nodes.append(Node(f"%{next(self.numbering)}", op, args, *modes))
        return Ref(self.nodes[-1].name)

    def compute(self, function: str, *operands: Any) -> Ref:
        return self.add(number_operation(function), dict(zip("abc"[: len(operands)], operands, strict=True)))

    def guard(self, value: Ref, equals: Any, source: str) -> None:
        self.nodes.append(Node("", "guard", {"value": value, "equals": equals}, source=source))

    def finish(self, value: Any) -> list[Node]:
        if self.batchings:
            raise ValueError("a vmap never ends")
        return _returning(self.nodes, value)

    def body(self, graph: Any, operands: list[Any]) -> list[Any]:
        """Add all the nodes of one of the file's graphs. Gives its outputs."""
        check_depth(self.depth, "subgraphs")
        names = [name_of(each) for each in typed(graph["inputs"], list)]
        scope = {name: value for name, value in zip(names, operands, strict=True) if name is not None}
        for node in typed(graph["nodes"], list):
            self._node(node, scope)
        return [argument(each, scope) for each in typed(graph["outputs"], list)]

    def _node(self, node: Any, scope: Scope) -> None:
        target, inputs, outputs = typed(node["target"], str), typed(node["inputs"], list), typed(node["outputs"], list)
        if target == f"{_HIGHER_ORDER}with_effects":  # its token keeps effects in order, as a list of nodes does anyway
            target, inputs = typed(inputs[1]["arg"]["as_operator"], str), inputs[2:]
            schema = replay.entry_for(target.removeprefix(_OPS)).schema
            inputs = [each | {"name": each["name"] or schema.arguments[n].name} for n, each in enumerate(inputs)]
            self._name(outputs.pop(0), None, scope)
        if target.startswith(_BATCHING):
            values = [argument(each["arg"], scope) for each in inputs]
            result: Any = self._batching(target.removeprefix(_BATCHING), values)
        elif target.startswith(_HIGHER_ORDER):
            result = self._higher_order(target.removeprefix(_HIGHER_ORDER), [each["arg"] for each in inputs], scope)
        elif target.startswith(_OPS):
            args = {typed(each["name"], str): argument(each["arg"], scope) for each in inputs}
            result = self.operator(target.removeprefix(_OPS), args)
        else:
            result = self.compute(target, *(argument(each["arg"], scope) for each in inputs))
        if len(outputs) == 1 and not target.startswith(_HIGHER_ORDER):
            self._name(outputs[0], result, scope)
        else:
            for position, output in enumerate(outputs):
                self._name(output, self._item(result, position), scope)

    def _item(self, results: Ref | list[Any], position: int) -> Any:
        if isinstance(results, list):
            return results[position]
        item = self.add("getitem", {"self": results, "index": position})
        self.bases[item] = self.bases.get(results, item)
        return item

    def _name(self, output: Any, value: Any, scope: Scope) -> None:
        tag, items = variant(output)
        if (name := name_of(output)) is not None:
            scope[name] = value
        elif tag in ("as_tensors", "as_sym_ints"):
            self.guard(self.add("query.len", {"self": value}), len(items), "a list of results")
            for position, item in enumerate(typed(items, list)):
                self._name({tag[:-1]: item}, self._item(value, position), scope)

    def operator(self, name: str, args: dict[str, Any]) -> Ref:
        if name in _QUERIES:
            return self.add(f"query.{_QUERIES[name]}", args)
        encoding.check_operator(name)
        entry = replay.entry_for(name)
        if not entry.implemented:
            raise entry.refusal()
        if unknown := args.keys() - {each.name for each in entry.schema.arguments}:
            raise unsupported(f"the argument {min(unknown)!r} of {name}")
        result = self.add(name, args)
        written = refs_in([args.get(each.name) for each in entry.schema.arguments if each.written])
        self.written.update(self.bases.get(ref, ref) for ref in written)
        if "Tensor(a" in entry.text.rpartition("->")[2] and type(base := args.get("self")) is Ref:
            self.bases[result] = self.bases.get(base, base)
        return result

    def _higher_order(self, name: str, inputs: list[Any], scope: Scope) -> Ref | list[Any]:
        if name in _WRAPPERS:
            position = _WRAPPERS[name]
            settings = [argument(each, scope) for each in inputs[:position]]
            operands = [argument(each, scope) for each in inputs[position + 1 :]]
            return self._in_mode(name, settings).body(inputs[position]["as_graph"]["graph"], operands)
        name = name.removesuffix("_impl")
        if name not in control.OPERATORS:
            raise unsupported(f"the higher-order operator {name}")
        values = [self._subgraph(x["as_graph"]["graph"]) if "as_graph" in x else argument(x, scope) for x in inputs]
        return self.add(f"control.{name}", dict(zip(control.parameters(name), values, strict=True)))

    def _batching(self, name: str, values: list[Any]) -> Ref | None:
        match name, values:
            case "_vmap_increment_nesting", [_, str(randomness)]:
                self.batchings.append(_Batching(len(self.nodes), randomness))
                check_depth(self.depth + len(self.batchings), "subgraphs")
            case ("_add_batch_dim", [value, int(dim), _]) | ("_remove_batch_dim", [value, _, _, int(dim)]):
                ref, region = Ref(f"%{next(self.numbering)}"), self.batchings[-1]
                (region.entering if name == "_add_batch_dim" else region.leaving)[ref.name] = value, dim
                return ref
            case "_vmap_decrement_nesting", []:
                self._end_batching(self.batchings.pop())
            case other, _ if other != "lazy_load_decompositions":
                raise unsupported(f"a call to {_BATCHING}{name}")
        return None

    def _end_batching(self, region: _Batching) -> None:
        """Make the region's nodes the subgraph of one. What else they read becomes an operand with no batch."""
        nodes = _returning(self.nodes[region.start :], [value for value, _ in region.leaving.values()])
        del self.nodes[region.start :]
        inside = {node.name for node in nodes} | region.entering.keys()
        read = (ref for node in nodes for ref in refs_in(list(node.args.values())))
        operands = region.entering | {ref.name: (ref, None) for ref in read if ref.name not in inside}
        values = (
            Subgraph(list(operands), nodes),
            [value for value, _ in operands.values()],
            [dim for _, dim in operands.values()],
            [dim for _, dim in region.leaving.values()],
            region.randomness,
        )
        results = self.add("control.vmap", dict(zip(control.parameters("vmap"), values, strict=True)))
        self.nodes += [Node(name, "getitem", {"self": results, "index": n}) for n, name in enumerate(region.leaving)]

    def _in_mode(self, name: str, settings: list[Any]) -> Builder:
        inner = dataclasses.replace(self, depth=self.depth + 1)
        if name == "wrap_with_set_grad_enabled":
            inner.no_grad = not typed(settings[0], bool)
        else:
            kind, dtype, enabled, _ = settings
            dtype = typed(dtype or (dtypes.bfloat16 if kind == "cpu" else dtypes.float16), dtypes.dtype)
            inner.autocast = tuple((dict(self.autocast) | {typed(kind, str): dtype if enabled else None}).items())
        return inner

    def _subgraph(self, graph: Any) -> Subgraph:
        inner = Builder([], self.numbering, no_grad=self.no_grad, autocast=self.autocast, depth=self.depth + 1)
        inputs = [f"%{next(self.numbering)}" for _ in graph["inputs"]]
        return Subgraph(inputs, inner.finish(inner.body(graph, list(map(Ref, inputs)))))
