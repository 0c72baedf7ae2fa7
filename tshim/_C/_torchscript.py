"""The names of TorchScript's runtime. Its fusers' switches cannot change results: tshim has none of those fusers."""

from collections.abc import Callable

from tshim._compat.placeholders import placeholder
from tshim._core.state import state
from tshim._registry.interfaces import FunctionSchema as FunctionSchema
from tshim.classes import ScriptObject as ScriptObject
from tshim.jit import is_tracing as _is_tracing
from tshim.jit._listing import Graph
from tshim.jit._listing import TensorType as TensorType
from tshim.jit._listing import Value as Value

DeviceObjType, FloatType, ScriptMethod = (
    placeholder("tshim._C", name) for name in ("DeviceObjType", "FloatType", "ScriptMethod")
)


def _get_tracing_state() -> Graph | bool | None:
    return state.listing or _is_tracing() or None


def _switch() -> Callable[[bool], bool]:
    """A function that records a setting, and gives the one before."""
    setting = True

    def change(enabled: bool) -> bool:
        nonlocal setting
        before, setting = setting, enabled
        return before

    return change


def _choose_fuser(enabled: bool) -> None:
    """There is none to switch."""


def _jit_can_fuse_on_cpu() -> bool:
    return False


def _jit_clear_class_registry() -> None:
    """tshim registers no class."""


_jit_set_profiling_executor, _jit_set_profiling_mode = _switch(), _switch()
_jit_can_fuse_on_gpu = _jit_can_fuse_on_cpu
_jit_override_can_fuse_on_cpu = _jit_override_can_fuse_on_gpu = _jit_set_texpr_fuser_enabled = _choose_fuser
_jit_set_nvfuser_enabled = _jit_set_nvfuser_guard_mode = _choose_fuser
