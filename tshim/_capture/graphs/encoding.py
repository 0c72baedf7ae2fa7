"""Graphs as JSON. Every later release must go on reading this format.

A graph can call only tshim's operators. Its keys are:

- `arguments`, `positional`, `defaults`: Each argument's structure by name, the names in order, and their defaults.
- `inputs`, `ranges`: Each input's `name`, `dtype` (null for a number), `example` (shape or number) and `free` (a symbol
  or null for each dimension); the symbols' bounds.
- `device`: The model's device. As an argument of a node, it means wherever the model is now.
- `training`: The flags of the modules for which the graph holds, or null for any.
- `nodes`: The steps in order: `name`, `op`, `args` by name, and optionally `no_grad` and `autocast` (a dtype by type of
  device, or null for off).

A node's `op` is one of:

- `aten.<name>.<overload>`: That operator, with PyTorch 2.13's schema. An argument that is left out has its default.
- `tshim.<name>.default`: One of four operators behind `nn.functional` that ATen lacks, such as `_local_response_norm`.
- `query.<fact>`: Of `self`: `size`, `stride`, `dim`, `numel`, `storage_offset`, `dtype`, `is_floating_point`,
  `is_complex`, `is_conj`, `is_neg`, `is_contiguous`, or a list's `len`.
- `number.<operation>`: Python's, on `a` and `b`: `add sub mul truediv floordiv mod pow eq ne lt le gt ge neg pos abs
  floor ceil trunc`. From version 2 also `and or xor not lshift rshift max min bool int float round sqrt log2 isnan`,
  trigonometry, and `ite` (`b if a else c`).
- `control.<name>`: From version 2: `cond`, `while_loop`, `scan`, `map`, `associative_scan` or `vmap`, with subgraphs
  for functions. Only PyTorch's files give these.
- `getitem`: Item `index` of the results `self`.
- `opaque`: `self`, which the custom `function` made from `operands`. It has no derivative.
- `guard`: Go on if `value` `equals` the constant. If not, go on with the nodes in `otherwise`, or raise and name
  `source`.
- `return`: Give `value`, and rebind the module's tensors at the paths `replaced` to `replacements`.

A value is plain JSON, or an object with one key: `ref` (an input, `@path` for a module's tensor, `%n` for a node's
result), `float` (`"inf"`, `"-inf"`, `"nan"`), `complex`, `tuple`, `dtype`, `device`, `layout`, `memory_format`,
`subgraph` (its `inputs` and `nodes`) or `container`. A container has `items`, `keys`, `name`, `context` and a `kind`:
`tuple`, `list`, `size`, `dict`, `ordered_dict`, `namedtuple`, `result` or `registered`. A registered class that the
loading process has not registered under the same `serialized_type_name` comes back as a dict.
"""

from __future__ import annotations

import json
import math
from typing import Any

from tshim._capture.graphs import replay, structures
from tshim._capture.graphs.graph import Container, Graph, Input, Node, Ref, Subgraph, refs_in, tidy
from tshim._core import dtypes, formats
from tshim._core.device import device

# tshim's own operators that public functions call. Archives name them, so they must keep their meaning.
OWN_OPERATORS = frozenset(
    f"tshim.{name}.default"
    for name in ("_gaussian_nll_loss", "_linear_cross_entropy", "_local_response_norm", "_multilabel_soft_margin_loss")
)


def check_operator(op: str) -> None:
    is_private = op.startswith("tshim.") and op not in OWN_OPERATORS
    if is_private or (op not in ("guard", "return") and replay.reaches_files(op)):
        raise RuntimeError(f"an archive cannot hold the operator {op}")


def encode(value: Any) -> Any:
    cls = type(value)
    if value is None or cls in (bool, int, str):
        return value
    if cls is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if cls is list:
        return list(map(encode, value))
    if cls is tuple:
        return {"tuple": encode(list(value))}
    if cls is complex:
        return {"complex": encode([value.real, value.imag])}
    if cls is Ref:
        return {"ref": value.name}
    if cls is Subgraph:
        return {"subgraph": {"inputs": value.inputs, "nodes": list(map(_encode_node, value.nodes))}}
    if cls is device:
        return {"device": str(value)}
    if cls in (dtypes.dtype, formats.layout, formats.memory_format):
        return {cls.__name__: value.name}
    if cls is Container:
        found = {"kind": value.kind, "keys": encode(value.keys), "items": encode(value.items), "name": value.name}
        try:
            found["context"] = encode(value.context)
        except RuntimeError:
            found["name"] = None  # without its context the class cannot be built, so it loads as a dict
        return {"container": found}
    raise RuntimeError(f"the model cannot be saved: it uses a {cls.__name__}, which an archive cannot hold")


