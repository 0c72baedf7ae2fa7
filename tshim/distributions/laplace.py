"""The Laplace distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.utils import (
    broadcast_all,
)

__all__ = ["Laplace"]


class Laplace(Distribution):
    """Has the density exp(−|x − loc| / scale) / (2·scale)."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    mean = mode = property(lambda self: self.loc)
    stddev = property(lambda self: math.sqrt(2) * self.scale)
    variance = property(lambda self: 2 * self.scale**2)

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def _at(self, signed: Tensor) -> Tensor:
        """The quantile function, stretched to take (−1, 1)."""
        return self.loc - signed.sign() * self.scale * (-signed.abs()).log1p()

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        lowest = tshim.finfo(self.loc.dtype).eps - 1
        return self._at(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_(lowest, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -(self._checked(value) - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at(2 * value - 1)

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1
