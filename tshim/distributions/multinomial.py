"""The multinomial distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import InnerOdds
from tshim.distributions.binomial import Binomial
from tshim.distributions.categorical import Categorical
from tshim.distributions.distribution import SCALAR, Distribution, Shape

__all__ = ["Multinomial"]


class Multinomial(InnerOdds, Distribution):
    """How often each category comes up in `total_count` draws. `log_prob` takes the count from its argument."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.dependent_property(
        lambda self: constraints.multinomial(self.total_count), is_discrete=True, event_dim=1
    )
    _inner = property(lambda self: self._categorical)
    mean = property(lambda self: self.total_count * self.probs)
    variance = property(lambda self: self.mean * (1 - self.probs))

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("inhomogeneous total_count is not supported: give one int")
        self.total_count, self._categorical = total_count, Categorical(probs, logits, validate_args)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        draws = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape)).scatter_add(-1, draws, tshim.ones_like(draws))
        return counts.to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        ways = (self._checked(value).sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return ways + (value * self.logits.where((value != 0) | (self.logits > -math.inf), 0)).sum(-1)

    def entropy(self) -> Tensor:
        marginal = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginal.enumerate_support(expand=False)
        mean_log_factorials = (marginal.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._categorical.entropy() + mean_log_factorials - math.lgamma(self.total_count + 1)
