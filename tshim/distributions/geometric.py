"""The geometric distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import Odds, log_binomial_terms
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value

__all__ = ["Geometric"]


class Geometric(Odds, Distribution):
    """The number of failures before the first success."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.nonnegative_integer
    mean = property(lambda self: 1 / self.probs - 1)
    mode = property(lambda self: tshim.zeros_like(self.probs))
    variance = property(lambda self: self.mean / self.probs)

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: bool | None = None
    ) -> None:
        self._set_odds(probs, logits)
        super().__init__(self.param_shape, validate_args=validate_args)
        if self._validate_args and probs is not None:
            self._check(self.probs, constraints.positive, "parameter probs", "to be positive:")

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        p = self.probs.detach()
        noise = p.new_empty(self._extended_shape(sample_shape)).uniform_(tshim.finfo(p.dtype).tiny, 1)
        return (noise.log() / (-p).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        certain = (self._checked(value) == 0) & (self.probs == 1)
        return self.probs.log() + value * (-self.probs).where(~certain, 0).log1p()

    def entropy(self) -> Tensor:
        return -log_binomial_terms(self.logits, self.probs, 1 - self.probs) / self.probs
