"""The normal distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    LOG_2PI,
    _standard_normal,
    broadcast_all,
)

__all__ = ["Normal"]


class Normal(ExponentialFamily):
    """The Gaussian with the mean `loc` and the standard deviation `scale`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample, _mean_carrier_measure = constraints.real, True, 0
    mean = mode = property(lambda self: self.loc)
    stddev = property(lambda self: self.scale)
    variance = property(lambda self: self.scale**2)
    _natural_params = property(lambda self: (self.loc / self.variance, -0.5 / self.variance))

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return tshim.normal(self.loc.detach().expand(shape), self.scale.detach().expand(shape))

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return (
            _standard_normal(self._extended_shape(sample_shape), self.loc.dtype, self.loc.device) * self.scale
            + self.loc
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * (((self._checked(value) - self.loc) / self.scale) ** 2 + LOG_2PI) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (((self._checked(value) - self.loc) / self.scale / math.sqrt(2)).erf() + 1) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return (2 * value - 1).erfinv() * math.sqrt(2) * self.scale + self.loc

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + LOG_2PI) / 2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        linear, quadratic = natural_params
        return (-math.pi / quadratic).log() / 2 - linear**2 / (4 * quadratic)
