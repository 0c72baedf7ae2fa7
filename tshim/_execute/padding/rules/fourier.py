"""Fourier transforms. One whose length is an argument is a convolution with a chirp, as Bluestein showed."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core.sizes import is_symbolic
from tshim._execute.padding import arrays
from tshim._execute.padding.evaluation import Equation, rule
from tshim._ops.helpers import Array


def _transformed(x: Array, axis: int, length: arrays.Size, inverse: bool) -> Array:
    """The transform of the first `length` elements along an axis of a complex array."""
    if type(length) is int:
        return (jnp.fft.ifft if inverse else jnp.fft.fft)(x, axis=axis)
    x, room = jnp.moveaxis(x, axis, -1), x.shape[axis]
    # The distances from the start and, in the second half, from the end.
    steps = jnp.minimum(jnp.arange(2 * room), 2 * room - jnp.arange(2 * room))
    real = np.finfo(x.dtype).dtype
    angles = ((steps * steps + length) % (2 * length) - length).astype(real) * (math.pi / length.astype(real))
    chirp = lax.complex(jnp.cos(angles), jnp.sin(angles) if inverse else -jnp.sin(angles))
    spectrum = jnp.fft.fft(arrays.masked(x * chirp[:room], {x.ndim - 1: length}, 0), 2 * room)
    found = jnp.fft.ifft(spectrum * jnp.fft.fft(chirp.conj()))[..., :room] * chirp[:room]
    return jnp.moveaxis(found / length.astype(real) if inverse else found, -1, axis)


@rule("fft")
def fft(call: Equation, x: Array) -> Any:
    kind, lengths = call.params["fft_type"], call.params["fft_lengths"]
    if not any(map(is_symbolic, lengths)):
        return call.bind(x)
    call.require(kind in (lax.FftType.FFT, lax.FftType.IFFT), "the length of a real signal")
    for axis, length in enumerate(lengths, x.ndim - len(lengths)):
        x = _transformed(x, axis, call.sizes.true(length), kind == lax.FftType.IFFT)
    return x