def decode(value: Any) -> Any:
    if type(value) is list:
        return list(map(decode, value))
    if type(value) is not dict:
        return value
    ((tag, inner),) = value.items()
    if tag == "container" and inner["kind"] in structures.KINDS:
        keys, items, context = (decode(inner.get(part)) for part in ("keys", "items", "context"))
        return Container(inner["kind"], keys, items, inner["name"], context)
    if tag == "subgraph":
        tidy(nodes := _decode_nodes(inner["nodes"], set(inner["inputs"])))
        return Subgraph(inner["inputs"], nodes)
    if tag in ("layout", "memory_format") and type(vars(formats)[inner]).__name__ == tag:
        return vars(formats)[inner]
    return _DECODERS[tag](inner)


_DECODERS: dict[str, Any] = {
    "float": float,
    "tuple": lambda items: tuple(decode(items)),
    "complex": lambda parts: complex(*decode(parts)),
    "ref": Ref,
    "device": device,
    "dtype": dtypes.BY_NAME.__getitem__,
}


def _encode_node(node: Node) -> dict[str, Any]:
    check_operator(node.op)
    optional = {
        "no_grad": node.no_grad,
        "autocast": {kind: dtype and dtype.name for kind, dtype in node.autocast},
        "source": node.source,
        "otherwise": list(map(_encode_node, node.otherwise or ())),
    }
    args = {name: encode(value) for name, value in node.args.items()}
    return {"name": node.name, "op": node.op, "args": args, **{key: value for key, value in optional.items() if value}}


def _decode_nodes(found: list[dict[str, Any]], defined: set[str]) -> list[Node]:
    nodes = []
    for each in found:
        check_operator(each["op"])
        args = {name: decode(value) for name, value in each["args"].items()}
        for ref in refs_in(list(args.values())):
            if ref.name not in defined and not ref.name.startswith("@"):
                raise ValueError(f"{ref} is used before it is defined")
        autocast = tuple((kind, name and dtypes.BY_NAME[name]) for kind, name in each.get("autocast", {}).items())
        otherwise = _decode_nodes(each["otherwise"], set(defined)) if "otherwise" in each else None
        options = each.get("no_grad", False), autocast, each.get("source", ""), otherwise
        nodes.append(Node(each["name"], each["op"], args, *options))
        defined.add(each["name"])
    if nodes[-1].op != "return":
        raise ValueError("a path through the graph does not end in a return")
    return nodes


def dumps(graph: Graph) -> str:
    """JSON with one node on each line."""
    inputs = [
        {"name": each.name, "dtype": each.dtype and each.dtype.name, "example": encode(each.example), "free": each.free}
        for each in graph.inputs
    ]
    head = {
        "arguments": {name: encode(value) for name, value in graph.arguments.items()},
        "positional": graph.positional,
        "defaults": {name: encode(value) for name, value in graph.defaults.items()},
        "inputs": inputs,
        "ranges": graph.ranges,
        "device": str(graph.device),
        "training": graph.training,
    }
    nodes = ",\n".join(json.dumps(_encode_node(node), allow_nan=False) for node in graph.nodes)
    return f'{json.dumps(head, allow_nan=False)[:-1]}, "nodes": [\n{nodes}\n]}}\n'


def loads(text: str | bytes) -> Graph:
    found = json.loads(text)
    inputs = [
        Input(each["name"], each["dtype"] and dtypes.BY_NAME[each["dtype"]], decode(each["example"]), each["free"])
        for each in found["inputs"]
    ]
    nodes = _decode_nodes(found["nodes"], {each.name for each in inputs})
    tidy(nodes)
    arguments, defaults = ({k: decode(v) for k, v in found[part].items()} for part in ("arguments", "defaults"))
    ranges = {symbol: (low, high) for symbol, (low, high) in found["ranges"].items()}
    place = device(found["device"])
    return Graph(arguments, found["positional"], defaults, inputs, nodes, place, ranges, found["training"])
