"""The inverse gamma distribution."""

import math

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.gamma import Gamma
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import PowerTransform

__all__ = ["InverseGamma"]


class InverseGamma(TransformedDistribution):
    """The reciprocal of a `Gamma` variable."""

    arg_constraints = Gamma.arg_constraints
    support, has_rsample = constraints.positive, True
    concentration = property(lambda self: self.base_dist.concentration)
    rate = property(lambda self: self.base_dist.rate)
    mean = property(lambda self: (self.rate / (self.concentration - 1)).where(self.concentration > 1, math.inf))
    mode = property(lambda self: self.rate / (self.concentration + 1))

    def __init__(self, concentration: Value, rate: Value, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1)), validate_args)

    @property
    def variance(self) -> Tensor:
        a = self.concentration
        return ((self.rate / (a - 1)) ** 2 / (a - 2)).where(a > 2, math.inf)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() - (a + 1) * a.digamma() + self.rate.log()
