"""Looking up rows of a table, one at a time or pooled in bags, and one-hot rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, index_dtype, require, require_within
from tshim._ops.nn.common import Call, check_floating, widened, with_gradient_of
from tshim._ops.reduction.norms import p_norm
from tshim._registry import Host, aten, composite, kernel

_SUM, _MEAN, _MAX = range(3)


def _check_table(call: Call) -> None:
    if call["weight"].ndim != 2:
        raise RuntimeError(f"'weight' must be 2-D, but has the shape {list(call['weight'].shape)}")
    for name in ("indices", "offsets"):
        if name in call and call[name].dtype not in (dtypes.int64, dtypes.int32):
            raise RuntimeError(f"'{name}' must have one of the scalar types Long and Int, not {call[name].dtype.label}")
    if call["weight"].shape[0] == 0 and call["indices"].numel != 0:
        raise RuntimeError("cannot look up rows in a 'weight' that has none")


def _frequencies(weight: Array, indices: Array) -> Array:
    return jnp.zeros(weight.shape[0], np.int32).at[indices].add(1)


def _rows(weight: Array, indices: Array, padding_idx: int, uses: Array | None) -> Array:
    """`weight[indices]`. The other arguments shape the gradient alone, which each row divides by its `uses`."""
    rows = jnp.take(weight, indices, axis=0, mode="clip")
    if not jnp.issubdtype(weight.dtype, jnp.inexact):
        return rows
    if uses is not None:
        rows = with_gradient_of(rows, rows / uses[..., None].astype(rows.dtype))
    if padding_idx >= 0:
        rows = with_gradient_of(rows, jnp.where((indices == padding_idx)[..., None], 0, rows))
    return rows


@kernel("embedding", check=_check_table, host=Host.MOVES, sparse_flag="sparse")
def embedding(
    xp: Any, weight: Array, /, indices: Array, padding_idx: int, scale_grad_by_freq: bool, sparse: bool
) -> Array:
    message = f"index out of range in self: {{}} is not among the embedding's {weight.shape[0]} rows"
    require_within(xp, indices, 0, weight.shape[0], IndexError if weight.size else RuntimeError, message)
    if xp is np:
        return weight.take(indices, axis=0)
    uses = _frequencies(weight, indices)[indices] if scale_grad_by_freq else None
    return _rows(weight, indices, padding_idx, uses)


@kernel("embedding_renorm_", check=_check_table)
def embedding_renorm_(weight: Array, /, indices: Array, max_norm: float, norm_type: float) -> Array:
    if not jnp.issubdtype(weight.dtype, jnp.inexact):
        raise RuntimeError(f"max_norm needs a floating point or complex weight, not one of {weight.dtype}")
    size = weight.shape[0]
    require_within(jnp, indices, -size, size, IndexError, f"index {{}} out of range for an embedding of {size} rows")
    rows = widened(weight[indices.ravel()])
    norms = p_norm(rows, norm_type, (1,))
    rows = jnp.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return weight.at[indices.ravel()].set(rows.astype(weight.dtype))


def _check_bags(call: Call) -> None:
    _check_table(call)
    check_floating("the weight of embedding_bag", call["weight"])
    weight, indices, offsets, scales = (call[name] for name in ("weight", "indices", "offsets", "per_sample_weights"))
    if indices.ndim != 1 or offsets.ndim != 1:
        raise RuntimeError(f"indices and offsets must be 1-D, but have {indices.ndim} and {offsets.ndim} dimensions")
    if call["mode"] not in (_SUM, _MEAN, _MAX):
        raise RuntimeError(f"mode must be 0 (sum), 1 (mean) or 2 (max), not {call['mode']}")
    if call["include_last_offset"] and offsets.numel == 0:
        raise RuntimeError("include_last_offset needs at least one offset")
    if scales is not None and call["mode"] != _SUM:
        raise RuntimeError("per_sample_weights is only supported with mode='sum'")
    if scales is not None and (scales.dtype is not weight.dtype or scales.shape != indices.shape):
        raise RuntimeError(f"per_sample_weights must be {weight.dtype.name}{list(indices.shape)}, not {scales}")


def uses_in_bags(weight: Array, indices: Array) -> Array:
    """PyTorch's CPU kernel gives the nth distinct id the frequency of the nth id in sorted order, repeats included."""
    frequencies = _frequencies(weight, indices)
    rank = (frequencies > 0).cumsum() - 1
    return frequencies[jnp.sort(indices)[rank[indices]]]


