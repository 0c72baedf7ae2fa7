"""The categorical distribution, over one-hot vectors."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import InnerOdds
from tshim.distributions.categorical import Categorical
from tshim.distributions.distribution import SCALAR, Distribution, Shape

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(InnerOdds, Distribution):
    """`Categorical`, with each index as a vector of zeros and a single one."""

    arg_constraints = Categorical.arg_constraints
    support, has_enumerate_support = constraints.one_hot, True
    _inner = property(lambda self: self._categorical)
    mean = property(lambda self: self.probs)
    mode = property(
        lambda self: tshim.nn.functional.one_hot(self._categorical.mode, self.event_shape[0]).to(self._param.dtype)
    )
    variance = property(lambda self: (1 - self.probs) * self.probs)

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return tshim.nn.functional.one_hot(self._categorical.sample(sample_shape), self.event_shape[0]).to(
            self._param.dtype
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._checked(value).max(-1).indices)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(
            tshim.eye(self.event_shape[0], dtype=self._param.dtype, device=self._param.device), expand
        )


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical` whose samples pass their gradient on to the probabilities."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.probs - self.probs.detach() + self.sample(sample_shape)
