"""A continuous relaxation of the categorical distribution: Gumbel-softmax."""

import math

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import InnerOdds
from tshim.distributions.categorical import Categorical
from tshim.distributions.distribution import SCALAR, Distribution, Shape
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import ExpTransform
from tshim.distributions.utils import (
    clamp_probs,
)

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(InnerOdds, Distribution):
    """The log-softmax of the logits plus Gumbel noise, divided by `temperature`."""

    arg_constraints = Categorical.arg_constraints
    support, has_rsample = constraints.real_vector, True
    _inner = property(lambda self: self._categorical)

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature, self._categorical = temperature, Categorical(probs, logits, validate_args)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        noise = clamp_probs(self._param.new_empty(self._extended_shape(sample_shape)).uniform_())
        return ((self.logits - (-noise.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count, scores = self.event_shape[0], self.logits - self._checked(value) * self.temperature
        return scores.log_softmax(-1).sum(-1) + (count - 1) * self.temperature.log() + math.lgamma(count)


class RelaxedOneHotCategorical(InnerOdds, TransformedDistribution):
    """The exponential of an `ExpRelaxedCategorical` variable. It tends to one-hot as `temperature` falls."""

    arg_constraints = Categorical.arg_constraints
    support, has_rsample = constraints.simplex, True
    _inner = property(lambda self: self.base_dist)
    temperature = property(lambda self: self.base_dist.temperature)

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )
