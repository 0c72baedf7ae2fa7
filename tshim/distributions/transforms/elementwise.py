"""Transforms of single numbers."""

import math
from typing import Any

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Distribution, Shape, Value
from tshim.distributions.transforms.base import Comparable, Transform
from tshim.distributions.utils import (
    _sum_rightmost,
    broadcast_all,
    inside_unit_interval,
    softplus,
)


class ExpTransform(Comparable):
    """y = exp(x)."""

    domain, codomain, bijective, sign = constraints.real, constraints.positive, True, 1

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class PowerTransform(Comparable):
    """y = x ** exponent."""

    domain, codomain, bijective = constraints.positive, constraints.positive, True
    sign = property(lambda self: self.exponent.sign())

    def __init__(self, exponent: Value, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _arguments(self) -> tuple[Any, ...]:
        return (self.exponent,)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y / x * self.exponent).abs().log()

    def forward_shape(self, shape: Shape) -> Shape:
        return tshim.broadcast_shapes(shape, self.exponent.shape)  # type: ignore[no-any-return]

    inverse_shape = forward_shape


def _clipped_sigmoid(x: Tensor) -> Tensor:
    return inside_unit_interval(x.sigmoid())


class SigmoidTransform(Comparable):
    """y = 1 / (1 + exp(-x)), kept strictly between 0 and 1."""

    domain, codomain, bijective, sign = constraints.real, constraints.unit_interval, True, 1

    def _call(self, x: Tensor) -> Tensor:
        return _clipped_sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(x) - softplus(-x)


class SoftplusTransform(Comparable):
    """y = log(1 + exp(x))."""

    domain, codomain, bijective, sign = constraints.real, constraints.positive, True, 1

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-tshim.expm1(-y)).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(-x)


class TanhTransform(Comparable):
    """y = tanh(x). The inverse overflows near ±1, which `cache_size=1` avoids."""

    domain, codomain, bijective, sign = constraints.real, constraints.interval(-1.0, 1.0), True, 1

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) - softplus(2 * x) - softplus(-2 * x)


class AbsTransform(Comparable):
    """y = |x|."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class AffineTransform(Comparable):
    """y = loc + scale·x."""

    bijective = True
    event_dim = property(lambda self: self._event_dim)
    domain = codomain = constraints.dependent_property(
        lambda self: constraints.independent(constraints.real, self.event_dim) if self.event_dim else constraints.real,
        is_discrete=False,
    )

    def __init__(self, loc: Value, scale: Value, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)

    def _arguments(self) -> tuple[Any, ...]:
        return self.loc, self.scale, self._event_dim

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale
        each = scale.abs().log() if isinstance(scale, Tensor) else tshim.full_like(x, math.log(abs(scale)))
        return _sum_rightmost(each.expand(x.shape), self.event_dim)

    def forward_shape(self, shape: Shape) -> Shape:
        shapes = [value.shape for value in (self.loc, self.scale) if isinstance(value, Tensor)]
        return tshim.broadcast_shapes(shape, *shapes)  # type: ignore[no-any-return]

    inverse_shape = forward_shape


class CumulativeDistributionTransform(Transform):
    """y = distribution.cdf(x)."""

    codomain, bijective, sign = constraints.unit_interval, True, 1
    domain = property(lambda self: self.distribution.support)

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _arguments(self) -> tuple[Any, ...]:
        return (self.distribution,)

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)
