"""Operators that pick elements with a boolean mask."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, editable, index_dtype, require
from tshim._ops.indexing.places import check_same_dtype
from tshim._registry import Host, aten, composite, kernel


def _check_mask(name: str, mask: Any) -> None:
    if mask.dtype is not dtypes.bool:
        raise RuntimeError(f"{name}: expected BoolTensor for mask, but got {mask.dtype}")


@composite("masked_select")
def masked_select(self: Tensor, mask: Tensor) -> Tensor:
    _check_mask("masked_select", mask)
    shape = sizes.broadcast(mask.shape, self.shape) or (1,)
    return aten.index(self.expand(shape), [mask.expand(shape)])


def _check_scatter(call: dict[str, Any]) -> None:
    check_same_dtype("masked_scatter", call["x"], call["source"])
    _check_mask("masked_scatter", call["mask"])


@kernel("masked_scatter", check=_check_scatter, accepts=dtypes.STANDARD, host=Host.MOVES)
def masked_scatter(xp: Any, x: Array, /, mask: Array, source: Array) -> Array:
    shape = sizes.broadcast(mask.shape, x.shape)
    x, mask, source = xp.broadcast_to(x, shape), xp.broadcast_to(mask, shape), source.reshape(-1)
    count = mask.sum(dtype=index_dtype(xp))
    message = "masked_scatter: the mask picks {} elements, which is more than the source has"
    require(count <= source.size, RuntimeError, message, count)
    if xp is np:
        x = editable(x)
        x[mask] = source[:count]
        return x
    if source.size == 0:
        return x
    turn = jnp.cumsum(mask.reshape(-1), dtype=index_dtype()).reshape(shape) - 1
    return jnp.where(mask, jnp.take(source, jnp.maximum(turn, 0), mode="clip"), x)


def _clamped(self: Tensor, indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    if any(index is not None and index.dtype not in (dtypes.int32, dtypes.int64) for index in indices):
        raise RuntimeError("masked indexing takes indices of int32 or int64")
    pairs = zip(indices, self.shape, strict=False)
    return [None if index is None else index.clamp(-size, sizes.largest(size - 1, 0)) for index, size in pairs]


@composite("_unsafe_masked_index")
def unsafe_masked_index(self: Tensor, mask: Tensor, indices: Sequence[Tensor | None], fill: Any) -> Tensor:
    clamped = _clamped(self, indices)
    if self.numel() == 0:
        # An empty dimension that is indexed gets one element, so that there is something to read.
        indexed = [dim for dim, index in enumerate(indices) if index is not None]
        self = self.new_full([size or int(dim in indexed) for dim, size in enumerate(self.shape)], fill)
    return aten.index(self, clamped).masked_fill(~mask, fill)


@composite("_unsafe_masked_index_put_accumulate")
def unsafe_masked_accumulate(self: Tensor, mask: Tensor, indices: Sequence[Tensor | None], values: Tensor) -> Tensor:
    if self.numel() == 0:
        return self.clone()
    return aten.index_put(self, _clamped(self, indices), values.masked_fill(~mask, 0), True)
