"""Finding the formula for a pair of distributions."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

from tshim import Tensor
from tshim.distributions.distribution import Distribution

Formula: TypeAlias = Callable[[Any, Any], Tensor]

_KL_REGISTRY: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """Decorator: the function gives KL(p ‖ q) for these classes and their subclasses."""
    for kind in (type_p, type_q):
        if not isinstance(kind, type):  # any class will do: Pyro's distributions have a base of their own
            raise TypeError(f"Expected a Distribution subclass, but got {kind!r}")

    def register(formula: Formula) -> Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        _formula_for.cache_clear()
        return formula

    return register


@functools.cache
def _formula_for(p: type, q: type) -> Formula:
    """The most specific one. Where that depends on which side counts first, `p` does."""
    fitting = [(p.__mro__.index(a), q.__mro__.index(b)) for a, b in _KL_REGISTRY if a in p.__mro__ and b in q.__mro__]
    if not fitting:
        raise NotImplementedError(f"No KL(p || q) is implemented for p type {p.__name__} and q type {q.__name__}")
    best = min(fitting), min(fitting, key=lambda pair: pair[::-1])
    by_p, by_q = (_KL_REGISTRY[p.__mro__[a], q.__mro__[b]] for a, b in best)
    if by_p is not by_q:
        message = f"Ambiguous kl_divergence({p.__name__}, {q.__name__}): register a formula for this very pair"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return by_p


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expectation under `p` of log p − log q, for each pair in the batch."""
    kinds: tuple[type, type] = type(p), type(q)
    return _formula_for(*kinds)(p, q)
