"""A continuous relaxation of the Bernoulli distribution (Maddison et al., 2017)."""

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import InnerOdds, Odds
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import SigmoidTransform
from tshim.distributions.utils import (
    probs_to_logits,
    softplus,
)

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(Odds, Distribution):
    """The logits plus logistic noise, divided by `temperature`."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.real

    def __init__(
        self,
        temperature: Tensor,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._set_odds(probs, logits)
        super().__init__(self.param_shape, validate_args=validate_args)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        noise = self._param.new_empty(self._extended_shape(sample_shape)).uniform_()
        return (probs_to_logits(noise, is_binary=True) + probs_to_logits(self.probs, is_binary=True)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._checked(value) * self.temperature - self.logits
        return self.temperature.log() - softplus(noise) - softplus(-noise)


class RelaxedBernoulli(InnerOdds, TransformedDistribution):
    """The sigmoid of a `LogitRelaxedBernoulli` variable. It tends to `Bernoulli` as `temperature` falls."""

    arg_constraints = LogitRelaxedBernoulli.arg_constraints
    support, has_rsample = constraints.unit_interval, True
    _inner = property(lambda self: self.base_dist)
    temperature = property(lambda self: self.base_dist.temperature)

    def __init__(
        self,
        temperature: Tensor,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            LogitRelaxedBernoulli(temperature, probs, logits, validate_args), SigmoidTransform(), validate_args
        )
