"""Automatic differentiation."""

from tshim._runtime.tape.passes import backward, grad
from tshim.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from tshim.autograd.variable import Variable

__all__ = ["Variable", "backward", "enable_grad", "grad", "inference_mode", "no_grad", "set_grad_enabled"]
