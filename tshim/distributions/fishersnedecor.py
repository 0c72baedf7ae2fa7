"""The F distribution."""

import math

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.gamma import Gamma
from tshim.distributions.utils import (
    above_zero,
    broadcast_all,
    log_beta,
)

__all__ = ["FisherSnedecor"]


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared variables, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support, has_rsample = constraints.positive, True
    mean = property(lambda self: self._df2_above(2) / (self._df2_above(2) - 2))
    mode = property(lambda self: ((1 - 2 / self.df1) * self.df2 / (self.df2 + 2)).where(self.df1 > 2, math.nan))

    def __init__(self, df1: Value, df2: Value, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    def _df2_above(self, least: int) -> Tensor:
        return self.df2.where(self.df2 > least, math.nan)

    @property
    def variance(self) -> Tensor:
        n = self._df2_above(4)
        return 2 * (n / (n - 2)) ** 2 * (self.df1 + n - 2) / (self.df1 * (n - 4))

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        above, below = (Gamma(df / 2, df, validate_args=False).rsample(sample_shape) for df in (self.df1, self.df2))
        return above_zero(above / below)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        return (
            (a - 1) * self._checked(value).log() + a * ratio.log() - (a + b) * (ratio * value).log1p() - log_beta(a, b)
        )
