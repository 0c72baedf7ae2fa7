"""A model's traced graph as TensorBoard's `GraphDef`, with each operator in the scope of the module that ran it."""

import contextlib
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef

from tshim._capture.graphs.capture import Capture
from tshim._capture.graphs.graph import Graph, refs_in, tidy
from tshim._core.state import state
from tshim.jit._trace import _example, _record
from tshim.nn import Module

# The version of TensorFlow's format.
_PRODUCER = 22


class _Scopes:
    """Forward hooks that note which module adds each node to the recording, and the shapes of its values."""

    def __init__(self, model: Module) -> None:
        self.by_path = {"": type(model).__name__}
        for path, module in list(model.named_modules(remove_duplicate=False))[1:]:
            parent, _, name = path.rpartition(".")
            self.by_path[path] = f"{self.by_path[parent]}/{type(module).__name__}[{name}]"
        self.by_module = {id(module): self.by_path[path] for path, module in model.named_modules()}
        self.by_node: dict[str, str] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._starts: list[int] = []

    def enter(self, *_: Any) -> None:
        self._starts.append(len(_recorder().nodes))

    def leave(self, module: Module, *_: Any) -> None:
        for node in _recorder().nodes[self._starts.pop() :]:
            self.by_node.setdefault(node.name, self.by_module[id(module)])
        if not self._starts:
            self.shapes = {ref.name: tensor._spec.shape for tensor, ref in _recorder().known.values()}


def _recorder() -> Any:
    return state.recorder


def _traced(model: Module, inputs: Any, strict: bool) -> tuple[Graph, _Scopes]:
    scopes = _Scopes(model)
    with contextlib.ExitStack() as undo:
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
            undo.enter_context(module.register_forward_pre_hook(scopes.enter, prepend=True))
            undo.enter_context(module.register_forward_hook(scopes.leave))
        model.eval()
        graph = _record(Capture(model), model, _example(inputs, by_keyword=False), strict)
    graph.nodes[:] = [node for node in graph.nodes if node.op != "guard"]
    tidy(graph.nodes)
    return graph, scopes


def graph_def(model: Module, inputs: Any, verbose: bool, strict: bool) -> GraphDef:
    graph, scopes = _traced(model, inputs, strict)
    if verbose:
        print(graph)
    made, names, root = GraphDef(versions={"producer": _PRODUCER}), dict[str, str](), scopes.by_path[""]

    def add(value: str, name: str, op: str, operands: Any = (), settings: Any = "") -> None:
        node = made.node.add(name=name, op=op, input=[names[ref.name] for ref in refs_in(list(operands))])
        node.attr["attr"].s = str(settings).encode()
        if value in scopes.shapes:
            node.attr["_output_shapes"].list.shape.add(dim=[{"size": size} for size in scopes.shapes[value]])
        names.setdefault(value, name)

    for each in graph.inputs:
        add(each.name, f"input/{each.name}", "IO Node")
    for path in graph.state:
        owner, _, name = path.rpartition(".")
        add(f"@{path}", f"{scopes.by_path.get(owner, root)}/{name}", "prim::GetAttr")
    *steps, result = graph.nodes
    for step in steps:
        op = step.op.split(".")[1] if "." in step.op else step.op
        settings = {key: value for key, value in step.args.items() if not refs_in(value)}
        name = f"{scopes.by_node.get(step.name, root)}/{op}.{step.name[1:]}"
        add(step.name, name, f"{'aten' if '.' in step.op else 'prim'}::{op}", step.args.values(), settings)
    for number, ref in enumerate(refs_in(result.args["value"]), 1):
        add(ref.name, f"output/output.{number}", "IO Node", [ref])
    return made
