"""`tshim.explain`, in the form of PyTorch's report."""

import dataclasses
import traceback
from collections.abc import Callable
from typing import Any

from tshim import compiler, fx
from tshim._capture.compile.compiled import running_python
from tshim._capture.tracing.trust import Origin, origin_of
from tshim.compiler._fx_graphs import RECORDING, GraphRecorder, set_modes
from tshim.compiler._wrappers import unwrapped
from tshim.utils._pytree import tree_leaves


@dataclasses.dataclass
class GraphCompileReason:
    reason: str
    user_stack: list[traceback.FrameSummary]
    graph_break: bool = True


@dataclasses.dataclass
class ExplainOutput:
    """The graphs are the stretches between reads of values. `out_guards` names the tensors that the program takes."""

    graphs: list[fx.GraphModule]
    graph_count: int
    graph_break_count: int
    break_reasons: list[GraphCompileReason]
    op_count: int
    ops_per_graph: list[list[Any]]
    out_guards: list[str]
    compile_times: str | None = None

    def __str__(self) -> str:
        lines = [f"Graph Count: {self.graph_count}", f"Graph Break Count: {self.graph_break_count}"]
        lines += [f"Op Count: {self.op_count}", "Break Reasons:"]
        for each in self.break_reasons:
            lines += [
                f"  {each.reason}",
                *(f"    {frame.filename}, line {frame.lineno}" for frame in each.user_stack[-1:]),
            ]
        return "\n".join(lines)


def explain(f: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A function that runs `f` once on its arguments, and reports the graphs and the breaks between them."""

    def run(*args: Any, **kwargs: Any) -> ExplainOutput:
        report, graphs, reasons = compiler.explain(f, *args, **kwargs), list[fx.GraphModule](), []

        def end_graph(outputs: list[Any]) -> None:
            if any(node.op != "placeholder" for node in recorder.graph.nodes):
                graphs.append(recorder.finish(outputs))
            recorder.begin()

        def on_read(reason: str) -> None:
            frames = [
                each
                for each in traceback.walk_stack(None)
                if origin_of(each[0].f_globals.get("__name__")) is Origin.USER
            ]
            reasons.append(GraphCompileReason(reason, list(traceback.StackSummary.extract(reversed(frames)))))
            end_graph([])

        recorder = GraphRecorder(on_read)
        with running_python(), RECORDING.using(recorder):
            result = unwrapped(f)[0](*args, **kwargs)
        end_graph([leaf for leaf in tree_leaves(result) if hasattr(leaf, "_spec")])
        reasons = reasons or ([GraphCompileReason(report.obstacle, [])] if report.obstacle else [])
        calls = [
            [n.target for n in each.graph.nodes if n.op == "call_function" and n.target is not set_modes]
            for each in graphs
        ]
        return ExplainOutput(graphs, len(graphs), len(reasons), reasons, sum(map(len, calls)), calls, report.reads)

    return run(*args, **kwargs) if args or kwargs else run
