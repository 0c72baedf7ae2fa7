"""The log-normal distribution."""

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.normal import Normal
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import ExpTransform

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal(loc, scale)` variable."""

    arg_constraints = Normal.arg_constraints
    support, has_rsample = constraints.positive, True
    loc = property(lambda self: self.base_dist.loc)
    scale = property(lambda self: self.base_dist.scale)
    mean = property(lambda self: (self.loc + self.scale**2 / 2).exp())
    mode = property(lambda self: (self.loc - self.scale**2).exp())
    variance = property(lambda self: (self.scale**2).expm1() * self.mean**2)

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()
