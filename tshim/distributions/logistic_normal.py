"""The logistic-normal distribution."""

from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.normal import Normal
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import StickBreakingTransform

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """n + 1 shares, made by stick breaking from n `Normal(loc, scale)` variables."""

    arg_constraints = Normal.arg_constraints
    support, has_rsample = constraints.simplex, True
    loc = property(lambda self: self.base_dist.base_dist.loc)
    scale = property(lambda self: self.base_dist.base_dist.scale)

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(base.expand(base.batch_shape or [1]), StickBreakingTransform(), validate_args)
