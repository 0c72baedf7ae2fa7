"""The discrete Fourier transforms. Each of the 18 public ones is a `Kind`, in one direction, over some dimensions."""

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes, sizes, strides
from tshim._core.casting import cast, kind_of
from tshim._core.sizes import Shape
from tshim._core.spec import Spec
from tshim._ops.helpers import Array
from tshim._ops.linalg.common import refusing
from tshim._registry import kernel

# How `_fft_c2c` and its kin say what a result is divided by: 1, the root of the number of points, or that number.
UNSCALED, BY_ROOT, BY_COUNT = range(3)


class Kind(enum.Enum):
    C2C = "complex to complex"
    R2C = "real to the first half of a Hermitian signal"
    C2R = "the first half of a Hermitian signal to real"


class Signal(NamedTuple):
    """The transformed dimensions, and the number of points in each."""

    dims: tuple[int, ...]
    lengths: Shape


def _resized(x: Array, dims: Sequence[int], lengths: Sequence[int]) -> Array:
    for dim, length in zip(dims, lengths, strict=True):
        x = lax.pad(
            x, jnp.zeros((), x.dtype), [(0, length - x.shape[dim] if n == dim else 0, 0) for n in range(x.ndim)]
        )
    return x


def _input_lengths(kind: Kind, signal: Signal) -> Shape:
    return (*signal.lengths[:-1], signal.lengths[-1] // 2 + 1) if kind is Kind.C2R else signal.lengths


def _power(count: int, exponent: float, like: Array) -> Any:
    return (jnp.asarray(count).astype(np.finfo(like.dtype).dtype) if sizes.is_symbolic(count) else count) ** exponent


def transform(x: Array, kind: Kind, signal: Signal, forward: bool, scaling: int) -> Array:
    """`x` must be of a floating or complex dtype. `forward` is the negative sign in the exponent."""
    if scaling not in (UNSCALED, BY_ROOT, BY_COUNT):
        raise RuntimeError(f"Unsupported normalization type {scaling}")
    x = _resized(x, signal.dims, _input_lengths(kind, signal))
    x = x if kind is Kind.R2C else x.astype(jnp.promote_types(x.dtype, np.complex64))
    if not signal.dims:
        return x
    if x.size == 0:
        raise RuntimeError(f"cannot take the FFT of an empty tensor of shape {list(x.shape)}")
    *others, last = signal.dims
    if kind is not Kind.C2C and any(map(sizes.is_symbolic, signal.lengths)):
        return _as_complex(x, kind, signal, forward, scaling)
    # JAX goes from real only forward, and to real only backward. Conjugation turns the direction round.
    if kind is Kind.R2C:
        x = jnp.fft.rfftn(x, axes=signal.dims)
        x = x if forward else x.conj()
    elif kind is Kind.C2R:
        x = x.conj() if forward else x
        x = jnp.fft.ifftn(x, axes=others, norm="forward") if others else x
        x = jnp.fft.irfft(x, signal.lengths[-1], last, norm="forward")
    else:
        x = jnp.fft.fftn(x, axes=signal.dims) if forward else jnp.fft.ifftn(x, axes=signal.dims, norm="forward")
    return x if scaling == UNSCALED else x * _power(math.prod(signal.lengths), -scaling / 2, x)


def _as_complex(x: Array, kind: Kind, signal: Signal, forward: bool, scaling: int) -> Array:
    """JAX's derivatives of the real transforms take every symbolic length to be odd."""
    last, length = signal.dims[-1], signal.lengths[-1]
    if kind is Kind.R2C:
        return _resized(transform(x, Kind.C2C, signal, forward, scaling), [last], [length // 2 + 1])
    # Each frequency but the first and the middle one stands for its mirror image too.
    places = lax.broadcasted_iota(int, x.shape, last)
    return transform(jnp.where(2 * places % length == 0, x, 2 * x), Kind.C2C, signal, forward, scaling).real


def _memory_order(order: list[int], passes: Sequence[Sequence[int]]) -> list[int]:
    """Each pass of PyTorch's FFT moves the dimensions that it transforms innermost, and keeps the order otherwise."""
    for dims in passes:
        order = sorted(order, key=lambda dim: dim in dims)
    return order


def _strides(x: Spec, shape: Shape, kind: Kind, signal: Signal, forward: bool) -> Shape:
    padded = any(sizes.less(x.shape[d], n) for d, n in zip(signal.dims, _input_lengths(kind, signal), strict=True))
    order = list(strides.by_stride(x.strides))
    if padded:
        order = list(
            strides.CHANNELS_LAST[x.ndim] if strides.looks_channels_last(x.shape, x.strides) else range(x.ndim)
        )
    others, last = signal.dims[:-1], signal.dims[-1:]
    if kind is Kind.C2C:
        return strides.in_order(shape, _memory_order(order, [signal.dims]))
    passes = [last, others] if kind is Kind.R2C and not forward else [others, last]
    return strides.in_order(shape, _memory_order(order, passes))


def _dims(dim: Sequence[int], ndim: int) -> tuple[int, ...]:
    if dim and ndim == 0:
        raise IndexError(f"Dimension specified as {dim[0]} but tensor has no dimensions")
    return sizes.wrap_dims(dim, ndim)


def _signal(name: str, kind: Kind, shape: Shape, size: Any, dim: Any) -> Signal:
    """What the arguments `n` or `s`, and `dim`, mean."""
    several = not isinstance(dim, int)
    if not several:
        size, dim = None if size is None else (size,), (dim,)
    if dim is None:
        if size is not None and len(size) > len(shape):
            raise RuntimeError(f"{name}: got {len(size)} sizes for a tensor of {len(shape)} dimensions")
        dim = range(0 if size is None else len(shape) - len(size), len(shape))
    dims = _dims(dim, len(shape))
    if size is not None and len(size) != len(dims):
        raise RuntimeError(f"{name}: the sizes {list(size)} and the dims {list(dim)} must have the same length")
    if not dims and kind is not Kind.C2C:
        raise RuntimeError(f"{name} must transform at least one axis")
    lengths = [shape[axis] for axis in dims]
    if several and any(lengths[n] == 0 and (size is None or size[n] == -1) for n in range(len(dims))):
        raise RuntimeError(f"{name}: Invalid number of data points (0) specified")
    if kind is Kind.C2R:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if size is not None:
        lengths = [own if several and given == -1 else given for own, given in zip(lengths, size, strict=True)]
    for length in lengths:
        if sizes.less(length, 1):
            raise RuntimeError(f"{name}: Invalid number of data points ({length}) specified")
    return Signal(dims, tuple(lengths))


def _scaling(norm: str | None, inverse: bool) -> int:
    if norm not in (None, "backward", "forward", "ortho"):
        raise RuntimeError(f"Invalid normalization mode: {norm!r}. Choose 'backward', 'forward' or 'ortho'.")
    return BY_ROOT if norm == "ortho" else BY_COUNT if (norm == "forward") != inverse else UNSCALED


def _define(name: str, kind: Kind) -> None:
    inverse = name.startswith("i")

    def layout(call: dict[str, Any], shape: Shape, position: int) -> Shape:
        x = call["x"]
        return _strides(x, shape, kind, _signal(name, kind, x.shape, call["size"], call["dim"]), not inverse)

    def node(call: dict[str, Any]) -> str:
        real = name == "fft" and not call["x"].dtype.is_complex
        return f"Fft{'R2C' if real else kind.name}Backward0"

    @kernel(
        f"fft_{name}", accepts=dtypes.STANDARD, check=refusing(name, dtypes.HALVES), layout=layout, node=node, saves=()
    )
    def public(x: Array, size: Any, dim: Any, norm: str | None, /) -> Array:
        if kind is Kind.R2C and jnp.iscomplexobj(x):
            raise RuntimeError(f"{name} expects a real input tensor, but got {x.dtype}")
        if kind_of(x) < dtypes.FLOATING:
            x = cast(x, dtypes.get_default_dtype().numpy)
        return transform(x, kind, _signal(name, kind, x.shape, size, dim), not inverse, _scaling(norm, inverse))


for _name, _kind in {
    "fft": Kind.C2C,
    "ifft": Kind.C2C,
    "rfft": Kind.R2C,
    "irfft": Kind.C2R,
    "hfft": Kind.C2R,
    "ihfft": Kind.R2C,
}.items():
    for _suffix in ("", "2", "n"):
        _define(_name + _suffix, _kind)


def _whole(shape: Shape, dim: Sequence[int]) -> Signal:
    dims = _dims(dim, len(shape))
    return Signal(dims, tuple(shape[axis] for axis in dims))


def _primitive_layout(call: dict[str, Any], shape: Shape, position: int) -> Shape:
    x, halved = call["x"], call.get("onesided") or "last_dim_size" in call
    return _strides(x, shape, Kind.R2C if halved else Kind.C2C, _whole(x.shape, call["dim"]), True)


@kernel("_fft_c2c", accepts=dtypes.COMPLEXES, layout=_primitive_layout)
def fft_c2c(x: Array, /, dim: Sequence[int], normalization: int, forward: bool) -> Array:
    return transform(x, Kind.C2C, _whole(x.shape, dim), forward, normalization)


@kernel("_fft_r2c", accepts=dtypes.FULL_FLOATS, layout=_primitive_layout)
def fft_r2c(x: Array, /, dim: Sequence[int], normalization: int, onesided: bool) -> Array:
    signal = _signal("_fft_r2c", Kind.R2C, x.shape, None, dim)
    return transform(x, Kind.R2C if onesided else Kind.C2C, signal, True, normalization)


@kernel("_fft_c2r", accepts=dtypes.COMPLEXES, layout=_primitive_layout)
def fft_c2r(x: Array, /, dim: Sequence[int], normalization: int, last_dim_size: int) -> Array:
    signal = _signal("_fft_c2r", Kind.C2R, x.shape, [*(-1 for _ in dim[1:]), last_dim_size], dim)
    return transform(x, Kind.C2R, signal, False, normalization)
