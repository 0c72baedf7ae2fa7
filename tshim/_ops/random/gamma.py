"""Gamma and Dirichlet draws, by Marsaglia and Tsang's method (2000)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.generator import Generator
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.random.laws import check_dtype
from tshim._ops.random.rejection import Attempt, sampler
from tshim._registry import aten, composite, kernel, pointwise

# As PyTorch has it: rounded to float32.
_THIRD = 0.3333333432674408


@sampler
def _gamma(draws: Any, failures: Array, scale: Array, alpha: Array) -> Attempt:
    # The method needs a shape of 1 or more. A smaller one is raised by 1, and the result scaled to make up for it.
    positive, small, first = alpha != 0, alpha < 1, failures == 0
    boost = (1 - draws.uniform(first & small & positive)) ** (1 / alpha)
    scale = jnp.where(first, jnp.where(small, boost, 1), scale)
    d = alpha + small - _THIRD
    x = draws.normal(positive)
    y = 1 + x / jnp.sqrt(9 * d)
    possible = positive & ~(y <= 0)
    u, v = 1 - draws.uniform(possible), y**3
    under = (u < 1 - 0.0331 * x**4) | (jnp.log(u) < x**2 / 2 + d * (1 - v + jnp.log(v)))
    return Attempt(~positive | (possible & under), jnp.where(positive, scale * d * v, 0), scale)


@pointwise("_standard_gamma_grad", accepts=dtypes.FULL_FLOATS)
def standard_gamma_grad(alpha: Array, sample: Array, /) -> Array:
    """How a draw moves with the shape while its quantile stays fixed."""
    return lax.random_gamma_grad(*jnp.broadcast_arrays(alpha, sample))


@jax.custom_jvp
def _reparameterised(alpha: Array, sample: Array) -> Array:
    return sample


_reparameterised.defjvps(lambda change, out, alpha, sample: change * standard_gamma_grad(alpha, sample), None)


@kernel("_gamma_of(Tensor alpha, Tensor sample) -> Tensor", node="StandardGammaBackward0")
def gamma_of(alpha: Array, sample: Array, /) -> Array:
    return _reparameterised(alpha, jnp.fmax(cast(sample, alpha.dtype), jnp.finfo(alpha.dtype).tiny))


@composite("_standard_gamma")
def standard_gamma(self: Tensor, generator: Generator | None) -> Tensor:
    check_dtype("_standard_gamma", self.dtype, dtypes.FULL_FLOATS)
    return aten._gamma_of(self, _gamma(generator, self))


@kernel("_shares(Tensor sample, ScalarType dtype) -> Tensor")
def shares(sample: Array, /, dtype: Any) -> Array:
    """Each value's share of its row, kept strictly between 0 and 1."""
    sample = jnp.maximum(sample, jnp.finfo(sample.dtype).tiny)
    found = cast(sample / sample.sum(-1 if sample.ndim else None, keepdims=True), dtype)
    info = jnp.finfo(found.dtype)
    return jnp.clip(found, info.tiny, 1 - info.epsneg)


@composite("_sample_dirichlet")
def sample_dirichlet(self: Tensor, generator: Generator | None) -> Tensor:
    check_dtype("_sample_dirichlet", self.dtype, dtypes.FULL_FLOATS)
    return aten._shares(_gamma(generator, self), self.dtype)
