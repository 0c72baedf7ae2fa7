"""Writing ONNX values down as protocol buffers. Only the nodes that the results need are kept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx
from onnx import helper

from tshim.onnx._builder import Node, Value, builder


def reached(values: Iterable[Value], into_branches: bool) -> dict[Value, None]:
    found: dict[Value, None] = {}
    pending = list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found[value] = None
            if value.node is not None:
                pending += value.node.inputs
                pending += [each for side in value.node.branches.values() for each in side if into_branches]
    return found


def graph(
    name: str,
    inputs: Sequence[onnx.ValueInfoProto],
    results: Sequence[Value],
    outputs: Sequence[onnx.ValueInfoProto],
    outer: frozenset[Node] = frozenset(),
) -> onnx.GraphProto:
    """A graph without initializers. `outer` has the nodes of the graphs around it."""
    nodes = frozenset(each.node for each in reached(results, False) if each.node is not None) - outer
    protos = []
    for node in sorted(nodes, key=lambda each: each.order):
        protos.append(proto := onnx.NodeProto())
        proto.CopyFrom(node.proto)
        for side, values in node.branches.items():
            infos = [each.info([None] * each.ndim) for each in values]
            for info in infos:
                info.name = builder().fresh(side)
            proto.attribute.append(helper.make_attribute(side, graph(side, [], values, infos, outer | nodes)))
    for value, output in zip(results, outputs, strict=True):
        protos.append(helper.make_node("Identity", [value.name], [output.name], builder().fresh("Identity")))
    return helper.make_graph(protos, name, inputs, outputs)


def model(main: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    imports = [helper.make_opsetid("", opset)]
    version = helper.find_min_ir_version_for(imports)
    return helper.make_model(main, opset_imports=imports, ir_version=version, producer_name="tshim")
