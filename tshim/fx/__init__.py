"""Symbolic tracing is not implemented. Models can still carry its marks, and libraries import its names."""

from collections.abc import Callable
from typing import Any

from tshim._placeholders import declare, submodule


def wrap(fn_or_name: Any) -> Any:
    """Mark a function as a leaf for symbolic tracing. Outside such a trace the mark has no effect."""
    return fn_or_name


declare(
    __name__,
    "To capture a model, use torch.compile.",
    {
        "": "Graph GraphModule Interpreter Node Proxy Tracer Transformer symbolic_trace",
        "graph": "Graph",
        "graph_module": "GraphModule _CodeOnlyModule _copy_attr",
        "node": "Node",
        "proxy": "Proxy",
    },
)
vars(submodule(__name__, "graph_module")).update(_USER_PRESERVED_ATTRIBUTES_KEY="_user_preserved_attributes")
vars(submodule(__name__, "node")).update(Target=Callable[..., Any] | str)
