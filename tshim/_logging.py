"""Switching on the logs of `compile`."""

import logging
import warnings
from typing import Any

from tshim._capture.compile import settings

_OTHERS = """aot aot_graphs aot_joint_graph autograd autotuning benchmarking bytecode c10d caching compiled_autograd
    compiled_autograd_verbose compute_dependencies cudagraph_static_inputs cudagraphs ddp ddp_graphs distributed dtensor
    dynamic export fsdp fusion graph graph_code graph_code_verbose graph_region_expansion graph_sizes guards
    hierarchical_compile incremental inductor inductor_metrics ir_post_fusion ir_pre_fusion kernel_code modules onnx
    onnx_diagnostics output_code overlap perf_hints post_grad_graphs pre_grad_graphs schedule side_effects sym_node
    trace_bytecode trace_call trace_source""".split()


def set_logs(
    *,
    all: int | None = None,
    dynamo: int | None = None,
    graph_breaks: bool = False,
    recompiles: bool = False,
    recompiles_verbose: bool = False,
    **others: Any,
) -> None:
    """Print why a function's Python runs, or why it is traced again, as that happens. Other logs are switched off.

    The lines are those of `tshim.explain`'s history. `all` or `dynamo` at INFO or below switches on both.
    """
    if unknown := sorted(others.keys() - _OTHERS):
        raise TypeError(f"set_logs() got an unexpected keyword argument {unknown[0]!r}")
    if asked := [
        name
        for name, value in others.items()
        if value and (value is True or name == "modules" or value <= logging.INFO)
    ]:
        warnings.warn(f"tshim has no log of {', '.join(asked)}. See tshim.explain.", stacklevel=2)
    both = any(level is not None and level <= logging.INFO for level in (all, dynamo))
    settings.show("graph_breaks", graph_breaks or both)
    settings.show("recompiles", recompiles or recompiles_verbose or both)
