"""The Bernoulli distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import Odds, log_binomial_terms
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    softplus,
)

__all__ = ["Bernoulli"]


class Bernoulli(Odds, ExponentialFamily):
    """1 with the probability `probs`, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support, has_enumerate_support, _mean_carrier_measure = constraints.boolean, True, 0
    mean = property(lambda self: self.probs)
    mode = property(lambda self: (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan))
    variance = property(lambda self: (1 - self.probs) * self.probs)
    _natural_params = property(lambda self: (self.probs.logit(),))

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: bool | None = None
    ) -> None:
        self._set_odds(probs, logits)
        super().__init__(self.param_shape, validate_args=validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return tshim.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return log_binomial_terms(self.logits, self._checked(value), 1 - value)

    def entropy(self) -> Tensor:
        return -log_binomial_terms(self.logits, self.probs, 1 - self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._param.new_tensor([0, 1]), expand)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return softplus(natural_params[0])
