"""Where PyTorch defines the class of a compiled module."""

from tshim.compiler import OptimizedModule

__all__ = ["OptimizedModule"]
