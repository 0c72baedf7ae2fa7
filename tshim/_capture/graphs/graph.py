"""What a recording holds: named values, the nodes that compute them, and the guards under which they are right."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tshim._core import dtypes
from tshim._core.device import device as Device

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_SIGNS |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class NotCovered(RuntimeError, AssertionError):
    """A graph does not hold for this call. PyTorch raises the first class from `jit`, and the second from `export`."""


class NotRecordable(RuntimeError):
    """The code does something that a graph cannot hold."""


@dataclass(frozen=True)
class Ref:
    """A value: an input by its name, the module's tensor `@path`, or the result `%n` of a node."""

    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass
class Container:
    """A tuple, dict or other structure among the inputs or outputs. `keys` is None for a plain sequence."""

    kind: str
    keys: list[Any] | None
    items: list[Any]
    name: str | None = None
    context: Any = None
    # Known only in the process that recorded it.
    cls: Any = field(default=None, compare=False)

    def __repr__(self) -> str:
        if self.keys is None:
            return repr(self.items if self.kind == "list" else tuple(self.items))
        return repr(dict(zip(self.keys, self.items, strict=True)))


@dataclass
class Node:
    """One step. docs/saving-models.md lists what `op` can be."""

    name: str
    op: str
    args: dict[str, Any]
    no_grad: bool = False
    # By type of device. None switches it off there, even if the caller has it on.
    autocast: tuple[tuple[str, dtypes.dtype | None], ...] = ()
    # The user's line, for an operator or a guard. For a guard, the nodes that take over if it fails.
    source: str = field(default="", compare=False)
    otherwise: list[Node] | None = field(default=None, compare=False)
    # The values that nothing later reads.
    frees: tuple[str, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        call = f"{self.op}({', '.join(f'{name}={value!r}' for name, value in self.args.items())})"
        return f"{self.name} = {call}" if self.name else call


@dataclass
class Subgraph:
    """A branch or a loop's body, as an argument of a `control` node. It reads only its inputs, and returns a list."""

    inputs: list[str]
    nodes: list[Node]

    def __repr__(self) -> str:
        return f"{{{', '.join(self.inputs)}: {'; '.join(map(str, self.nodes))}}}"


@dataclass
class Input:
    """A tensor or number that callers pass, as it was in the example. A number has no dtype."""

    name: str
    dtype: dtypes.dtype | None
    example: Any  # the shape, or the number
    # For each dimension, the expression that StableHLO should have for it if that can be done.
    free: list[str | None] = field(default_factory=list)


@dataclass
class Graph:
    """One method for one structure of arguments. Every path through `nodes` ends in a `return`."""

    arguments: dict[str, Any]
    positional: list[str]
    defaults: dict[str, Any]
    inputs: list[Input]
    nodes: list[Node]
    device: Device
    # The bounds of the symbols in the inputs' `free`. None means no upper bound.
    ranges: dict[str, tuple[int, int | None]] = field(default_factory=dict)
    # The `training` flags of the modules, if the graph holds for no others.
    training: list[bool] | None = None

    @functools.cached_property
    def state(self) -> list[str]:
        """The paths of the module's tensors that any node reads. Ask only once the graph is complete."""
        names = (ref.name for node in every_node(self.nodes) for ref in refs_in(list(node.args.values())))
        return list(dict.fromkeys(name[1:] for name in names if name.startswith("@")))

    def __str__(self) -> str:
        return "\n".join([f"graph({', '.join(each.name for each in self.inputs)}):", *_lines(self.nodes, "  ")])


def _lines(nodes: list[Node], indent: str) -> Iterator[str]:
    for node in nodes:
        yield f"{indent}{node}{' otherwise:' if node.otherwise else ''}"
        yield from _lines(node.otherwise or [], indent + "  ")


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is list:
        return [map_leaves(item, change) for item in value]
    if type(value) is Container:
        return dataclasses.replace(value, items=map_leaves(value.items, change))
    return change(value)


def refs_in(value: Any) -> list[Ref]:
    leaves: list[Any] = []
    map_leaves(value, leaves.append)
    return [leaf for leaf in leaves if type(leaf) is Ref]


def every_node(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from every_node(node.otherwise or [])


def same_nodes(a: list[Node], b: list[Node]) -> bool:
    # By their text, which tells 1 from 1.0 and takes nan for equal.
    return [(str(n), n.no_grad, n.autocast) for n in every_node(a)] == [
        (str(n), n.no_grad, n.autocast) for n in every_node(b)
    ]


def merge(nodes: list[Node], path: list[Node]) -> None:
    """Add another path through the same code. It branches off at the first guard that had another outcome."""
    for position, (known, new) in enumerate(zip(nodes, path, strict=False)):
        if str(known) == str(new):
            continue
        if known.op != "guard" or new.op != "guard" or known.args["value"] != new.args["value"]:
            raise NotRecordable(
                f"two runs of the model differ for a reason that is neither in its inputs nor in its tensors: one has "
                f"`{known}` where the other has `{new}`"
            )
        if known.otherwise is None:
            known.otherwise = path[position:]
        else:
            merge(known.otherwise, path[position:])
        return


def tidy(nodes: list[Node]) -> set[str]:
    """Drop the questions whose answers nothing uses, and note each value's last use. Gives the values read."""
    live: set[str] = set()
    kept = []
    for node in reversed(nodes):
        if node.op.startswith(("query.", "number.", "getitem", "aten.item.")) and node.name not in live:
            continue
        used = {ref.name for ref in refs_in(list(node.args.values()))} | tidy(node.otherwise or [])
        node.frees = tuple((used | {node.name}) - live)
        live |= used
        kept.append(node)
    nodes[:] = reversed(kept)
    return live


def expression(graph: Graph, value: Any) -> str:
    """A guarded value in words close to the user's code."""
    node = next((n for n in every_node(graph.nodes) if type(value) is Ref and n.name == value.name), None)
    if node is None:
        return str(value).removeprefix("@")
    family, _, name = node.op.partition(".")
    if family not in ("query", "number"):
        return f"<the result of {name.partition('.')[0] or family}>"
    first, *rest = (expression(graph, operand) for operand in node.args.values())
    if family == "query":
        return f"len({first})" if name == "len" else f"{first}.{name}({', '.join(rest)})".replace("dtype()", "dtype")
    return f"({first} {_SIGNS[name]} {rest[0]})" if name in _SIGNS else f"{name}({', '.join([first, *rest])})"
