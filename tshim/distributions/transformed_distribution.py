"""A distribution pushed through transforms."""

from typing import Any

import tshim
from tshim import Size, Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Distribution, Shape
from tshim.distributions.independent import Independent
from tshim.distributions.transforms import ComposeTransform, Transform
from tshim.distributions.utils import (
    _sum_rightmost,
)

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """The distribution of f(x), where x follows `base_distribution` and f applies the transforms in order."""

    arg_constraints: Any = {}
    has_rsample = property(lambda self: self.base_dist.has_rsample)
    base_dist: Any

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(t, Transform) for t in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of Transforms, but was {transforms}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        own, needed, spanned = base._extended_shape(), whole.domain.event_dim, len(base.event_shape)
        if len(own) < needed:
            raise ValueError(f"the transforms need {needed} dimensions, but the base distribution has the shape {own}")
        shape = whole.forward_shape(own)
        if (wide := whole.inverse_shape(shape)) != own:
            base = base.expand(wide[: len(wide) - spanned])
        self.base_dist = Independent(base, needed - spanned) if needed > spanned else base
        cut = len(shape) - whole.codomain.event_dim - max(spanned - needed, 0)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    def _expanded(self, name: str, value: Any, batch_shape: Size) -> Any:
        if name != "base_dist":
            return super()._expanded(name, value, batch_shape)
        shape = ComposeTransform(self.transforms).inverse_shape(batch_shape + self.event_shape)
        return value.expand(shape[: len(shape) - len(value.event_shape)])

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        found = self.transforms[-1].codomain
        extra = len(self.event_shape) - found.event_dim
        return constraints.independent(found, extra) if extra > 0 else found

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        with tshim.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, spanned = self._checked(value), len(self.event_shape)
        stretch: Any = 0
        for step in self.transforms[::-1]:
            x, extra = step.inv(y), spanned - step.codomain.event_dim
            stretch = stretch + _sum_rightmost(step.log_abs_det_jacobian(x, y), extra)
            y, spanned = x, extra + step.domain.event_dim
        return _sum_rightmost(self.base_dist.log_prob(y), spanned - len(self.base_dist.event_shape)) - stretch

    def _oriented(self, quantile: Tensor) -> Tensor:
        """A decreasing transform turns the quantiles round."""
        sign = ComposeTransform(self.transforms).sign
        return quantile if type(sign) is int and sign == 1 else (quantile - 0.5) * sign + 0.5

    def cdf(self, value: Tensor) -> Tensor:
        x = ComposeTransform(self.transforms).inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(x)
        return self._oriented(self.base_dist.cdf(x))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._oriented(value)))
