"""The class of a compiled module, where PyTorch defines it."""

from tshim.compiler import OptimizedModule

__all__ = ["OptimizedModule", "is_dynamo_supported"]


def is_dynamo_supported() -> bool:
    """`compile` works wherever tshim does."""
    return True
