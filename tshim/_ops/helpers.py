"""What kernels of every family need: checks on values, exact division, and index types."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core.casting import on_host
from tshim._core.sizes import equal, wrap_dims
from tshim._core.state import state

# A JAX value, or a NumPy array on the host lane.
Array: TypeAlias = Any
# A Python number, or a 0-d array that stands for one.
Scalar: TypeAlias = Any


class Check(NamedTuple):
    ok: Array
    error: type[Exception]
    message: str
    shown: tuple[Any, ...]
    harmless: bool
    at_once: bool


def require(
    ok: Array, error: type[Exception], message: str, *shown: Any, harmless: bool = False, at_once: bool = False
) -> None:
    """Raise `error` unless the 0-d `ok` is true, and leave the operands as they were.

    One or two integers in `shown` fill the `{}` in the message. XLA computes `ok` beside the results. An accelerator
    reports it with the next value that is read, or `at_once` for an error that programs catch in order to go on.
    `harmless` says that the kernel writes nothing where the flag from `require_within` is false. Call this in the
    kernel's own body, never inside `lax.scan`, `vmap` or a `custom_jvp`.
    """
    if on_host(ok):
        if not ok:
            raise error(message.format(*map(int, shown)))
    elif state.checks is not None:
        state.checks.append(Check(ok, error, message, shown, harmless, at_once))


def require_within(
    xp: Any, index: Array, low: int, high: int, error: type[Exception], message: str, harmless: bool = False
) -> Array:
    """`require` that `low <= index < high` everywhere, and give that flag. The message's `{}` is an offending index."""
    if index.size == 0:
        return np.True_
    least, most = index.min().astype(index_dtype(xp)), index.max().astype(index_dtype(xp))
    ok = (least >= low) & (most < high)
    require(ok, error, message, xp.where(least < low, least, most), harmless=harmless)
    return ok & state.gate if harmless and state.gate is not None else ok


def editable(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """On the host lane: the array itself if the call is in place and it `scatters`, or else a copy to write to."""
    return array if array is state.scratch else array.copy()


def index_dtype(xp: Any = jnp) -> np.dtype[Any]:
    """int64, or int32 inside a user's 32-bit transform."""
    return np.dtype(np.int64) if xp is np else jax.dtypes.canonicalize_dtype(np.int64)


def conformed(x: Array, shape: Sequence[int]) -> Array:
    """In a padded kernel: `x` with this shape, if its own is the same in other symbols. Otherwise `x` as it is."""
    if state.hint is None or x.shape == tuple(shape) or x.ndim != len(shape) or not all(map(equal, x.shape, shape)):
        return x
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, new - old, 0) for old, new in zip(x.shape, shape, strict=True)])


def in_whole_chunks(x: Array, axis: int, rows: int) -> Array:
    """`x` with this axis filled up to a multiple of `rows`, and split: the chunks first, and the rows in its place."""
    axis, chunks = axis % x.ndim, (x.shape[axis] + rows - 1) // rows
    widths = [(0, chunks * rows - size if n == axis else 0, 0) for n, size in enumerate(x.shape)]
    x = lax.pad(x, jnp.zeros((), x.dtype), widths)
    return jnp.moveaxis(x.reshape(*x.shape[:axis], chunks, rows, *x.shape[axis + 1 :]), axis, 0)


def from_whole_chunks(chunks: Array, axis: int, length: int) -> Array:
    """Undoes `in_whole_chunks`."""
    axis %= chunks.ndim - 1
    x = lax.collapse(jnp.moveaxis(chunks, 0, axis), axis, axis + 2)
    widths = [(0, length - size if n == axis else 0, 0) for n, size in enumerate(x.shape)]
    return lax.pad(x, jnp.zeros((), x.dtype), widths)


def is_constant(value: Scalar, constant: Any) -> bool:
    """Whether a Scalar arrived as this Python number. See `Kernel.special`."""
    return type(value) in (bool, int, float) and value == constant


def axes_of(dim: int | Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    """The checked axes that a reduction's `dim` means. None and an empty list mean all."""
    dims = (dim,) if isinstance(dim, int) else dim
    return tuple(range(ndim)) if not dims else wrap_dims(dims, ndim)[:ndim]


def divide(a: Array, b: Array) -> Array:
    """`a / b`, correctly rounded. XLA would multiply by the reciprocal of a constant or broadcast divisor."""
    return a / b if on_host(a) and on_host(b) else _divide(*jnp.broadcast_arrays(a, b))


@jax.custom_jvp
def _divide(a: Array, b: Array) -> Array:
    # A divisor that depends on the dividend is left alone, and unlike a barrier this still fuses.
    return a / jnp.where(a != a, a, b)


_divide.defjvps(lambda da, quotient, a, b: da / b, lambda db, quotient, a, b: -db * (quotient / b))
