"""The beta distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.dirichlet import Dirichlet
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    broadcast_all,
    log_beta,
)

__all__ = ["Beta"]


class Beta(ExponentialFamily):
    """Has a density proportional to x^(concentration1 − 1)·(1 − x)^(concentration0 − 1)."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support, has_rsample = constraints.unit_interval, True
    concentration1 = property(lambda self: self._dirichlet.concentration[..., 0])
    concentration0 = property(lambda self: self._dirichlet.concentration[..., 1])
    mean = property(lambda self: self._dirichlet.mean[..., 0])
    mode = property(lambda self: self._dirichlet.mode[..., 0])
    variance = property(lambda self: self._dirichlet.variance[..., 0])
    _natural_params = property(lambda self: (self.concentration1, self.concentration0))

    def __init__(self, concentration1: Value, concentration0: Value, validate_args: bool | None = None) -> None:
        self._dirichlet = Dirichlet(tshim.stack(broadcast_all(concentration1, concentration0), -1), validate_args)
        super().__init__(self._dirichlet.batch_shape, validate_args=validate_args)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(tshim.stack([self._checked(value), 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        return log_beta(*natural_params)
