"""Poisson and binomial draws. Large means use Hörmann's transformed rejection (1993), and small ones count events."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.generator import Generator
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, require
from tshim._ops.random.laws import check_dtype
from tshim._ops.random.rejection import Attempt, sampler
from tshim._registry import Host, aten, composite, kernel

_LARGE_MEAN = 10


def _candidate(u: Array, a: Array, b: Array, centre: Array) -> tuple[Array, Array, Array]:
    """The count that `u` maps to, the distance of `u` from the ends of its interval, and the slope of the map."""
    margin = 0.5 - abs(u - 0.5)
    return jnp.floor((2 * a / margin + b) * (u - 0.5) + centre), margin, a / margin**2 + b


@sampler
def _poisson(draws: Any, failures: Array, product: Array, rate: Array) -> Attempt:
    large = rate >= _LARGE_MEAN
    u, v = draws.uniform(rate > 0), draws.uniform(large)
    product = jnp.where(failures == 0, u, product * u)

    b = 0.931 + 2.53 * jnp.sqrt(rate)
    k, margin, slope = _candidate(u, 0.02483 * b - 0.059, b, rate + 0.43)
    surely = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    possibly = (k >= 0) & ((margin >= 0.013) | (v <= margin))
    under = jnp.log(v * (1.1239 + 1.1328 / (b - 3.4)) / slope) <= k * jnp.log(rate) - rate - lax.lgamma(k + 1)

    accepted = jnp.where(large, surely | (possibly & under), ~(product > jnp.exp(-rate)))
    return Attempt(accepted, jnp.where(large, k, failures), product)


@kernel("_poisson_of(Tensor rate, Tensor counts) -> Tensor", host=Host.ALWAYS, node="PoissonBackward0")
def poisson_of(xp: Any, rate: Array, counts: Array, /) -> Array:
    require(xp.all(rate >= 0), RuntimeError, "invalid Poisson rate, expected rate to be non-negative")
    return cast(counts, rate.dtype)


@composite("poisson")
def poisson(self: Tensor, generator: Generator | None) -> Tensor:
    check_dtype("poisson", self.dtype, dtypes.FLOATS)
    return aten._poisson_of(self, _poisson(generator, self))


@sampler
def _binomial(draws: Any, failures: Array, trials: Array, n: Array, probability: Array) -> Attempt:
    p = jnp.minimum(probability, 1 - probability)
    uncertain = (n > 0) & (p > 0)
    large = uncertain & (n * p >= _LARGE_MEAN)
    u, v = draws.uniform(uncertain), draws.uniform(large)
    # The trials up to each success are geometric. Count the successes until the trials run out.
    trials = jnp.where(failures == 0, 0, trials) + jnp.ceil(jnp.log(u) / jnp.log1p(-p))

    spread, mode = jnp.sqrt(n * p * (1 - p)), jnp.floor((n + 1) * p)
    b = 1.15 + 2.53 * spread
    k, margin, slope = _candidate(u, 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5)
    surely = (margin >= 0.07) & (v <= 0.92 - 4.2 / b)
    ways = lax.lgamma(mode + 1) + lax.lgamma(n - mode + 1) - lax.lgamma(k + 1) - lax.lgamma(n - k + 1)
    under = jnp.log(v * (2.83 + 5.1 / b) * spread / slope) <= ways + (k - mode) * jnp.log(p / (1 - p))

    accepted = ~uncertain | (n == np.inf) | jnp.where(large, (k >= 0) & (k <= n) & (surely | under), trials > n)
    rarer = jnp.where(large, k, failures)
    value = jnp.where(n <= 0, 0, jnp.where(probability > 0.5, n - rarer, rarer))
    return Attempt(accepted, jnp.where(jnp.isnan(n + p) & ~(n <= 0), np.nan, value), trials)


@composite("binomial")
def binomial(count: Tensor, prob: Tensor, generator: Generator | None) -> Tensor:
    if not (count.is_floating_point() and prob.is_floating_point()):
        raise ValueError(f"binomial only supports floating-point dtypes, but got {count.dtype} and {prob.dtype}")
    if count.dtype is not prob.dtype:
        raise RuntimeError(f"Found dtype {prob.dtype.label} but expected {count.dtype.label}")
    check_dtype("binomial", count.dtype, dtypes.FULL_FLOATS)
    return _binomial(generator, *aten.broadcast_tensors([count, prob])).to(count.dtype)
