"""The exponential distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    broadcast_all,
)

__all__ = ["Exponential"]


class Exponential(ExponentialFamily):
    """Has the density rate·exp(−rate·x)."""

    arg_constraints = {"rate": constraints.positive}
    support, has_rsample, _mean_carrier_measure = constraints.nonnegative, True, 0
    mean = stddev = property(lambda self: 1 / self.rate)
    mode = property(lambda self: tshim.zeros_like(self.rate))
    variance = property(lambda self: self.rate**-2)
    _natural_params = property(lambda self: (-self.rate,))

    def __init__(self, rate: Value, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self._checked(value) * self.rate

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * self._checked(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return (-value).log1p() / -self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return -(-natural_params[0]).log()
