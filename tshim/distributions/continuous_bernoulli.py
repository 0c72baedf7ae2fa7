"""The continuous Bernoulli distribution."""

import math
from collections.abc import Callable

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import Odds
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    clamp_probs,
    lazy_property,
    probs_to_logits,
)

__all__ = ["ContinuousBernoulli"]


class ContinuousBernoulli(Odds, ExponentialFamily):
    """On [0, 1], with a density proportional to exp(logits·x). Series stand in where `probs` is within `lims`."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support, has_rsample, _mean_carrier_measure = constraints.unit_interval, True, 0
    probs = lazy_property(lambda self: clamp_probs(self.logits.sigmoid()))
    mean = property(
        lambda self: self._either(lambda t: -1 / (-t).expm1() - 1 / t, lambda t: 1 / 2 + t / 12 - t**3 / 720)
    )
    variance = property(
        lambda self: self._either(
            lambda t: t**-2 - (2 * (t / 2).sinh()) ** -2, lambda t: 1 / 12 - t**2 / 240 + t**4 / 6048
        )
    )
    _natural_params = property(lambda self: (self.logits,))

    def __init__(
        self,
        probs: Value | None = None,
        logits: Value | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._set_odds(probs, logits)
        self._lims = lims
        super().__init__(self.param_shape, validate_args=validate_args)
        if probs is not None:
            self.probs = self._param = clamp_probs(self._param)

    def _either(
        self, exact: Callable[..., Tensor], series: Callable[..., Tensor], logits: Tensor | None = None
    ) -> Tensor:
        """A function of the logits, whose exact form is 0 / 0 at zero."""
        t = probs_to_logits(self.probs, is_binary=True) if logits is None else logits
        low, high = (math.log(limit / (1 - limit)) for limit in self._lims)
        near = (t > low) & (t <= high)
        return series(t).where(near, exact(t.masked_fill(near, 1)))

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        def exact(t: Tensor) -> Tensor:
            return t.clamp(min=0) + (-(-t.abs()).expm1() / t.abs()).log()

        return self._either(exact, lambda t: t / 2 + t**2 / 24 - t**4 / 2880, natural_params[0])

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.icdf(self._param.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return self._checked(value) * self.logits - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        x = self._checked(value).clamp(0, 1)
        return self._either(lambda t: (t * x).expm1() / t.expm1(), lambda t: x + 0 * t)

    def icdf(self, value: Tensor) -> Tensor:
        return self._either(lambda t: (value * t.expm1()).log1p() / t, lambda t: value + 0 * t)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.mean * self.logits
