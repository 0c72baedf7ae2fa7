"""The absolute value of a distribution that is symmetric about zero."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.transformed_distribution import TransformedDistribution


class Folded(TransformedDistribution):
    arg_constraints = {"scale": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    scale = property(lambda self: self.base_dist.scale)
    mode = property(lambda self: tshim.zeros_like(self.scale))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(tshim.as_tensor(value, dtype=self.scale.dtype, device=self.scale.device))
        return (self.base_dist.log_prob(value) + math.log(2)).where(value >= 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return self.base_dist.cdf(self._checked(value)) * 2 - 1

    def icdf(self, prob: Tensor) -> Tensor:
        return self.base_dist.icdf((1 + prob) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
