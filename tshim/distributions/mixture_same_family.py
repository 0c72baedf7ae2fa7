"""Mixtures."""

from typing import Any

from tshim import Size, Tensor
from tshim.distributions import constraints
from tshim.distributions.categorical import Categorical
from tshim.distributions.distribution import SCALAR, Distribution, Shape

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """Picks, by `mixture_distribution`, one component from the last batch dimension of `component_distribution`."""

    arg_constraints: Any = {}
    mixture_distribution = property(lambda self: self._mixture_distribution)
    component_distribution = property(lambda self: self._component_distribution)
    support = constraints.dependent_property(
        lambda self: constraints.MixtureSameFamilyConstraint(self.component_distribution.support)
    )
    _axis = property(lambda self: -1 - len(self.event_shape))
    mean = property(lambda self: self._averaged(self.component_distribution.mean))

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("a mixture needs a Categorical for its weights, and a Distribution for its components")
        weights, parts = mixture_distribution.logits.shape, component_distribution.batch_shape
        sizes = zip(weights[::-1], parts[::-1], strict=False)
        if weights[-1:] != parts[-1:] or any(1 not in pair and pair[0] != pair[1] for pair in sizes):
            raise ValueError(f"weights of shape {weights} do not fit components with the batch shape {parts}")
        self._mixture_distribution, self._component_distribution = mixture_distribution, component_distribution
        super().__init__(parts[:-1], component_distribution.event_shape, validate_args)

    def _expanded(self, name: str, value: Any, batch_shape: Size) -> Any:
        if name == "_mixture_distribution":
            return value.expand(batch_shape)
        return super()._expanded(name, value, batch_shape)

    def _averaged(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (values * weights.reshape(*weights.shape, *[1] * len(self.event_shape))).sum(self._axis)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._averaged(parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)) ** 2)

    def cdf(self, x: Tensor) -> Tensor:
        return (self.component_distribution.cdf(x.unsqueeze(self._axis)) * self.mixture_distribution.probs).sum(-1)

    def log_prob(self, x: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(x).unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        weights = self.mixture_distribution
        if weights.batch_shape != self.batch_shape:
            weights = weights.expand(self.batch_shape)
        chosen, draws = weights.sample(sample_shape), self.component_distribution.sample(sample_shape)
        index = chosen.reshape(*chosen.shape, *[1] * -self._axis).expand(*chosen.shape, 1, *self.event_shape)
        return draws.gather(self._axis, index).squeeze(self._axis)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
