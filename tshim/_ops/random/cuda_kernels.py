"""The draws that have a kernel of their own in PyTorch for CUDA, and so their own way through its stream."""

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes, philox, strides
from tshim._core.casting import cast
from tshim._core.device import target
from tshim._core.generator import Generator
from tshim._core.sizes import Shape, largest
from tshim._core.spec import Spec, spec_of
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._core.window import to_logical
from tshim._ops.helpers import Array, Scalar, require
from tshim._ops.random import grids
from tshim._ops.random.grids import Strided, Vectors, blocks_at, ceil_div, threads_for
from tshim._ops.random.keys import philox_key
from tshim._ops.random.laws import check_dtype
from tshim._ops.random.sources import SINGLE, Lane, working
from tshim._registry import aten, kernel, layouts

# The most that a thread of dropout loads at once.
_VECTOR_BYTES = 16
# `bernoulli` of a tensor moves the generator this far, whatever the size.
_COIN_BLOCKS = 3
# `multinomial` gives each row whole groups of this many threads, and has threads for so many rows.
_ROW_GROUP, _MOST_ROWS = 128, 65535


def _vector_width(input: Tensor) -> int:
    """How many neighbours in memory a thread of dropout takes. They must be aligned, and leave none over."""
    spec = input._spec
    width = math.gcd(_VECTOR_BYTES // spec.dtype.itemsize, spec.numel) if spec.dense else 1
    return math.gcd(width, input._offset if state.trace is None else state.trace.offset_modulo(input, width))


def dropout(input: Tensor, keep: float, generator: Generator | None) -> tuple[Tensor, Tensor]:
    """The result, and the mask of the elements that were kept, each with the probability `keep`."""
    spec = input._spec
    check_dtype("fused_dropout", spec.dtype, dtypes.FLOATS)
    if input._storage.sharding is not None:
        # Only an elementwise operator keeps the way in which a DTensor is divided.
        ones = aten.empty_strided(spec.shape, spec.preserved_strides(), dtype=spec.dtype, device=spec.device).fill_(1)
        factors, mask = dropout(ones, keep, generator)
        return input * factors, mask
    width = _vector_width(input)
    key = philox_key(spec.device, generator, Strided(spec.numel, threads_for(spec.numel, spec.device)).blocks)
    return aten._cuda_dropout(input, key, keep, width)  # type: ignore[no-any-return]


@kernel(
    "_cuda_dropout(Tensor input, Tensor key, Scalar keep, int width) -> (Tensor, Tensor)",
    layout=layouts.like_first,
    node="NativeDropoutBackward0",
)
def cuda_dropout(x: Array, key: Array, keep: Scalar, /, width: int, call: dict[str, Any]) -> tuple[Array, Array]:
    """The backward pass keeps only the key, and draws the mask again."""
    spec, threads, keep = call["x"], threads_for(x.size, target()), cast(keep, working(x.dtype))
    grid = Strided(x.size, threads) if width == 1 else Vectors(x.size, threads, width)
    mask = grid.draw(key, lambda lane: lane.uniform(SINGLE) < keep, np.dtype(bool))
    # Single elements are counted by their indices, and vectors in memory order.
    mask = mask.reshape(x.shape) if width == 1 else to_logical(mask.reshape(spec.physical), spec)
    return cast(cast(x, keep.dtype) * jnp.where(mask, 1 / keep, 0), x.dtype), mask


def coins(spec: Spec, generator: Generator | None, p: Tensor) -> Tensor:
    """`bernoulli` with a tensor of probabilities, which broadcasts to `spec`."""
    order = _shared_order(spec.shape, spec.strides, layouts.broadcast_strides(p._spec, spec.shape))
    key = philox_key(spec.device, generator, _COIN_BLOCKS if spec.numel else 0)
    return aten._cuda_coins(p, key, spec.shape, order, spec.dtype)  # type: ignore[no-any-return]


def _shared_order(shape: Shape, *steps: Shape) -> list[int]:
    """The dimensions, with each pair swapped that no tensor has in descending order and some tensor in ascending."""
    order = list(range(len(shape)))
    for outer, inner in itertools.combinations(range(len(shape)), 2):
        a, b = order[outer], order[inner]
        rises = [each[b] - each[a] for each in steps]
        if shape[a] != 1 and shape[b] != 1 and min(rises) >= 0 and max(rises) > 0:
            order[outer], order[inner] = b, a
    return order


@kernel(
    "_cuda_coins(Tensor p, Tensor key, int[] size, int[] order, ScalarType dtype) -> Tensor", node="BernoulliBackward0"
)
def cuda_coins(p: Array, key: Array, /, size: Shape, order: Shape, dtype: Any) -> Array:
    """Each thread serves four neighbours, and there are threads enough for all."""
    p, count = cast(p, working(dtype)), math.prod(size)
    require(jnp.all((p >= 0) & (p <= 1)), RuntimeError, "bernoulli expects every probability to be in [0, 1]")
    unit = Vectors(count, largest(ceil_div(count, 4), 1), 4).draw(key, lambda lane: lane.uniform(SINGLE), SINGLE)
    return cast(unit.reshape([size[dim] for dim in order]).transpose(strides.inverse(order)) <= p, dtype)


def quantiles(weights: Tensor, samples: int, generator: Generator | None) -> Tensor:
    """For `multinomial` with replacement: so many uniform draws for each row of weights."""
    key = philox_key(weights.device, generator, ceil_div(math.prod(weights.shape[:-1]), _MOST_ROWS))
    precision = dtypes.from_numpy(working(weights.dtype.numpy))
    return aten._cuda_quantiles(key, (*weights.shape[:-1], samples), precision)  # type: ignore[no-any-return]


@kernel("_cuda_quantiles(Tensor key, int[] size, ScalarType dtype) -> Tensor")
def cuda_quantiles(key: Array, /, size: Shape, dtype: Any) -> Array:
    """Each draw is the first word of a block of its own."""
    shape = math.prod(size[:-1]), size[-1]
    row, sample = (lax.broadcasted_iota(np.uint32, shape, axis) for axis in (0, 1))
    thread = row % _MOST_ROWS * (ceil_div(shape[1], _ROW_GROUP) * _ROW_GROUP) + sample
    return cast(Lane(blocks_at(key, row // _MOST_ROWS, thread), 0, False).uniform(SINGLE), dtype).reshape(size)


def _ranking(count: int, bits: int, device: Any) -> tuple[dtypes.dtype, Strided | grids.Halves]:
    """How `count` random ranks are drawn."""
    dtype = dtypes.int32 if bits <= 32 else dtypes.int64
    return dtype, grids.for_filling(spec_of(dtype, device, (count,)), wide=True)


def permutation(spec: Spec, generator: Generator | None) -> Tensor:
    count = spec.numel
    # So many bits give the ranks a chance of 90% to be all different.
    bits = min(64, math.ceil(math.log2(max(count - (6 * count**2 + 1) / (12 * math.log(0.9)), 2))))
    key = philox_key(
        spec.device, generator, _ranking(count, bits, spec.device)[1].blocks + ceil_div(count, philox.BLOCK)
    )
    return aten._cuda_permutation(key, count, bits, spec.dtype)  # type: ignore[no-any-return]


@kernel("_cuda_permutation(Tensor key, int count, int bits, ScalarType dtype) -> Tensor")
def cuda_permutation(key: Array, /, count: int, bits: int, dtype: Any) -> Array:
    """The order of random ranks, with each run of equal ranks shuffled."""
    signed, grid = _ranking(count, bits, target())
    limits = np.iinfo(signed.numpy)
    ranks = grid.draw(key, lambda lane: lane.integers(limits.min, limits.max - 1, True), signed.numpy)
    ranks = ranks if bits == limits.bits else ranks & ((1 << bits) - 1)
    places = lax.iota(signed.numpy, count)
    ranks, order = lax.sort_key_val(ranks, places, is_stable=True)
    return cast(order[_shuffled_runs(grids.advanced(key, grid.blocks), ranks, places)], dtype)


def _shuffled_runs(key: Array, ranks: Array, places: Array) -> Array:
    """The place that each element comes from, once the thread at the start of each run has shuffled it.

    The shuffle is Fisher and Yates's from the end, with one block. That is whole for a run of up to five, and about
    one permutation in 10**12 has a longer one.
    """
    start = lax.cummax(jnp.where(ranks != jnp.roll(ranks, 1), places, 0))
    end = lax.cummin(jnp.where(ranks != jnp.roll(ranks, -1), places, places.size - 1), reverse=True)
    source = places
    for step, word in reversed(list(enumerate(blocks_at(key, jnp.uint32(0), start)))):
        last = jnp.maximum(end - step, start)
        other = start + lax.rem(word, (last - start + 1).astype(np.uint32)).astype(start.dtype)
        source = jnp.where(source == last, other, jnp.where(source == other, last, source))
    return source
