"""The Gumbel distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import AffineTransform, ExpTransform
from tshim.distributions.uniform import Uniform
from tshim.distributions.utils import (
    broadcast_all,
    euler_constant,
)

__all__ = ["Gumbel"]


class Gumbel(TransformedDistribution):
    """The law of maxima: loc − scale·log(−log u), for a uniform u."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    mean = property(lambda self: euler_constant * self.scale + self.loc)
    mode = property(lambda self: self.loc)
    stddev = property(lambda self: self.scale * math.pi / math.sqrt(6))
    variance = property(lambda self: self.stddev**2)

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        info, log = tshim.finfo(self.loc.dtype), ExpTransform().inv
        low, high = (tshim.full_like(self.loc, end) for end in (info.tiny, 1 - info.eps))
        base = Uniform(low, high, validate_args)
        super().__init__(
            base, [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)], validate_args
        )

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return -z - (-z).exp() - self.scale.log()

    def entropy(self) -> Tensor:
        return 1 + euler_constant + self.scale.log()
