"""The Cauchy distribution."""

import math

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.utils import (
    broadcast_all,
)

__all__ = ["Cauchy"]


class Cauchy(Distribution):
    """The ratio of two standard normal variables, scaled and shifted."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    mean = property(lambda self: self.loc.new_full(self.batch_shape, math.nan))
    mode = property(lambda self: self.loc)
    variance = property(lambda self: self.loc.new_full(self.batch_shape, math.inf))

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_() * self.scale + self.loc

    def log_prob(self, value: Tensor) -> Tensor:
        return -(((self._checked(value) - self.loc) / self.scale) ** 2).log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + ((self._checked(value) - self.loc) / self.scale).atan() / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ((value - 0.5) * math.pi).tan()

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()
