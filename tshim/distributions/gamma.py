"""The gamma distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    above_zero,
    broadcast_all,
)

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """Has a density proportional to x^(concentration − 1)·exp(−rate·x)."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample, _mean_carrier_measure = constraints.nonnegative, True, 0
    mean = property(lambda self: self.concentration / self.rate)
    mode = property(lambda self: (self.concentration - 1).clamp(min=0) / self.rate)
    variance = property(lambda self: self.mean / self.rate)
    _natural_params = property(lambda self: (self.concentration - 1, -self.rate))

    def __init__(self, concentration: Value, rate: Value, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return above_zero(
            tshim._standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        )

    def log_prob(self, value: Tensor) -> Tensor:
        x, a = self._checked(tshim.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device)), self.concentration
        return (a - 1).xlogy(x) - self.rate * x + a.xlogy(self.rate) - a.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        return tshim.igamma(self.concentration, self._checked(value) * self.rate)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() - (a - 1) * a.digamma() - self.rate.log()

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        a = natural_params[0] + 1
        return a.lgamma() - a * (-natural_params[1]).log()
