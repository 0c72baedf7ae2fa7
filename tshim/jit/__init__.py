"""Tracing, scripting, saving and loading models. See docs/saving-models.md.

Libraries decorate their code with these names at import, so all that records a graph is loaded only when it is used.
"""

from typing import TYPE_CHECKING, Final

from tshim._core.packages import on_first_use
from tshim.jit import annotations
from tshim.jit._markers import *  # noqa: F403
from tshim.jit._markers import __all__ as _marker_names
from tshim.jit._markers import (  # noqa: F401
    _drop,
    _fork,
    _overload,
    _overload_method,
    _script_if_tracing,
    _unwrap_optional,
    _wait,
)
from tshim.jit._script import RecursiveScriptModule, ScriptFunction, ScriptModule, script

if TYPE_CHECKING:
    from tshim.jit._freeze import freeze, optimize_for_inference
    from tshim.jit._serialization import export_opnames, load, save
    from tshim.jit._trace import TopLevelTracedModule, TracedModule, trace, trace_module

__all__ = ["Final", "RecursiveScriptModule", "ScriptFunction", "ScriptModule", "TopLevelTracedModule", "TracedModule"]
__all__ += ["annotations", "export_opnames", "freeze", "load", "optimize_for_inference", "save", "script", "trace"]
__all__ += ["trace_module"]
__all__ += _marker_names

__getattr__ = on_first_use(
    __name__,
    _trace="TopLevelTracedModule TracedModule trace trace_module",
    _serialization="export_opnames load save",
    _listing="_get_trace_graph",
    _freeze="freeze optimize_for_inference",
)
