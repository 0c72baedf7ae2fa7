"""The generalised Pareto distribution."""

import math
from collections.abc import Callable
from typing import Any

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.utils import (
    broadcast_all,
)

__all__ = ["GeneralizedPareto"]


class GeneralizedPareto(Distribution):
    """The law of excesses: z = (x − loc) / scale is exceeded with the probability (1 + c·z)^(−1/c)."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    has_rsample = True
    _straight = property(lambda self: self.concentration.abs() <= 1e-8)
    mode = property(lambda self: self.loc)

    def __init__(self, loc: Value, scale: Value, concentration: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        end = (self.loc - self.scale / self.concentration).where(self.concentration < 0, math.inf)
        return constraints.interval(self.loc, end)

    @property
    def mean(self) -> Tensor:
        exists = self.concentration < 1
        return (self.loc + self.scale / (1 - self.concentration.where(exists, 0))).where(exists, math.nan)

    @property
    def variance(self) -> Tensor:
        c = self.concentration.where(self.concentration < 0.5, 0)
        return ((self.scale / (1 - c)) ** 2 / (1 - 2 * c)).where(self.concentration < 0.5, math.nan)

    def _bent(self, function: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
        """function(c·z) / c, which tends to z as the concentration c goes to zero."""
        c = self.concentration.masked_fill(self._straight, 1)
        return z.where(self._straight, function(c * z) / c)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_survival_function(self, value: Tensor) -> Tensor:
        """log(1 − cdf)."""
        return -self._bent(tshim.log1p, (self._checked(value) - self.loc) / self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        return (1 + self.concentration.masked_fill(self._straight, 0)) * self.log_survival_function(
            value
        ) - self.scale.log()

    def log_cdf(self, value: Tensor) -> Tensor:
        """log(cdf)."""
        return (-self.log_survival_function(value).exp()).log1p()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bent(tshim.expm1, -(-value).log1p())

    def entropy(self) -> Tensor:
        return 1 + self.concentration + self.scale.log()
