"""A .pt2 file's whole graph: how a call's arguments and the module's tensors enter it, and how its results leave."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from tshim._capture.graphs import structures
from tshim._capture.graphs.graph import Container, Graph, Input, Ref, map_leaves
from tshim._core.device import CPU
from tshim.export._pt2.nodes import Builder, argument, name_of
from tshim.export._pt2.shapes import Shapes
from tshim.export._pt2.values import check_depth, device_of, dtype_of, typed, unsupported, variant
from tshim.utils import _pytree as pytree

# The key of the path, for each kind of input that is one of the module's tensors.
STATE = {"buffer": "buffer_name", "parameter": "parameter_name", "tensor_constant": "tensor_constant_name"}
_SEQUENCES = {"builtins.tuple": "tuple", "builtins.list": "list", "collections.deque": "list", "torch.Size": "tuple"}
_SEQUENCES |= {"torch.fx.immutable_collections.immutable_list": "list"}
_MAPPINGS = {"builtins.dict": "dict", "collections.OrderedDict": "ordered_dict"}
_MAPPINGS |= {"torch.fx.immutable_collections.immutable_dict": "dict"}


def _keys(found: Any, count: int) -> list[Any]:
    if len(typed(found, list)) != count or not all(type(key) in structures.CONSTANTS for key in found):
        raise ValueError("the keys of a structure do not fit its items")
    return list(found)


def _structure(text: Any, leaves: list[Any], namedtuples: dict[str, Any]) -> Any:
    """A serialised pytree spec as a template. Unlike `treespec_loads`, this imports nothing that the text names."""

    def read(spec: Any, rest: Iterator[Any], depth: int) -> Any:
        check_depth(depth, "arguments or results")
        if spec["type"] is None:
            return next(rest)
        name, context = typed(spec["type"], str), spec["context"]
        items = [read(child, rest, depth + 1) for child in typed(spec["children_spec"], list)]
        if name in _SEQUENCES:
            return Container(_SEQUENCES[name], None, items)
        if name in _MAPPINGS:
            return Container(_MAPPINGS[name], _keys(json.loads(context), len(items)), items)
        if name == "collections.defaultdict":
            return Container("dict", _keys(context["dict_context"], len(items)), items)
        if name == "collections.namedtuple":
            if context not in namedtuples:
                return Container("tuple", None, items)
            fields, known = namedtuples[context]["field_names"], pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(context)
            cls = known if pytree.is_namedtuple_class(known) else None
            return Container("namedtuple", _keys(fields, len(items)), items, context.rpartition(".")[2], cls=cls)
        if name.startswith("torch.return_types."):
            return Container("result", None, items, name.rpartition(".")[2])
        return _registered(name, context, items)

    protocol, spec = json.loads(typed(text, str))
    if protocol != 1:
        raise unsupported(f"version {protocol} of the format of pytree specs")
    rest = iter(leaves)
    found = read(spec, rest, 0)
    if list(rest):
        raise ValueError("the graph has more inputs or outputs than their structure has places")
    return found


def _registered(name: str, context: Any, items: list[Any]) -> Container:
    """A class that this process has registered under that name, or else a dict with its fields."""
    cls = pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(name)
    load = pytree.SUPPORTED_SERIALIZED_TYPES[cls].from_dumpable_context if cls else None
    try:
        context = load(context) if load else json.loads(context)
    except (TypeError, ValueError):
        if cls:
            raise
    # The context of a mapping is its keys. That of a dataclass is its fields, and then those that were None.
    keys: list[Any] = list(range(len(items)))
    for names in (context, *context[:1]) if type(context) is list else ():
        if type(names) is list and len(names) == len(items) and all(type(each) is str for each in names):
            keys = names
    return Container("registered", keys, items, name, context)


def _arguments(call: Any, count: int, namedtuples: dict[str, Any]) -> tuple[dict[str, Any], list[str], list[str]]:
    """The arguments' templates by name, with positions for leaves. Also the names in order, and each leaf's path."""
    args, kwargs = typed(_structure(call["in_spec"], list(range(count)), namedtuples), Container).items
    names = (call.get("forward_arg_names") or [f"arg_{n}" for n in range(len(args.items))])[: len(args.items)]
    names = [typed(name, str) for name in (*names, *kwargs.keys)]
    arguments = dict(zip(names, [*args.items, *kwargs.items], strict=True))
    paths: list[str] = []

    def walk(value: Any, path: str) -> None:
        if type(value) is not Container:
            paths.append(path)
            return
        for key, item in zip(value.keys or range(len(value.items)), value.items, strict=True):
            walk(item, f"{path}[{key!r}]")

    for name, value in arguments.items():
        walk(value, name)
    if len(set(paths)) != count or any(path.startswith(("%", "@")) for path in paths):
        raise ValueError("the names of the arguments are not distinct")
    # As in PyTorch, an argument that was exported by keyword can be given by position too.
    return arguments, [name for name in names if name.isidentifier()], paths


def translate(program: Any, tensors: dict[str, Ref]) -> tuple[Graph, set[Ref]]:
    """The graph, and the values whose memory it writes. `tensors` has the module's, by path."""
    module, builder = program["graph_module"], Builder()
    shapes = Shapes(builder)
    graph, call = module["graph"], module["module_call_graph"][0]["signature"]
    namedtuples = module.get("treespec_namedtuple_fields", {})
    specs = [variant(each) for each in module["signature"]["input_specs"]]
    count = sum(kind in ("user_input", "constant_input") for kind, _ in specs)
    arguments, positional, paths = _arguments(call, count, namedtuples)

    inputs: list[Input] = []
    leaves: list[Any] = []
    operands: list[Any] = []
    devices = []
    for (kind, spec), placeholder in zip(specs, graph["inputs"], strict=True):
        name = name_of(placeholder)
        if kind in STATE:
            operands.append(tensors[spec[STATE[kind]]])
        elif kind == "token":
            operands.append(None)
        elif kind not in ("user_input", "constant_input"):
            raise unsupported(f"an input of the kind {kind!r}")
        else:
            value = argument(placeholder, {}) if name is None else Ref(paths[len(leaves)])
            leaves.append(value)
            operands.append(value)
            if name is not None:
                inputs.append(_input(value, placeholder, graph, shapes))
        if "as_tensor" in placeholder and kind in ("parameter", "user_input"):
            devices.append(device_of(graph["tensor_values"][name]["device"]))
    arguments = {name: map_leaves(value, leaves.__getitem__) for name, value in arguments.items()}
    ranges = shapes.impose(typed(program["range_constraints"], dict))
    for condition in typed(program.get("guards_code", []), list):
        shapes.require(condition, Container("dict", list(arguments), list(arguments.values()), context=leaves))

    results = []
    by_name = dict(zip(map(name_of, graph["inputs"]), operands, strict=True))
    for output, value in zip(module["signature"]["output_specs"], builder.body(graph, operands), strict=True):
        kind, spec = variant(output)
        if kind == "user_output":
            results.append(value)
        elif kind == "user_input_mutation":
            builder.operator("aten.copy_.default", {"self": by_name[spec["user_input_name"]], "src": value})
        elif kind in ("buffer_mutation", "parameter_mutation"):
            target = tensors[spec[STATE[kind.removesuffix("_mutation")]]]
            writer = dataclasses.replace(builder, no_grad=kind == "parameter_mutation")
            writer.operator("aten.copy_.default", {"self": target, "src": value})
        elif kind != "token":
            raise unsupported(f"an output of the kind {kind!r}")
    nodes = builder.finish(_structure(call["out_spec"], results, namedtuples))
    given = {*(each.name for each in inputs), *(node.name for node in nodes)}
    if any(name not in given and name[0] != "@" for node in nodes for name in node.frees):
        raise unsupported("a value that is computed inside vmap, and used outside without being returned")
    return Graph(arguments, positional, {}, inputs, nodes, next(iter(devices), CPU), ranges), builder.written


def _input(ref: Ref, placeholder: Any, graph: Any, shapes: Shapes) -> Input:
    kind, name = variant(placeholder)[0], name_of(placeholder)
    if kind == "as_sym_int":
        return Input(ref.name, None, shapes.declare(ref, graph["sym_int_values"][name])[0])
    if kind != "as_tensor":
        raise unsupported(f"an input of the kind {kind!r}")
    facts = graph["tensor_values"][name]
    sizes = shapes.declare_tensor(ref, typed(facts["sizes"], list))
    return Input(ref.name, dtype_of(facts["dtype"]), [size for size, _ in sizes], [free for _, free in sizes])
