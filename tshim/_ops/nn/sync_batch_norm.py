"""Batch normalisation in stages, between which several processes can pool their sums."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes, sizes
from tshim._ops.helpers import Array, Scalar
from tshim._ops.nn.batch_norm import blended, by_channel, other_than_channel
from tshim._ops.nn.common import Call, widened
from tshim._ops.nn.moments import moments
from tshim._registry import kernel, layouts


def _check(call: Call) -> None:
    sizes.wrap_dim(1, call["x"].ndim)


_STAGE: dict[str, Any] = {"check": _check, "accepts": dtypes.FLOATS}


@kernel("batch_norm_stats", **_STAGE)
def batch_norm_stats(x: Array, /, eps: float) -> tuple[Array, Array]:
    found = moments(widened(x), other_than_channel(x))
    return found.mean.ravel(), found.rstd(eps).ravel()


@kernel("batch_norm_elemt", **_STAGE, layout=layouts.like_first)
def batch_norm_elemt(x: Array, /, weight: Any, bias: Any, mean: Array, invstd: Array, eps: float) -> Array:
    """`invstd` already includes `eps`."""
    y = (widened(x) - by_channel(mean, x)) * by_channel(invstd if weight is None else invstd * weight, x)
    return (y if bias is None else y + by_channel(bias, x)).astype(x.dtype)


@kernel(
    *("batch_norm_gather_stats", "batch_norm_gather_stats_with_counts"),
    **_STAGE,
    dynamic=("momentum",),
    writes=("running_mean", "running_var"),
)
def batch_norm_gather_stats(
    x: Array,
    /,
    mean: Array,
    invstd: Array,
    running_mean: Array | None,
    running_var: Array | None,
    momentum: Scalar,
    eps: float,
    count: int = 0,
    counts: Array | None = None,
) -> tuple[Any, ...]:
    """Pool the (processes, channels) statistics of `batch_norm_stats`, each taken over `counts` values."""
    shares = (jnp.full(mean.shape[0], count) if counts is None else counts).astype(mean.dtype)[:, None]
    total = shares.sum()
    pooled = (shares * mean).sum(0) / total
    spread = jnp.where(shares == 0, 0, shares * (invstd**-2 - eps + jnp.square(mean - pooled))).sum(0)
    updates = blended(running_mean, pooled, momentum), blended(running_var, spread / (total - 1), momentum)
    return pooled, lax.rsqrt(spread / total + eps), *updates


@kernel("batch_norm_backward_reduce", **_STAGE)
def batch_norm_backward_reduce(
    grad: Array, x: Array, /, mean: Array, invstd: Array, weight: Any, input_g: bool, weight_g: bool, bias_g: bool
) -> tuple[Any, ...]:
    """The two sums that the input's gradient needs, and the gradients of the weight and the bias."""
    axes, dtype = other_than_channel(x), mean.dtype if weight is None else weight.dtype
    plain, centred = widened(grad).sum(axes), (widened(grad) * (widened(x) - by_channel(mean, x))).sum(axes)
    return (
        *((plain, centred) if input_g else (None, None)),
        (centred * invstd).astype(dtype) if weight_g else None,
        plain.astype(dtype) if bias_g else None,
    )


@kernel("batch_norm_backward_elemt", **_STAGE, layout=layouts.like_first)
def batch_norm_backward_elemt(
    grad: Array, x: Array, /, mean: Array, invstd: Array, weight: Any, sum_dy: Array, sum_dy_xmu: Array, count: Array
) -> Array:
    total = count.sum().astype(sum_dy.dtype)
    slope = by_channel(jnp.square(invstd) * sum_dy_xmu / total, x)
    free = widened(grad) - by_channel(sum_dy / total, x) - (widened(x) - by_channel(mean, x)) * slope
    return (free * by_channel(invstd if weight is None else invstd * weight, x)).astype(x.dtype)
