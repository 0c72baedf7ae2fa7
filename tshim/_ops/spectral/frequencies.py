"""The frequencies of a transform's bins, and moving the zero frequency to the middle and back."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from tshim._core import sizes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar
from tshim._ops.spectral.windows import float_types
from tshim._registry import aten, composite, kernel


def _frequencies(name: str, bins: Array, n: int, spacing: Scalar, dtype: Any) -> Array:
    dtype, wide = float_types(name, dtype)
    return (bins.astype(wide) * (1 / (n * jnp.asarray(spacing))).astype(wide)).astype(dtype)


@kernel("fft_fftfreq", dynamic=("d",))
def fftfreq(n: int, /, d: Scalar, dtype: Any) -> Array:
    sizes.check_sizes([n])
    bins = jnp.arange(n)
    return _frequencies("fftfreq", jnp.where(bins < (n + 1) // 2, bins, bins - n), n, d, dtype)


@kernel("fft_rfftfreq", dynamic=("d",))
def rfftfreq(n: int, /, d: Scalar, dtype: Any) -> Array:
    sizes.check_sizes([n])
    return _frequencies("rfftfreq", jnp.arange(n // 2 + 1), n, d, dtype)


def _rolled_halfway(x: Tensor, dim: Sequence[int] | None, round_up: bool) -> Tensor:
    dims = list(range(x.ndim)) if dim is None else [sizes.wrap_dim(axis, x.ndim) for axis in dim]
    if not dims:
        raise RuntimeError("fftshift and ifftshift need at least one dimension to shift")
    return aten.roll(x, [(x.shape[axis] + round_up) // 2 for axis in dims], dims)


@composite("fft_fftshift")
def fftshift(x: Tensor, /, dim: Sequence[int] | None) -> Tensor:
    return _rolled_halfway(x, dim, False)


@composite("fft_ifftshift")
def ifftshift(x: Tensor, /, dim: Sequence[int] | None) -> Tensor:
    return _rolled_halfway(x, dim, True)
