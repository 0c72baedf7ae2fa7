"""The negative binomial distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import Odds, log_binomial_terms
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.gamma import Gamma

__all__ = ["NegativeBinomial"]


class NegativeBinomial(Odds, Distribution):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    mean = property(lambda self: self.logits.exp() * self.total_count)
    mode = property(lambda self: (self.logits.exp() * (self.total_count - 1)).floor().clamp(min=0))
    variance = property(lambda self: self.mean / (-self.logits).sigmoid())

    def __init__(
        self,
        total_count: Value,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count = self._set_odds(probs, logits, total_count)[0].to(self._param.dtype)
        super().__init__(self.param_shape, validate_args=validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return tshim.poisson(Gamma(self.total_count, (-self.logits).exp(), validate_args=False).sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count + self._checked(value)
        ways = (trials.lgamma() - (value + 1).lgamma() - self.total_count.lgamma()).masked_fill(trials == 0, 0)
        return ways + log_binomial_terms(self.logits, value, self.total_count)
