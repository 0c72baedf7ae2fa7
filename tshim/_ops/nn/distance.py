"""Distances and similarities between vectors."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes, sizes
from tshim._ops.helpers import Array, axes_of, from_whole_chunks, in_whole_chunks
from tshim._ops.multiplying import on_cpu
from tshim._ops.nn.common import Call, at_least, check_floating, refuse_bools, with_gradient_of
from tshim._ops.reduction.norms import magnitude, p_norm, root
from tshim._registry import Promote, kernel, layouts, pointwise

# `cdist`'s compute_mode.
_PRODUCT_IF_LARGE, _PRODUCT, _DIFFERENCES = range(3)
# How many differences to hold at once.
_AT_ONCE, _AT_ONCE_ON_CPU = 1 << 26, 1 << 19


@pointwise(
    "pairwise_distance",
    check=lambda call: refuse_bools(call["x1"], call["x2"]),
    promote=Promote.FLOAT,
    layout=layouts.contiguous,
    node="NormBackward1",
    inert=lambda call: call["p"] == 0,
)
def pairwise_distance(x1: Array, x2: Array, p: float, eps: float, keepdim: bool = False) -> Array:
    difference = x1 - x2 + eps
    axes = axes_of(-1, difference.ndim)
    norm = p_norm(difference, p, axes)
    return norm if keepdim else norm.squeeze(axes)


@pointwise("cosine_similarity", layout=layouts.contiguous, node="SumBackward1")
def cosine_similarity(x1: Array, x2: Array, dim: int, eps: float) -> Array:
    if not jnp.issubdtype(x1.dtype, jnp.floating):
        raise RuntimeError(f"cosine_similarity: expected common dtype to be floating point, not {x1.dtype}")
    if eps < 0:
        raise RuntimeError(f"eps must be non-negative, got: {eps}")
    x1, x2 = jnp.broadcast_arrays(x1, x2)
    axes = axes_of(dim, x1.ndim)

    def direction(x: Array) -> Array:
        norm = p_norm(x, 2, axes)
        return x / with_gradient_of(at_least(norm, eps), norm)

    return (direction(x1) * direction(x2)).sum(axes)


def _lengths(differences: Array, p: float) -> Array:
    if differences.shape[-1] == 0:
        return differences.sum(-1)
    norm = p_norm(differences, p, (differences.ndim - 1,))
    if p == math.inf:
        # Here each of several largest coordinates takes the whole gradient, where a norm would share it out.
        size = magnitude(differences)
        return with_gradient_of(norm[..., 0], jnp.where(size == lax.stop_gradient(norm), size, 0).sum(-1))
    return norm[..., 0]


def _in_chunks(function: Callable[[Array], Array], rows: Array, each: Any, axis: int) -> Array:
    """A function of rows that each have this many differences, and lie along `axis` of its result.

    Many are taken some rows at a time, forward and backward, so that the differences are never all in memory.
    """
    most, count = _AT_ONCE_ON_CPU if on_cpu() else _AT_ONCE, rows.shape[-2]
    if type(each * count) is not int or each * count <= 4 * most:
        return function(rows)
    size = max(most // each, 1)
    # The last chunk is filled with a true row, since another could bring a NaN into the gradient.
    rows = jnp.pad(rows, [(0, 0)] * (rows.ndim - 2) + [(0, -count % size), (0, 0)], mode="edge")
    found = lax.map(jax.checkpoint(function, prevent_cse=False), in_whole_chunks(rows, -2, size))
    return from_whole_chunks(found, axis, count)


def _check_rows(call: Call) -> None:
    x1, x2 = call["x1"], call["x2"]
    for name, x in (("X1", x1), ("X2", x2)):
        if x.ndim < 2 or not x.dtype.is_floating_point:
            raise RuntimeError(f"cdist only supports floating-point tensors of at least 2D, but {name} is {x}")
    if x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(f"X1 and X2 must have the same number of columns, not {x1.shape[-1]} and {x2.shape[-1]}")
    sizes.broadcast(x1.shape[:-2], x2.shape[:-2])


def _by_product(call: Call) -> bool:
    mode, rows = call["compute_mode"] or _PRODUCT_IF_LARGE, (call["x1"].shape[-2], call["x2"].shape[-2])
    large = mode == _PRODUCT_IF_LARGE and any(sizes.less(25, count) for count in rows)
    return call["p"] == 2 and (mode == _PRODUCT or large)


def _check_cdist(call: Call) -> None:
    _check_rows(call)
    if not call["p"] >= 0:
        raise RuntimeError(f"cdist only supports non-negative p values, not {call['p']}")
    if call["compute_mode"] not in (None, _PRODUCT_IF_LARGE, _PRODUCT, _DIFFERENCES):
        raise RuntimeError(f"the compute_mode of cdist is 0, 1 or 2, not {call['compute_mode']}")
    x1, x2 = call["x1"], call["x2"]
    if x1.dtype in dtypes.HALVES and x1.numel and x2.numel and not _by_product(call):
        raise NotImplementedError(f"\"cdist\" not implemented for '{x1.dtype.label}'")


_ROWS = {"promote": Promote.SAME, "accepts": dtypes.FLOATS, "opmath": True}


@kernel("_euclidean_dist", check=_check_rows, **_ROWS)
def euclidean_dist(x1: Array, x2: Array) -> Array:
    squares1, squares2 = (jnp.square(x).sum(-1, keepdims=True) for x in (x1, x2))
    return root(at_least(squares1 + squares2.mT - 2 * (x1 @ x2.mT), 0))


@kernel("cdist", "_cdist_forward", check=_check_cdist, **_ROWS, node="CdistBackward0", saves=("x1", "x2", 0))
def cdist(x1: Array, x2: Array, p: float, compute_mode: int | None) -> Array:
    if _by_product({"x1": x1, "x2": x2, "p": p, "compute_mode": compute_mode}):
        return euclidean_dist(x1, x2)
    each = math.prod(sizes.broadcast(x1.shape[:-2], x2.shape[:-2])) * math.prod(x2.shape[-2:])
    return _in_chunks(lambda rows: _lengths(rows[..., :, None, :] - x2[..., None, :, :], p), x1, each, -2)


@kernel(
    "pdist",
    "_pdist_forward",
    check=lambda call: check_floating("the input of pdist", call["x"]),
    accepts=dtypes.FULL_FLOATS,
    node="PdistBackward0",
    saves=("x", 0),
)
def pdist(x: Array, /, p: float) -> Array:
    if x.ndim != 2:
        raise RuntimeError(f"pdist only supports 2D tensors, got: {x.ndim}D")
    if not p >= 0:
        raise RuntimeError(f"pdist only supports non-negative p values, not {p}")
    count = x.shape[0]
    pairs = jnp.arange(count * (count - 1) // 2)
    # The pairs of each row with the later ones follow those of the row before.
    rows = jnp.arange(count)
    first = jnp.zeros_like(pairs).at[rows[1:] * (2 * count - rows[1:] - 1) // 2].add(1, mode="drop").cumsum()
    second = pairs + (first + 1) * (first + 2) // 2 - first * count

    def between(both: Array) -> Array:
        return _lengths(jnp.take(x, both[:, 0], 0, mode="clip") - jnp.take(x, both[:, 1], 0, mode="clip"), p)

    return _in_chunks(between, jnp.stack([first, second], 1), x.shape[1], -1)
