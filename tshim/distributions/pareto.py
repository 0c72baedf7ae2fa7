"""The Pareto distribution."""

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.exponential import Exponential
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.transforms import AffineTransform, ExpTransform, Transform
from tshim.distributions.utils import (
    broadcast_all,
)

__all__ = ["Pareto"]


class Pareto(TransformedDistribution):
    """A power law: a sample exceeds x ≥ scale with the probability (scale / x)^alpha."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    support = constraints.dependent_property(
        lambda self: constraints.greater_than_eq(self.scale), is_discrete=False, event_dim=0
    )
    mean = property(lambda self: self.scale * self.alpha.clamp(min=1) / (self.alpha.clamp(min=1) - 1))
    mode = property(lambda self: self.scale)

    def __init__(self, scale: Value, alpha: Value, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        transforms: list[Transform] = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, validate_args), transforms, validate_args)

    @property
    def variance(self) -> Tensor:
        alpha = self.alpha.clamp(min=2)
        return (self.scale / (alpha - 1)) ** 2 * alpha / (alpha - 2)

    def entropy(self) -> Tensor:
        return 1 + 1 / self.alpha + (self.scale / self.alpha).log()
