"""Student's t distribution."""

import math

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.chi2 import Chi2
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.utils import (
    _standard_normal,
    broadcast_all,
)

__all__ = ["StudentT"]


class StudentT(Distribution):
    """A normal variable over the root mean square of `df` others, scaled and shifted."""

    arg_constraints = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    mean = property(lambda self: self.loc.where(self.df > 1, math.nan))
    mode = property(lambda self: self.loc)

    def __init__(self, df: Value, loc: Value = 0.0, scale: Value = 1.0, validate_args: bool | None = None) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    @property
    def variance(self) -> Tensor:
        df = self.df.where(self.df > 2, 3)
        return (self.scale**2 * df / (df - 2)).where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        noise = _standard_normal(self._extended_shape(sample_shape), self.df.dtype, self.df.device)
        spread = Chi2(self.df, validate_args=False).rsample(sample_shape) / self.df
        return noise * spread.rsqrt() * self.scale + self.loc

    def _log_width(self) -> Tensor:
        return self.scale.log() + (math.pi * self.df).log() / 2 + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z * z / self.df).log1p() - self._log_width()

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return half * (half.digamma() - (self.df / 2).digamma()) + self._log_width()
