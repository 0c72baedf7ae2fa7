"""The von Mises distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.utils import (
    LOG_2PI,
    broadcast_all,
)

__all__ = ["VonMises"]


class VonMises(Distribution):
    """Over angles, with a density proportional to exp(concentration·cos(x − loc)). `variance` is the circular one."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    mean = mode = property(lambda self: self.loc)
    variance = property(lambda self: 1 - tshim.special.i1e(self.concentration) / tshim.special.i0e(self.concentration))

    def __init__(self, loc: Value, concentration: Value, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        scaled = self.concentration * ((self._checked(value) - self.loc).cos() - 1)
        return scaled - tshim.special.i0e(self.concentration).log() - LOG_2PI

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        """By rejection from a wrapped Cauchy distribution (Best and Fisher, 1979), in float64."""
        kappa = self.concentration.detach().double()
        tau = 1 + (1 + 4 * kappa * kappa).sqrt()
        rho = (tau - (2 * tau).sqrt()) / (2 * kappa)
        r = ((1 + rho * rho) / (2 * rho)).where(kappa >= 1e-5, 1 / kappa + kappa)
        angle = kappa.new_zeros(self._extended_shape(sample_shape))
        waiting = tshim.ones_like(angle, dtype=tshim.bool)
        while waiting.any():
            position, test, side = kappa.new_empty((3, *angle.shape)).uniform_()
            z = (math.pi * position).cos()
            cosine = (1 + r * z) / (r + z)
            c = kappa * (r - cosine)
            rejected = (c * (2 - c) <= test) & ((c / test).log() + 1 < c)
            angle, waiting = angle.where(rejected, (side - 0.5).sign() * cosine.acos()), waiting & rejected
        return ((angle + math.pi + self.loc.detach()) % (2 * math.pi) - math.pi).to(self.loc.dtype)
