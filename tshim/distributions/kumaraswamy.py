"""The Kumaraswamy distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import AffineTransform, PowerTransform
from tshim.distributions.uniform import Uniform
from tshim.distributions.utils import (
    broadcast_all,
    euler_constant,
    log_beta,
)

__all__ = ["Kumaraswamy"]


class Kumaraswamy(TransformedDistribution):
    """Like `Beta`, with the simpler distribution function 1 − (1 − x^concentration1)^concentration0."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support, has_rsample = constraints.unit_interval, True
    mean = property(lambda self: self._moment(1))
    variance = property(lambda self: self._moment(2) - self._moment(1) ** 2)

    def __init__(self, concentration1: Value, concentration0: Value, validate_args: bool | None = None) -> None:
        a, b = self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        base = Uniform(tshim.zeros_like(a), tshim.ones_like(a), validate_args)
        super().__init__(
            base, [PowerTransform(1 / b), AffineTransform(1.0, -1.0), PowerTransform(1 / a)], validate_args
        )

    def _moment(self, order: int) -> Tensor:
        return self.concentration0 * log_beta(1 + order / self.concentration1, self.concentration0).exp()

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).where((a >= 1) & (b >= 1), math.nan)

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + euler_constant) - (a * b).log()
