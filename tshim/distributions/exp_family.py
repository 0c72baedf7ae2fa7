"""Distributions of the form exp(θ·t(x) − F(θ) + k(x))."""

from collections.abc import Sequence
from typing import Any

import tshim
from tshim import Tensor
from tshim.distributions.distribution import Distribution
from tshim.distributions.utils import (
    _sum_rightmost,
)

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Given the natural parameters θ and the log normaliser F, autograd supplies the entropy and KL divergence."""

    _natural_params: Any = property(lambda self: self._lacks("_natural_params"))
    _mean_carrier_measure: Any = property(lambda self: self._lacks("_mean_carrier_measure"))

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return self._lacks("_log_normalizer()")

    def _tangent_at(self, others: Sequence[Any]) -> Tensor:
        """The tangent of F at this distribution's θ, evaluated at another θ."""
        with tshim.enable_grad():
            thetas = [theta.detach().requires_grad_() for theta in self._natural_params]
            height = self._log_normalizer(*thetas)
            slopes = tshim.autograd.grad(height.sum(), thetas, create_graph=True)
        for theta, other, slope in zip(thetas, others, slopes, strict=True):
            height = height + _sum_rightmost((other - theta) * slope, theta.ndim - len(self.batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent_at([0] * len(self._natural_params)) - self._mean_carrier_measure
