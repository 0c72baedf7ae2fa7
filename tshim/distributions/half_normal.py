"""The half-normal distribution."""

import math

from tshim.distributions._folded import Folded
from tshim.distributions.distribution import Value
from tshim.distributions.normal import Normal
from tshim.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(Folded):
    """The absolute value of a `Normal(0, scale)` variable."""

    mean = property(lambda self: math.sqrt(2 / math.pi) * self.scale)
    variance = property(lambda self: (1 - 2 / math.pi) * self.scale**2)

    def __init__(self, scale: Value, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args=False), AbsTransform(), validate_args)
