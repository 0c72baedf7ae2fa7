"""Automatic differentiation."""

from tshim._core.state import state as _state
from tshim._dispatch.overrides import overridable
from tshim._tensor import passes
from tshim.autograd import forward_ad, functional, grad_mode, graph, profiler, profiler_legacy, variable
from tshim.autograd._nested import NestedIOFunction
from tshim.autograd._saved_tensor import SavedTensor
from tshim.autograd._switches import (
    enforce_grad_layout_policy,
    is_multithreading_enabled,
    is_view_replay_enabled,
    set_multithreading_enabled,
)
from tshim.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from tshim.autograd.function import Function
from tshim.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from tshim.autograd.gradcheck import gradcheck, gradgradcheck
from tshim.autograd.profiler_util import DeviceType, ProfilerActivity, kineto_available
from tshim.autograd.variable import Variable
from tshim.overrides import handle_torch_function, has_torch_function, is_tensor_like

__all__ = [
    "DeviceType",
    "Function",
    "NestedIOFunction",
    "ProfilerActivity",
    "SavedTensor",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "enforce_grad_layout_policy",
    "forward_ad",
    "functional",
    "grad",
    "grad_mode",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "handle_torch_function",
    "has_torch_function",
    "inference_mode",
    "is_multithreading_enabled",
    "is_tensor_like",
    "is_view_replay_enabled",
    "kineto_available",
    "no_grad",
    "profiler",
    "profiler_legacy",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
    "variable",
]

backward, grad = overridable(passes.backward), overridable(passes.grad)
_profiler_enabled, _disable_profiler = profiler._profiler_enabled, profiler._disable_profiler


def _is_checkpoint_valid() -> bool:
    """False inside `grad`, or `backward` with `inputs`, where a backward pass within this one would go wrong."""
    return _state.backward_pass is None or _state.backward_pass.is_whole
