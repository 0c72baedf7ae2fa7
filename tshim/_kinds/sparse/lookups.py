"""The sparse gradients of `embedding`, `embedding_bag` and `gather`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tshim._core.kinds import SPARSE
from tshim._core.sizes import wrap_dim
from tshim._core.state import forbid_tracing
from tshim._core.tensor import Tensor, from_host, require_dense
from tshim._kinds.sparse import rows
from tshim._kinds.sparse.entries import Entries, build, detached, grid
from tshim._kinds.sparse.invariants import check_coo_range
from tshim._registry import aten, composite, generic
from tshim._tape import history
from tshim._tape.rules import record

_MEAN, _MAX = 1, 2


def _is_recorded(name: str, table: Tensor, *others: Any) -> bool:
    for tensor in (table, *others):
        if isinstance(tensor, Tensor):
            require_dense(tensor, f"aten::{name}")
    if recorded := history.records([table]):
        forbid_tracing(f"it asks {name} for a sparse gradient")
    return recorded


def _built(found: Entries) -> Tensor:
    check_coo_range(found.index, found.shape)
    return build(found)


@composite("embedding_sparse_backward")
def embedding_backward(
    grad: Tensor, indices: Tensor, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Tensor:
    if scale_grad_by_freq:
        raise RuntimeError("embedding_backward: scale_grad_by_freq not supported with sparse gradients")
    ids, width = indices._host().reshape(1, -1), grad.shape[-1]
    found = Entries(ids, grad.reshape(ids.size, width), (num_weights, width))
    return _built(found if padding_idx == -1 else found.only(np.flatnonzero(ids != padding_idx)))


@composite("embedding", kind=SPARSE)
def embedding(weight: Tensor, indices: Tensor, padding_idx: int, scale_grad_by_freq: bool, sparse: bool) -> Tensor:
    if not _is_recorded("embedding", weight, indices):
        return aten.embedding(weight, indices, padding_idx, scale_grad_by_freq)
    options = indices, weight.size(0), padding_idx, scale_grad_by_freq
    result = aten.embedding(weight.detach(), indices)
    return record(
        result, "EmbeddingBackward0", (weight, lambda grad: embedding_backward(grad, *options)), saves=[indices]
    )


def _bags(indices: Tensor, offsets: Tensor, count: int) -> rows.Index:
    """The bag of each index."""
    return np.searchsorted(offsets._host()[:count], np.arange(len(indices)), "right") - 1


@composite("_embedding_bag_sparse_backward")
def embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    offset2bag: Any,
    bag_size: Any,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    per_sample_weights: Tensor | None,
    padding_idx: int,
) -> Tensor:
    """`offset2bag` and `bag_size` follow from the offsets, and the forward pass does not always fill them in."""
    if mode == _MAX:
        raise RuntimeError("embedding_bag: max mode does not support sparse gradients")
    bags = _bags(indices, offsets, len(grad))
    values = rows.take(grad, bags)
    if mode == _MEAN:
        sizes = np.bincount(bags[indices._host() != padding_idx], minlength=len(grad)).clip(1)
        values = values / from_host(sizes[bags, None].astype(grad.dtype.numpy), grad.device)
    if per_sample_weights is not None:
        values = values * per_sample_weights[:, None]
    return embedding_backward(values, indices, num_weights, padding_idx, scale_grad_by_freq)


@generic("_embedding_bag", "_embedding_bag_forward_only", "embedding_bag.default", kind=SPARSE)
def embedding_bag(operator: Callable[..., Any], weight: Tensor, *args: Any) -> Any:
    indices, offsets, by_frequency, mode, _, scales, include_last, *padding = args
    if not _is_recorded("embedding_bag", weight, indices, offsets, scales):
        return operator(weight, indices, offsets, by_frequency, mode, False, scales, include_last, *padding)

    pooled, *rest = operator(weight.detach(), indices, offsets, False, mode, False, detached(scales), *args[6:])
    skipped = padding[0] if padding else -1

    def of_weight(grad: Tensor) -> Tensor:
        return embedding_bag_backward(
            grad, indices, offsets, None, None, len(weight), by_frequency, mode, scales, skipped
        )

    def of_scales(grad: Tensor) -> Tensor:
        ids = indices._host()
        products = rows.sampled(grad, weight, _bags(indices, offsets, len(grad)), ids)
        return rows.take(products, np.where(ids == skipped, -1, np.arange(len(ids))))

    saves = [weight, indices, offsets, *([] if scales is None else [scales])]
    return record(pooled, "EmbeddingBagBackward0", (weight, of_weight), (scales, of_scales), saves=saves), *rest


@composite("_gather_sparse_backward")
def gather_backward(self: Tensor, dim: int, index: Tensor, grad: Tensor) -> Tensor:
    places = grid(index.shape or (1,))
    places[wrap_dim(dim, self.ndim)] = index._host().reshape(-1)
    places = places[: self.ndim] if index.numel() else np.empty((self.ndim, 0), np.int64)
    return _built(Entries(places, grad.reshape(index.numel()), self._spec.shape))


@composite("gather", kind=SPARSE)
def gather(self: Tensor, dim: int, index: Tensor, sparse_grad: bool) -> Tensor:
    if not _is_recorded("gather", self, index):
        return aten.gather(self, dim, index)
    result = aten.gather(self.detach(), dim, index)
    return record(
        result, "GatherBackward0", (self, lambda grad: gather_backward(self, dim, index, grad)), saves=[index]
    )
