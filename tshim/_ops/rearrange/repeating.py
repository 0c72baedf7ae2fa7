"""Repeating a whole tensor, or each of its elements."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.sizes import Shape, less, wrap_dim
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, index_dtype, require
from tshim._registry import Host, aten, composite, kernel


@kernel("repeat", host=Host.MOVES)
def repeat(xp: Any, x: Array, /, repeats: Shape) -> Array:
    if len(repeats) < x.ndim:
        raise RuntimeError(f"repeat(): {len(repeats)} repeats are too few for a tensor of {x.ndim} dimensions")
    if any(less(count, 0) for count in repeats):
        raise RuntimeError(f"repeat(): the repeats {list(repeats)} would give a negative dimension")
    pairs = list(zip(repeats, (1,) * (len(repeats) - x.ndim) + x.shape, strict=True))
    spaced = x.reshape([length for _, size in pairs for length in (1, size)])
    spread = xp.broadcast_to(spaced, [length for pair in pairs for length in pair])
    return spread.reshape([count * size for count, size in pairs])


@composite("tile")
def tile(self: Tensor, dims: Shape) -> Tensor:
    return aten.repeat(self, (1,) * (self.ndim - len(dims)) + dims)


def run_numbers(xp: Any, lengths: Array, total: int) -> Array:
    """0 as often as the first length says, then 1, and so on. The lengths add up to `total`."""
    numbers = xp.arange(lengths.shape[0], dtype=lengths.dtype)
    if xp is np:
        return np.repeat(numbers, lengths)
    if total == 0 or lengths.size == 0:
        return jnp.zeros(total, lengths.dtype)
    return jnp.repeat(numbers, lengths, total_repeat_length=total)


@kernel("_run_numbers(Tensor lengths, SymInt total) -> Tensor", accepts=(dtypes.int32, dtypes.int64), host=Host.MOVES)
def checked_run_numbers(xp: Any, lengths: Array, /, total: int) -> Array:
    require(xp.all(lengths >= 0), RuntimeError, "repeats can not be negative")
    found = lengths.sum(dtype=index_dtype(xp))
    require(found == total, RuntimeError, "repeat_interleave: output_size must be the sum of the repeats, {}", found)
    return run_numbers(xp, lengths, total)


@composite("repeat_interleave.Tensor")
def repeated_indices(repeats: Tensor, output_size: int | None) -> Tensor:
    if repeats.ndim != 1:
        raise RuntimeError(f"repeat_interleave only accept 1D vector as repeat, not the shape {list(repeats.shape)}")
    if output_size is None and repeats.is_meta:
        raise RuntimeError("cannot repeat_interleave a meta tensor without output_size")
    return aten._run_numbers(repeats, max(int(repeats.sum()), 0) if output_size is None else output_size)


@composite("repeat_interleave.self_Tensor")
def repeat_each_by(self: Tensor, repeats: Tensor, dim: int | None, output_size: int | None) -> Tensor:
    if dim is None:
        self, dim = self.flatten(), 0
    size = self.size(dim)
    if repeats.shape in ((), (1,)):
        repeats = repeats.expand(size)
    elif repeats.shape != (size,):
        raise RuntimeError(f"repeats must have the same size as input along dim, {size}, not {list(repeats.shape)}")
    return aten.index_select(self, dim, repeated_indices(repeats, output_size))


@kernel("repeat_interleave.self_int", host=Host.MOVES)
def repeat_each(xp: Any, x: Array, /, repeats: int, dim: int | None, output_size: int | None) -> Array:
    if less(repeats, 0):
        raise RuntimeError(f"Repeats must be non-negative, not {repeats}")
    if dim is None:
        x, dim = x.reshape(-1), 0
    if x.ndim == 0:
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    dim = wrap_dim(dim, x.ndim)
    before, size, after = x.shape[:dim], x.shape[dim], x.shape[dim + 1 :]
    if output_size is not None and output_size != size * repeats:
        raise RuntimeError(f"repeat_interleave: output_size must be {size * repeats}, not {output_size}")
    spread = xp.broadcast_to(xp.expand_dims(x, dim + 1), (*before, size, repeats, *after))
    return spread.reshape((*before, size * repeats, *after))
