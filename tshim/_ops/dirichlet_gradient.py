"""The pathwise derivative of a Dirichlet draw."""

import jax.numpy as jnp
from jax.scipy import special

from tshim._core import dtypes
from tshim._ops.helpers import Array
from tshim._registry import pointwise


@pointwise("_dirichlet_grad", accepts=dtypes.FULL_FLOATS, differentiable=False)
def dirichlet_grad(sample: Array, alpha: Array, total: Array, /) -> Array:
    """How a draw from Beta(alpha, total - alpha) moves with alpha at a fixed quantile, divided by 1 - sample."""
    x, a, b = sample.astype(float), alpha.astype(float), total.astype(float) - alpha

    def cdf(a: Array) -> Array:
        """Up to a constant. The nearer tail is the one that keeps its digits."""
        return jnp.where(x * total < alpha, special.betainc(a, b, x), -special.betainc(b, a, 1 - x))

    # JAX has no derivative of the incomplete beta function in its parameters.
    step = 1e-4 * jnp.minimum(a, jnp.sqrt(a))
    slope = (cdf(a + step) - cdf(a - step)) / (2 * step)
    return (-slope * jnp.exp(special.betaln(a, b) - (a - 1) * jnp.log(x) - b * jnp.log1p(-x))).astype(sample.dtype)
