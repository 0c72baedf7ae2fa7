"""Model optimisation."""

from tshim.ao import quantization

__all__ = ["quantization"]
