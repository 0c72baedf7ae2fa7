"""The older path of `profile`."""

from tshim.autograd.profiler import profile

__all__ = ["profile"]
