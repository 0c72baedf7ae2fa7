"""A recorded graph as an fx graph, with the module's tensors as its first inputs."""

import contextlib
import operator
import re
from typing import Any

import tshim
from tshim import fx, ops
from tshim._capture.graphs import replay
from tshim._capture.graphs.graph import Graph, Node, Ref, Subgraph, map_leaves, refs_in
from tshim._capture.graphs.program import RecordedModule
from tshim._compat.symbolic import _assert
from tshim._compat.torch_dispatch.calls import as_shown, complete
from tshim._compat.torch_dispatch.common import op_of
from tshim._compat.torch_dispatch.lowering import on_meta
from tshim.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    TensorArgument,
)

_PREFIXES = {InputKind.PARAMETER: "p_", InputKind.BUFFER: "b_", InputKind.CONSTANT_TENSOR: "c_"}


def _entry(node: Node) -> Any:
    is_operator = node.op.startswith(("aten.", "tshim."))
    return vars(replay.function_for(node.op))["overloads"].entries[0] if is_operator else None


def _add(graph: fx.Graph, node: Node, args: dict[str, Any]) -> fx.Node:
    entry, name = _entry(node), node.op.partition(".")[2]
    if entry is not None and not (node.no_grad or node.autocast):
        return graph.call_function(op_of(entry), *as_shown(entry, complete(entry, args)), name=entry.base)
    if node.op == "query.size":
        return graph.call_function(ops.aten.sym_size.int, tuple(args.values()))
    if node.op == "getitem" or (node.op.startswith("number.") and hasattr(operator, name)):
        operands = args.values() if node.op == "getitem" else map(args.get, sorted(args))
        return graph.call_function(getattr(operator, name or "getitem"), tuple(operands))
    return graph.call_function(replay.step, (node, args), name=name.partition(".")[0] or node.op)


def _must_stay(node: fx.Node) -> bool:
    """Only the questions that guards asked are dropped: an operator may write what its schema does not show."""
    if node.target is replay.step:
        return _entry(node.args[0]) is not None
    return node.is_impure() or (isinstance(node.target, ops.OpOverload) and node.target is not ops.aten.sym_size.int)


def _note_values(module: fx.GraphModule, examples: list[Any]) -> None:
    """Set `meta["val"]`, up to the first node that needs the values of a tensor."""
    interpreter = fx.Interpreter(module, garbage_collect_values=False)
    with contextlib.suppress(RuntimeError), tshim.no_grad():
        interpreter.run(*on_meta(examples))
    for node, value in interpreter.env.items():
        node.meta["val"] = value


def convert(program: RecordedModule, recording: Graph) -> tuple[fx.GraphModule, ExportGraphSignature]:
    graph, inputs, examples = fx.Graph(), [], []
    values: dict[str, Any] = {}
    saved = program.state_dict(keep_vars=True)
    for path, tensor in (*program.named_parameters(), *program.named_buffers()):
        kind = InputKind.CONSTANT_TENSOR if path.startswith("_constant") else InputKind.BUFFER
        kind = InputKind.PARAMETER if isinstance(tensor, tshim.nn.Parameter) else kind
        node = values[f"@{path}"] = graph.placeholder(_PREFIXES[kind] + path.replace(".", "_").lower())
        inputs.append(
            InputSpec(kind, TensorArgument(node.name), path, path in saved if kind is InputKind.BUFFER else None)
        )
        examples.append(tensor)
    for each in recording.inputs:
        node = values[each.name] = graph.placeholder(re.sub(r"\W+", "_", each.name).rstrip("_"))
        inputs.append(InputSpec(InputKind.USER_INPUT, TensorArgument(node.name), None))
        examples.append(tshim.empty(each.example, dtype=each.dtype, device="meta"))

    def leaf(value: Any) -> Any:
        if type(value) is Subgraph:
            return replay.as_function(value, recording, recording.device)
        return values[value.name] if type(value) is Ref else value

    # The facts that depend on the values in tensors. The others hold for all the inputs that the program allows.
    uncertain: set[str] = set()
    for step in recording.nodes:
        args = {name: map_leaves(value, leaf) for name, value in step.args.items()}
        reads_values = {"dynamic_output_shape", "data_dependent_output"} & set(getattr(_entry(step), "tags", ()))
        if reads_values or any(ref.name in uncertain for ref in refs_in(list(step.args.values()))):
            uncertain.add(step.name)
        if step.otherwise:
            raise NotImplementedError("ExportedProgram.graph_module is not implemented for a program with branches")
        if step.op == "guard":
            if step.args["value"].name in uncertain:
                holds = graph.call_function(operator.eq, (args["value"], args["equals"]))
                graph.call_function(_assert, (holds, f"the program relies on a value, at {step.source}"))
            values[step.args["value"].name] = args["equals"]
        elif step.op != "return":
            values[step.name] = _add(graph, step, args)
    results: list[Any] = []
    map_leaves(args["value"], results.append)
    graph.output((*args["replacements"], *results))
    graph.eliminate_dead_code(_must_stay)
    module = fx.GraphModule({}, graph)
    _note_values(module, examples)
    targets = [*args["replaced"], *[None] * len(results)]
    outputs = [
        OutputSpec(
            OutputKind.BUFFER_MUTATION if path else OutputKind.USER_OUTPUT,
            TensorArgument(value.name) if isinstance(value, fx.Node) else value,
            path,
        )
        for value, path in zip(graph.output_node().args[0], targets, strict=True)
    ]
    return module, ExportGraphSignature(inputs, outputs)
