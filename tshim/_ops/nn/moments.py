"""The mean and variance that every normalisation starts from, arranged so that their derivative is cheap."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._ops.by_products import kept
from tshim._ops.helpers import Array
from tshim._ops.multiplying import on_cpu
from tshim._ops.slopes import with_slope


class Moments(NamedTuple):
    """`x - mean` is `centred - drift`, where `centred` is x less a constant, and `drift` is zero but for its gradient.

    Derivatives of every order are exact, and the backward pass needs only two sums over x.
    """

    centred: Array
    drift: Array
    mean: Array
    variance: Array

    def rstd(self, eps: float) -> Array:
        return lax.rsqrt(self.variance + eps)

    def scaled(self, scale: Array, bias: Array | None) -> Array:
        """`(x - mean) * scale + bias`, for a scale and bias that are much smaller than x."""
        shift = -self.drift * scale
        return self.centred * scale + (shift if bias is None else shift + bias)


def _copies(count: int, *statistics: Array) -> list[tuple[Array, ...]]:
    """Small arrays that XLA takes for different ones.

    On the CPU it would store `x - mean` for several readers to share, which costs more than each working it out.
    """
    copies = [statistics] * count
    return lax.optimization_barrier(copies) if on_cpu() else copies


def moments(x: Array, axes: tuple[int, ...]) -> Moments:
    mean = kept(x.mean(axes, keepdims=True))
    pivot, for_value, for_slope = (each for (each,) in _copies(3, mean))
    mean_square = kept(jnp.square(lax.stop_gradient(x) - for_value).mean(axes, keepdims=True))
    mean_square = with_slope(
        lambda dx, x, c: 2 * ((x - c) * dx).mean(axes, keepdims=True), mean_square, x, x, for_slope
    )
    mean = with_slope(lambda dx: dx.mean(axes, keepdims=True), mean, x)
    drift = mean - pivot
    return Moments(x - pivot, drift, mean, mean_square - jnp.square(drift))


def standardized(x: Array, axes: tuple[int, ...], eps: float) -> tuple[Array, Array]:
    """`(x - mean) * rstd` and `rstd`, for a scale that varies along the same axes."""
    mean = kept(x.mean(axes, keepdims=True))
    variance = jnp.square(lax.stop_gradient(x) - mean).mean(axes, keepdims=True)
    return _standardized(axes, x, mean, kept(lax.rsqrt(variance + eps)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _standardized(axes: tuple[int, ...], x: Array, mean: Array, rstd: Array) -> tuple[Array, Array]:
    """The statistics are x's own, and so change with it."""
    return (x - mean) * rstd, rstd


@_standardized.defjvp
def _standardized_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Any, Any]:
    results, (y, rstd) = (_standardized(axes, primals[0], *copy) for copy in _copies(2, *primals[1:]))
    scaled = tangents[0] * rstd
    along = (y * scaled).mean(axes, keepdims=True)
    return results, (scaled - scaled.mean(axes, keepdims=True) - y * along, -rstd * along)


def statistics_dtype(x: Array, *parameters: Array | None) -> Any:
    """The dtype that the parameters share: the input's own, or float32 beside a 16-bit input."""
    found, given = dtypes.from_numpy(x.dtype), {dtypes.from_numpy(p.dtype) for p in parameters if p is not None}
    if given <= {found}:
        return x.dtype
    if found in dtypes.HALVES and given == {dtypes.float32}:
        return dtypes.float32.numpy
    raise RuntimeError(
        f"mixed dtype: the parameters are {' and '.join(sorted(d.label for d in given))} for a {found.label} input. "
        "They must all have the input's dtype, or all be Float beside a 16-bit input."
    )
