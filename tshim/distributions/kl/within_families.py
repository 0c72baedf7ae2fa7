"""Divergences between two members of one family."""

import itertools
import math
from typing import Any

from tshim import Tensor
from tshim.distributions._covariance import Gaussian, whitened_square
from tshim.distributions._odds import log_binomial_terms
from tshim.distributions.bernoulli import Bernoulli
from tshim.distributions.beta import Beta
from tshim.distributions.binomial import Binomial
from tshim.distributions.categorical import Categorical
from tshim.distributions.cauchy import Cauchy
from tshim.distributions.dirichlet import Dirichlet
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.geometric import Geometric
from tshim.distributions.half_normal import HalfNormal
from tshim.distributions.independent import Independent
from tshim.distributions.kl.registry import kl_divergence, register_kl
from tshim.distributions.laplace import Laplace
from tshim.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from tshim.distributions.multivariate_normal import MultivariateNormal
from tshim.distributions.normal import Normal
from tshim.distributions.one_hot_categorical import OneHotCategorical
from tshim.distributions.poisson import Poisson
from tshim.distributions.transformed_distribution import TransformedDistribution
from tshim.distributions.utils import _sum_rightmost, softplus

register_kl(Beta, Beta)(lambda p, q: kl_divergence(p._dirichlet, q._dirichlet))
register_kl(HalfNormal, HalfNormal)(lambda p, q: kl_divergence(p.base_dist, q.base_dist))
register_kl(OneHotCategorical, OneHotCategorical)(lambda p, q: kl_divergence(p._categorical, q._categorical))


def _weighted(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """One outcome's term: nothing if `p` rules it out, and infinite if only `q` does."""
    return (p * log_ratio.masked_fill(p == 0, 0)).masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    success = _weighted(p.probs, q.probs, softplus(-q.logits) - softplus(-p.logits))
    return success + _weighted(1 - p.probs, 1 - q.probs, softplus(q.logits) - softplus(p.logits))


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("KL between Binomials where q.total_count > p.total_count is not implemented")
    own, other = (log_binomial_terms(side.logits, p.probs, 1 - p.probs) for side in (p, q))
    return (p.total_count * (own - other)).where(p.total_count == q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return -p.entropy() - log_binomial_terms(q.logits, 1, p.mean)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return q.rate - p.rate + p.rate * (p.rate / q.rate).log()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    volumes = q._log_normalizer(q.concentration) - p._log_normalizer(p.concentration)
    return volumes + ((p.concentration - q.concentration) * p._mean_log).sum(-1)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (((p.loc - q.loc) / q.scale) ** 2 + ratio**2 - 1) / 2 - ratio.log()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (gap + p.scale * (-gap / p.scale).exp()) / q.scale - (p.scale / q.scale).log() - 1


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale + q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale)).log()


def _gaussian(p: Any, q: Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"KL-divergence needs equal event shapes, but got {p.event_shape} and {q.event_shape}")
    if not isinstance(q, LowRankMultivariateNormal):
        trace = whitened_square(q._unbroadcasted_scale_tril, p._unbroadcasted_scale_tril)
    else:
        # By Woodbury's identity, which needs no square matrix of the full size from `q`.
        low_rank = isinstance(p, LowRankMultivariateNormal)
        roots = [q._weighted.mT @ (p._factor if low_rank else p._unbroadcasted_scale_tril)]
        roots += [q._weighted.mT * p._diagonal.sqrt().unsqueeze(-2)] if low_rank else []
        trace = (p.variance / q._diagonal).sum(-1) - sum(whitened_square(q._capacitance_tril, root) for root in roots)
    return q._half_log_det() - p._half_log_det() + (trace + q._mahalanobis(p.loc - q.loc) - p.event_shape[0]) / 2


for _pair in itertools.product((MultivariateNormal, LowRankMultivariateNormal), repeat=2):
    register_kl(*_pair)(_gaussian)


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(f"No KL(p || q) is implemented for {type(p).__name__} and {type(q).__name__}")
    return q._log_normalizer(*q._natural_params) - p._tangent_at(q._natural_params)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if (p.event_shape, p.transforms) != (q.event_shape, q.transforms):
        raise NotImplementedError("KL between transformed distributions needs equal transforms and event shapes")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("KL between Independent distributions needs equal reinterpreted_batch_ndims")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
