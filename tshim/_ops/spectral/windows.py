"""The window operators. A periodic window is the symmetric one of one more point, without its last."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._ops.helpers import Array
from tshim._registry import kernel


def float_types(name: str, dtype: Any) -> tuple[Any, Any]:
    """The dtype of a factory's result, and the one to compute it in."""
    found = dtypes.get_default_dtype() if dtype is None else dtypes.from_numpy(dtype)
    if found not in dtypes.FLOATS:
        error = RuntimeError if found.kind < dtypes.FLOATING else NotImplementedError
        raise error(f"{name} expects floating point dtypes, but got {found}")
    return found.numpy, np.float32 if found in dtypes.HALVES else found.numpy


def _window(name: str, length: int, periodic: bool, dtype: Any, curve: Callable[[Array, int], Array]) -> Array:
    """`curve` takes the positions, and the last position of the symmetric window."""
    dtype, wide = float_types(name, dtype)
    if length < 0:
        raise RuntimeError(f"{name} requires non-negative window_length, but got {length}")
    if length <= 1:
        return jnp.ones(length, dtype)
    return curve(jnp.arange(length, dtype=wide), length if periodic else length - 1).astype(dtype)


def _raised_cosine(alpha: float, beta: float) -> Callable[[Array, int], Array]:
    return lambda n, last: alpha - beta * jnp.cos(n * (2 * math.pi / last))


@kernel("hann_window")
def hann(length: int, /, dtype: Any, periodic: bool = True) -> Array:
    return _window("hann_window", length, periodic, dtype, _raised_cosine(0.5, 0.5))


@kernel("hamming_window")
def hamming(length: int, /, dtype: Any, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46) -> Array:
    return _window("hamming_window", length, periodic, dtype, _raised_cosine(alpha, beta))


@kernel("blackman_window")
def blackman(length: int, /, dtype: Any, periodic: bool = True) -> Array:
    def curve(n: Array, last: int) -> Array:
        angle = n * (2 * math.pi / last)
        return 0.08 * jnp.cos(2 * angle) - 0.5 * jnp.cos(angle) + 0.42

    return _window("blackman_window", length, periodic, dtype, curve)


@kernel("bartlett_window")
def bartlett(length: int, /, dtype: Any, periodic: bool = True) -> Array:
    return _window("bartlett_window", length, periodic, dtype, lambda n, last: jnp.minimum(n, last - n) * (2 / last))


@kernel("kaiser_window")
def kaiser(length: int, /, dtype: Any, periodic: bool = True, beta: float = 12.0) -> Array:
    def curve(n: Array, last: int) -> Array:
        height = jnp.sqrt(n * (last - n)) * (2 / last)
        return jnp.i0(beta * height) / jnp.i0(jnp.asarray(beta, n.dtype))

    return _window("kaiser_window", length, periodic, dtype, curve)
