"""The categorical distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._odds import Odds, one_of
from tshim.distributions.distribution import SCALAR, Distribution, Shape

__all__ = ["Categorical"]


class Categorical(Odds, Distribution):
    """An index into the last dimension of `probs` or `logits`, which need not be normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support, _is_binary = True, False
    support = constraints.dependent_property(
        lambda self: constraints.integer_interval(0, self._num_events - 1), is_discrete=True, event_dim=0
    )
    _num_events = property(lambda self: self.param_shape[-1])
    mean = variance = property(lambda self: self._param.new_full(self.batch_shape, math.nan))
    mode = property(lambda self: self.probs.argmax(-1))

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = one_of(probs, logits)
        if given.ndim < 1:
            raise ValueError(f"`{name}` parameter must be at least one-dimensional.")
        self._param = (
            given / given.sum(-1, keepdim=True) if logits is None else given - given.logsumexp(-1, keepdim=True)
        )
        setattr(self, name, self._param)
        super().__init__(given.shape[:-1], validate_args=validate_args)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        draws = self.probs.detach().reshape(-1, self._num_events).multinomial(math.prod(sample_shape), replacement=True)
        return draws.t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        index, table = tshim.broadcast_tensors(self._checked(value).long().unsqueeze(-1), self.logits)
        return table.gather(-1, index[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp(min=tshim.finfo(self.logits.dtype).min)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(tshim.arange(self._num_events, device=self._param.device), expand)
