"""Divergences as cross entropy less entropy. Each `q` needs a few expectations under `p`, which tables supply."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tshim
from tshim import Tensor
from tshim.distributions.bernoulli import Bernoulli
from tshim.distributions.beta import Beta
from tshim.distributions.binomial import Binomial
from tshim.distributions.continuous_bernoulli import ContinuousBernoulli
from tshim.distributions.exponential import Exponential
from tshim.distributions.gamma import Gamma
from tshim.distributions.gumbel import Gumbel
from tshim.distributions.kl.registry import register_kl
from tshim.distributions.laplace import Laplace
from tshim.distributions.normal import Normal
from tshim.distributions.pareto import Pareto
from tshim.distributions.poisson import Poisson
from tshim.distributions.uniform import Uniform
from tshim.distributions.utils import LOG_2PI, euler_constant, log_beta

Table = dict[type, Callable[..., Any]]


def _from(table: Table, p: Any, *args: Any) -> Any:
    return next(table[kind] for kind in type(p).__mro__ if kind in table)(p, *args)


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


# E[log x]
_MEAN_LOG: Table = {
    Beta: lambda p: p._dirichlet._mean_log[..., 0],
    Exponential: lambda p: -euler_constant - p.rate.log(),
    Gamma: lambda p: p.concentration.digamma() - p.rate.log(),
    Pareto: lambda p: p.scale.log() + 1 / p.alpha,
    Uniform: lambda p: _mean_log_between(p.low, p.high),
}
# log E[exp(−t·x)], for t > 0
_LOG_DECAY: Table = {
    Exponential: lambda p, t: -(t / p.rate).log1p(),
    Gamma: lambda p, t: -p.concentration * (t / p.rate).log1p(),
    Gumbel: lambda p, t: (1 + t * p.scale).lgamma() - t * p.loc,
    Normal: lambda p, t: (t * p.scale) ** 2 / 2 - t * p.loc,
    Uniform: lambda p, t: (-(-t * p._width).expm1() / (t * p._width)).log() - t * p.low,
}


def _under_gumbel(p: Any, q: Gumbel) -> Tensor:
    return q.scale.log() + (p.mean - q.loc) / q.scale + (q.loc / q.scale + _from(_LOG_DECAY, p, 1 / q.scale)).exp()


def _under_gamma(p: Any, q: Gamma) -> Tensor:
    return q._log_normalizer(*q._natural_params) + q.rate * p.mean - (q.concentration - 1) * _from(_MEAN_LOG, p)


def _under_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    return log_beta(a, b) - (a - 1) * _from(_MEAN_LOG, p) - (b - 1) * _mean_log_between(1 - p.high, 1 - p.low)


def _under_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / p.scale / math.sqrt(2)
    distance = p.scale * math.sqrt(2) * ((-z * z).exp() / math.sqrt(math.pi) + z * z.erf())
    return (2 * q.scale).log() + distance / q.scale


# For each q: −E[log q(x)], and the families of p for which it is known.
_CROSS_ENTROPY: dict[type, tuple[Callable[..., Tensor], list[type]]] = {
    Beta: (_under_beta, [Uniform]),
    ContinuousBernoulli: (
        lambda p, q: q._log_normalizer(q.logits) - p.mean * q.logits,
        [Beta, ContinuousBernoulli, Uniform],
    ),
    Exponential: (lambda p, q: q.rate * p.mean - q.rate.log(), [ContinuousBernoulli, *_MEAN_LOG]),
    Gamma: (_under_gamma, [*_MEAN_LOG]),
    Gumbel: (_under_gumbel, [*_LOG_DECAY]),
    Laplace: (_under_laplace, [Normal]),
    Normal: (
        lambda p, q: q.scale.log() + (LOG_2PI + (p.variance + (p.mean - q.loc) ** 2) / q.variance) / 2,
        [ContinuousBernoulli, Gumbel, Laplace, *_MEAN_LOG],
    ),
    Pareto: (
        lambda p, q: (q.alpha + 1) * _from(_MEAN_LOG, p) - q.alpha * q.scale.log() - q.alpha.log(),
        [Pareto, Uniform],
    ),
    Poisson: (lambda p, q: q.rate - p.probs * q.rate.log(), [Bernoulli]),
    Uniform: (lambda p, q: q._width.log(), [Beta, ContinuousBernoulli, Uniform]),
}


def _ends(distribution: Any) -> tuple[Any, Any]:
    return getattr(distribution.support, "lower_bound", -math.inf), getattr(
        distribution.support, "upper_bound", math.inf
    )


def _divergence(cross_entropy: Callable[..., Tensor], p: Any, q: Any) -> Tensor:
    found = cross_entropy(p, q) - p.entropy()
    if p.support.is_discrete:
        return found
    (p_low, p_high), (q_low, q_high) = _ends(p), _ends(q)
    for outside in (p_low < q_low, p_high > q_high):
        found = found.masked_fill(outside, math.inf) if isinstance(outside, Tensor) else found
    return found


def _infinite(p: Any, q: Any) -> Tensor:
    return tshim.full_like(p.mean, math.inf)


for _q, (_formula, _families) in _CROSS_ENTROPY.items():
    for _p in _families:
        register_kl(_p, _q)(functools.partial(_divergence, _formula))

# Pairs in which `p` always reaches values that `q` rules out.
_BOUNDED: list[type] = [Beta, ContinuousBernoulli, Uniform]
_BEYOND: list[tuple[list[type], list[type]]] = [
    ([Gumbel, Laplace, Normal], [*_BOUNDED, Exponential, Gamma, Pareto]),
    ([Exponential, Gamma], [*_BOUNDED, Pareto]),
    ([Pareto], _BOUNDED),
    ([Beta, ContinuousBernoulli], [Pareto]),
    ([Poisson], [Bernoulli, Binomial]),
]
for _families, _others in _BEYOND:
    for _p in _families:
        for _q in _others:
            register_kl(_p, _q)(_infinite)
