"""Automatic differentiation."""

from tshim._runtime.overrides import overridable
from tshim._runtime.tape import passes
from tshim.autograd import forward_ad, functional, graph
from tshim.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from tshim.autograd.function import Function
from tshim.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from tshim.autograd.gradcheck import gradcheck, gradgradcheck
from tshim.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

backward, grad = overridable(passes.backward), overridable(passes.grad)
