"""The binomial distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import Odds, log_binomial_terms
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value

__all__ = ["Binomial"]


class Binomial(Odds, Distribution):
    """The number of successes in `total_count` trials."""

    arg_constraints = {
        "total_count": constraints.nonnegative_integer,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    has_enumerate_support = True
    support = constraints.dependent_property(
        lambda self: constraints.integer_interval(0, self.total_count), is_discrete=True, event_dim=0
    )
    mean = property(lambda self: self.probs * self.total_count)
    mode = property(lambda self: (self.probs * (self.total_count + 1)).floor().minimum(self.total_count))
    variance = property(lambda self: self.mean * (1 - self.probs))

    def __init__(
        self,
        total_count: Value = 1,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count = self._set_odds(probs, logits, total_count)[0].to(self._param.dtype)
        super().__init__(self.param_shape, validate_args=validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return tshim.binomial(self.total_count.detach().expand(shape), self.probs.detach().expand(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return ways + log_binomial_terms(self.logits, value, failures)

    def entropy(self) -> Tensor:
        each = self.log_prob(self.enumerate_support(expand=False))
        return -(each * each.exp()).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        most = int(self.total_count.max())
        if most != int(self.total_count.min()):
            raise NotImplementedError("Inhomogeneous total count not supported: the supports differ")
        return self._enumerated(tshim.arange(most + 1, dtype=self._param.dtype, device=self._param.device), expand)
