"""Exchanging a module's tensors by name."""

from tshim.nn.utils.stateless import _swap as swap_tensor

__all__ = ["swap_tensor"]
