"""The half-Cauchy distribution."""

from tshim.distributions._folded import Folded
from tshim.distributions.cauchy import Cauchy
from tshim.distributions.distribution import Value
from tshim.distributions.transforms import AbsTransform

__all__ = ["HalfCauchy"]


class HalfCauchy(Folded):
    """The absolute value of a `Cauchy(0, scale)` variable."""

    mean = variance = property(lambda self: self.base_dist.variance)

    def __init__(self, scale: Value, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)
