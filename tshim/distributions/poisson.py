"""The Poisson distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    broadcast_all,
)

__all__ = ["Poisson"]


class Poisson(ExponentialFamily):
    """The number of independent events, of which `rate` are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    mean = variance = property(lambda self: self.rate)
    mode = property(lambda self: self.rate.floor())
    _natural_params = property(lambda self: (self.rate.log(),))

    def __init__(self, rate: Value, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return tshim.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return tshim.xlogy(self._checked(value), self.rate) - self.rate - tshim.lgamma(value + 1)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return natural_params[0].exp()
