"""The Weibull distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.exponential import Exponential
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import AffineTransform, PowerTransform, Transform
from tshim.distributions.utils import (
    broadcast_all,
    euler_constant,
)

__all__ = ["Weibull"]


class Weibull(TransformedDistribution):
    """A sample exceeds x with the probability exp(−(x / scale)^concentration)."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    concentration_reciprocal = property(lambda self: 1 / self.concentration)
    mean = property(lambda self: self._moment(1))
    mode = property(lambda self: self.scale * (1 - 1 / self.concentration) ** (1 / self.concentration))
    variance = property(lambda self: self._moment(2) - self._moment(1) ** 2)

    def __init__(self, scale: Value, concentration: Value, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        transforms: list[Transform] = [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]
        super().__init__(Exponential(tshim.ones_like(self.scale), validate_args), transforms, validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    def entropy(self) -> Tensor:
        return 1 + euler_constant * (1 - 1 / self.concentration) + (self.scale / self.concentration).log()