def _largest_in_bags(rows: Array, bag: Array, bags: int) -> Array:
    """For each bag and column, the position of the first largest value. An empty bag has one past the end."""
    rows, positions = lax.stop_gradient(rows), jnp.arange(rows.shape[0])[:, None]
    first = jax.ops.segment_min(positions, bag, bags)
    top = jnp.asarray(jnp.inf, rows.dtype)
    # PyTorch starts from a bag's first row and replaces it by anything greater, so only there does a NaN win.
    rows = jnp.where(rows != rows, jnp.where(positions == first[bag], top, -top), rows)
    wins = rows == jax.ops.segment_max(rows, bag, bags)[bag]
    return jnp.minimum(jax.ops.segment_min(jnp.where(wins, positions, rows.shape[0]), bag, bags), rows.shape[0])


@kernel(
    *("_embedding_bag", "_embedding_bag_forward_only", "embedding_bag.default"),
    check=_check_bags,
    accepts=dtypes.FLOATS,
    opmath=True,
    sparse_flag="sparse",
    node="EmbeddingBagBackward0",
    saves=("weight", "indices", "offsets", "per_sample_weights"),
)
def embedding_bag(
    weight: Array,
    /,
    indices: Array,
    offsets: Array,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Array | None,
    include_last_offset: bool,
    padding_idx: int = -1,
) -> tuple[Array, Array, Array, Array]:
    """The pooled rows, each index's bag, each bag's size, and the ids of the maxima (or the sizes again).

    As in PyTorch, a sum leaves the sizes at zero, and lists no bags unless it is float64 or has a `padding_idx`.
    """
    size, bags, integer = indices.shape[0], offsets.shape[0] - include_last_offset, jnp.result_type(indices, offsets)
    message = f"the index {{}} is not in the valid range [0, {weight.shape[0]})"
    require_within(jnp, indices, 0, weight.shape[0], RuntimeError, message)
    if offsets.size:
        require(offsets[0] == 0, RuntimeError, "offsets[0] has to be 0, not {}", offsets[0])
        require_within(jnp, offsets, 0, size + 1, RuntimeError, f"the offset {{}} is outside the {size} indices")
        require((offsets[1:] >= offsets[:-1]).all(), RuntimeError, "offsets must not decrease")
    owner = jnp.zeros(size, integer).at[offsets[1:bags]].add(1, mode="drop").cumsum()
    # The segment operations drop an id that is out of range.
    bag = jnp.where(indices == padding_idx, bags, owner)
    sizes = jax.ops.segment_sum(jnp.ones(size, integer), bag, bags)
    rows = _rows(weight, indices, -1, uses_in_bags(weight, indices) if scale_grad_by_freq and size else None)
    if mode == _MAX and size and bags:
        best = _largest_in_bags(rows, bag, bags)
        pooled = jnp.take_along_axis(rows, best, axis=0, mode="fill", fill_value=0)
        return pooled, owner, sizes, jnp.take(indices, best, mode="fill", fill_value=0).astype(integer)
    pooled = jax.ops.segment_sum(rows if per_sample_weights is None else rows * per_sample_weights[:, None], bag, bags)
    if mode == _SUM:
        listed = weight.dtype == np.float64 or padding_idx >= 0
        return pooled, owner if listed else owner[:0], jnp.zeros_like(sizes), jnp.zeros_like(sizes)
    if mode == _MEAN:
        pooled /= jnp.maximum(sizes, 1)[:, None].astype(pooled.dtype)
    return pooled, owner, sizes, jnp.zeros(pooled.shape, integer) if mode == _MAX else sizes


@composite("embedding_bag.padding_idx")
def embedding_bag_with_padding(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Any:
    size = weight.size(0)
    if padding_idx is not None and not -size <= padding_idx < size:
        raise RuntimeError(f"padding_idx must be within the number of embeddings, {size}, but got {padding_idx}")
    options = scale_grad_by_freq, mode, sparse, per_sample_weights, include_last_offset
    return aten._embedding_bag(weight, indices, offsets, *options, -1 if padding_idx is None else padding_idx % size)


@kernel("_one_hot(Tensor self, int num_classes) -> Tensor", host=Host.SMALL)
def _one_hot(xp: Any, classes: Array, /, num_classes: int) -> Array:
    require((classes >= 0).all(), RuntimeError, "Class values must be non-negative.")
    require((classes < num_classes).all(), RuntimeError, "Class values must be smaller than num_classes.")
    return (classes[..., None] == xp.arange(num_classes)).astype(index_dtype(xp))


@composite("one_hot")
def one_hot(self: Tensor, num_classes: int) -> Tensor:
    if self.dtype is not dtypes.int64:
        raise RuntimeError(f"one_hot is only applicable to index tensor of type LongTensor, not {self.dtype}")
    if self.numel() == 0 and num_classes <= 0:
        raise RuntimeError("Can not infer total number of classes from empty tensor. Pass num_classes.")
    return aten._one_hot(self, self.max().item() + 1 if num_classes == -1 else num_classes)
