"""The Dirichlet distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Shape
from tshim.distributions.exp_family import ExponentialFamily

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Over shares that sum to 1 along the last dimension, with a density proportional to ∏ x^(concentration − 1)."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.simplex, True
    _total = property(lambda self: self.concentration.sum(-1, keepdim=True))
    mean = property(lambda self: self.concentration / self._total)
    variance = property(lambda self: self.mean * (1 - self.mean) / (self._total + 1))
    _mean_log = property(lambda self: self.concentration.digamma() - self._total.digamma())
    _natural_params = property(lambda self: (self.concentration,))

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim < 1:
            raise ValueError("`concentration` parameter must be at least one-dimensional.")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        peak = excess / excess.sum(-1, keepdim=True)
        corner = tshim.nn.functional.one_hot(peak.argmax(-1), peak.shape[-1]).to(peak.dtype)
        return corner.where((self.concentration < 1).all(-1, keepdim=True), peak)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        alpha = self.concentration.expand(self._extended_shape(sample_shape))
        fixed = alpha.detach()
        x = tshim._sample_dirichlet(fixed)
        if not (alpha.requires_grad and tshim.is_grad_enabled()):
            return x
        # Zero in value. Its derivative moves each share along its own marginal, and the others in proportion.
        rates = tshim._dirichlet_grad(x, fixed, fixed.sum(-1, keepdim=True).expand_as(x))
        push = (alpha - fixed) * rates.nan_to_num()
        return x + push - x * push.sum(-1, keepdim=True)

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(self._checked(value)).sum(-1) - self._log_normalizer(self.concentration)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.concentration) - ((self.concentration - 1) * self._mean_log).sum(-1)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (alpha,) = natural_params
        return alpha.lgamma().sum(-1) - alpha.sum(-1).lgamma()
