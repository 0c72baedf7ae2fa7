"""The mean and variance that every normalisation starts from, arranged so that their derivative is cheap."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._ops.helpers import Array
from tshim._ops.multiplying import on_cpu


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


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _mean_square(x: Array, pivots: tuple[Array, Array], axes: tuple[int, ...]) -> Array:
    """About a constant, of which one copy is for the derivative."""
    return jnp.square(x - pivots[0]).mean(axes, keepdims=True)


@_mean_square.defjvp
def _mean_square_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, pivots = primals
    return _mean_square(x, pivots, axes), 2 * ((x - pivots[1]) * tangents[0]).mean(axes, keepdims=True)


def moments(x: Array, axes: tuple[int, ...]) -> Moments:
    mean = x.mean(axes, keepdims=True)
    pivot, *others = (each for (each,) in _copies(3, lax.stop_gradient(mean)))
    drift = mean - pivot
    return Moments(x - pivot, drift, mean, _mean_square(x, tuple(others), axes) - jnp.square(drift))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def standardized(x: Array, axes: tuple[int, ...], eps: float) -> tuple[Array, Array]:
    """`(x - mean) * rstd` and `rstd`, for a scale that varies along the same axes."""
    centred = x - x.mean(axes, keepdims=True)
    rstd = lax.rsqrt(jnp.square(centred).mean(axes, keepdims=True) + eps)
    return centred * rstd, rstd


@standardized.defjvp
def _standardized_jvp(axes: tuple[int, ...], eps: float, primals: Any, tangents: Any) -> tuple[Any, Any]:
    (x,), ((mean,),) = primals, _copies(1, primals[0].mean(axes, keepdims=True))
    rstd = lax.rsqrt(jnp.square(x - mean).mean(axes, keepdims=True) + eps)
    copies = _copies(2, mean, rstd)
    (result, y), rstd = ((x - own_mean) * own_rstd for own_mean, own_rstd in copies), copies[1][1]
    scaled = tangents[0] * rstd
    along = (y * scaled).mean(axes, keepdims=True)
    return (result, rstd), (scaled - scaled.mean(axes, keepdims=True) - y * along, -rstd * along)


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
