"""Distributions whose parameter is given either as probabilities or as logits."""

from typing import Any

from tshim import Tensor
from tshim.distributions.utils import (
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
    softplus,
)


def one_of(probs: Any, logits: Any) -> tuple[str, Any]:
    """The name and value of the one that was given."""
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return ("probs", probs) if logits is None else ("logits", logits)


class Odds:
    """Keeps the given form as `_param`, and derives the other on first use."""

    _param: Tensor
    _is_binary = True
    probs = lazy_property(lambda self: logits_to_probs(self.logits, self._is_binary))
    logits = lazy_property(lambda self: probs_to_logits(self.probs, self._is_binary))
    param_shape = property(lambda self: self._param.shape)

    def _set_odds(self, probs: Any, logits: Any, *others: Any) -> list[Tensor]:
        """Store the parameter, and give back the others, all broadcast together."""
        name, given = one_of(probs, logits)
        *broadcast, self._param = broadcast_all(*others, given)
        setattr(self, name, self._param)
        return broadcast


class InnerOdds:
    """Shows the parameter of the distribution `_inner` as its own."""

    probs = property(lambda self: self._inner.probs)
    logits = property(lambda self: self._inner.logits)
    param_shape = property(lambda self: self._inner.param_shape)
    _param = property(lambda self: self._inner._param)


def log_binomial_terms(logits: Tensor, successes: Any, failures: Any) -> Tensor:
    """log(p^successes · (1 − p)^failures)."""
    return -successes * softplus(-logits) - failures * softplus(logits)
