"""Reading and writing at tensors of indices, and finding the indices of a mask."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tshim._core import dtypes, formats, strides
from tshim._core.device import META
from tshim._core.mistakes import warn
from tshim._core.sizes import Shape, broadcast, expands_to
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, editable, index_dtype, require_within
from tshim._registry import Host, aten, composite, kernel, layouts

Indices = Sequence[Any]
_MASKS = (dtypes.bool, dtypes.uint8)
_FINDS: dict[str, Any] = {"host": Host.ALWAYS, "differentiable": False}


@kernel("_count_true(Tensor self) -> Tensor", **_FINDS)
def count_true(xp: Any, a: Array, /) -> Array:
    return xp.asarray(xp.count_nonzero(a), index_dtype(xp))


@kernel("_nonzero_by_columns(Tensor self, int size, int fill_value=0) -> Tensor", **_FINDS, layout=layouts.column_major)
@kernel("nonzero_static", **_FINDS)
def nonzero_static(xp: Any, a: Array, /, size: int, fill_value: int) -> Array:
    if size < 0:
        raise RuntimeError("nonzero_static: 'size' must be an non-negative integer")
    if a.ndim == 0 or a.size == 0:
        return xp.full((size, a.ndim), fill_value, index_dtype(xp))
    if xp is not np:
        return xp.argwhere(a != 0, size=size, fill_value=fill_value)
    found = np.argwhere(a)[:size]
    return np.concatenate([found, np.full((size - len(found), a.ndim), fill_value, np.int64)])


@composite("nonzero", "argwhere")
def nonzero(self: Tensor) -> Tensor:
    if self.device is META:
        raise NotImplementedError("nonzero: the result's shape depends on values, which a meta tensor does not have")
    return aten._nonzero_by_columns(self, aten._count_true(self).item())


@composite("nonzero_numpy")
def nonzero_by_dim(self: Tensor) -> tuple[Tensor, ...]:
    return nonzero(self if self.ndim else self.unsqueeze(0)).unbind(1)


def _check_mask(shape: Shape, mask: Tensor, dim: int) -> None:
    if shape[dim : dim + mask.ndim] != mask.shape:
        raise IndexError(
            f"The shape of the mask {list(mask.shape)} does not match the shape of the indexed tensor {list(shape)} "
            f"at index {dim}"
        )


def _as_positions(self: Tensor, indices: Indices) -> list[Tensor | None]:
    """One tensor of integers, or None, for each leading dimension."""
    found: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype in _MASKS:
            if index.dtype is dtypes.uint8:
                warn("indexing with dtype torch.uint8 reads it as a mask, not as positions. Use .bool() or .long().")
            _check_mask(self._spec.shape, index, len(found))
            found += nonzero(index).unbind(1)
        elif index is None or index.dtype in (dtypes.int64, dtypes.int32):
            found.append(index)
        else:
            raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    if len(found) > self.ndim:
        raise IndexError(f"too many indices for tensor of dimension {self.ndim} (got {len(found)})")
    return found


def _arrangement(shape: Shape, indices: Indices) -> tuple[list[int], Shape, list[int]]:
    """The result's dimensions: those kept before the indices' common shape, that shape, and those kept after."""
    dims = [dim for dim, index in enumerate(indices) if index is not None]
    shapes = [indices[dim].shape for dim in dims]
    try:
        common = broadcast(*shapes)
    except RuntimeError:
        listed = ", ".join(str(list(each)) for each in shapes)
        raise IndexError(
            f"shape mismatch: indexing tensors could not be broadcast together with shapes {listed}"
        ) from None
    kept = [dim for dim in range(len(shape)) if dim not in dims]
    before = dims[0] if dims and dims[-1] - dims[0] < len(dims) else 0
    return kept[:before], common, kept[before:]


def _checked(xp: Any, shape: Shape, indices: Indices, harmless: bool = False) -> tuple[tuple[Any, ...], Array]:
    """The indices as a subscript, and whether all are in range."""
    ok: Array = True
    if math.prod(_arrangement(shape, indices)[1]) != 0:
        for dim, index in enumerate(indices):
            if index is not None:
                message = f"index {{}} is out of bounds for dimension {dim} with size {shape[dim]}"
                if shape[dim] == 0:
                    raise IndexError(f"index is out of bounds for dimension {dim} with size 0")
                ok = ok & require_within(xp, index, -shape[dim], shape[dim], IndexError, message, harmless)
    return tuple(slice(None) if index is None else index for index in indices), ok


def _result_shape(shape: Shape, indices: Indices) -> Shape:
    before, common, after = _arrangement(shape, indices)
    return (*(shape[dim] for dim in before), *common, *(shape[dim] for dim in after))


def _index_layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    source, indices = call["a"], call["indices"]
    before, common, after = _arrangement(source.shape, indices)
    operands = [(*(source.strides[d] for d in before), *(0,) * len(common), *(source.strides[d] for d in after))]
    for index in indices:
        if index is not None:
            operands.append((*(0,) * len(before), *layouts.broadcast_strides(index, common), *(0,) * len(after)))
    return strides.in_order(shape, strides.shared_order(shape, operands))


@kernel(
    "_take_at(Tensor self, Tensor?[] indices) -> Tensor",
    host=Host.MOVES,
    layout=_index_layout,
    any_device=True,
    node="IndexBackward0",
    saves=["indices"],
)
def take_at(xp: Any, a: Array, /, indices: Indices) -> Array:
    subscript, _ = _checked(xp, a.shape, indices)
    if 0 in (shape := _result_shape(a.shape, indices)):
        return xp.zeros(shape, a.dtype)
    return xp.asarray(a[subscript]) if xp is np else a.at[subscript].get(mode="clip")


@composite("index", "_unsafe_index")
def index(self: Tensor, indices: Indices) -> Tensor:
    return aten._take_at(self, _as_positions(self, indices))


@kernel(
    "_put_at_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate) -> Tensor(a!)",
    host=Host.MOVES,
    scatters=True,
    allows_overlap=True,
    any_device=True,
    node="IndexPutBackward0",
    saves=["indices"],
)
def put_at(xp: Any, a: Array, /, indices: Indices, values: Array, accumulate: bool) -> Array:
    shape = _result_shape(a.shape, indices)
    if not expands_to(values.shape, shape):
        raise RuntimeError(
            f"shape mismatch: value tensor of shape {list(values.shape)} cannot be broadcast to indexing result "
            f"of shape {list(shape)}"
        )
    subscript, ok = _checked(xp, a.shape, indices, harmless=True)
    if 0 in shape:
        return a
    if xp is np:
        a = editable(a)
        if accumulate and a.flags.c_contiguous and a.size <= 8 * math.prod(shape):
            # NumPy's quick loop takes only vectors.
            places = np.arange(a.size).reshape(a.shape)[subscript]
            np.add.at(a.reshape(-1), places.ravel(), np.broadcast_to(values, places.shape).ravel())
        elif accumulate:
            np.add.at(a, subscript, values)
        else:
            a[subscript] = values
        return a
    # After a failed check every index is moved out of range, so that nothing is written.
    subscript = tuple(
        part if type(part) is slice else xp.where(ok, part, size)
        for part, size in zip(subscript, a.shape, strict=False)
    )
    if accumulate:
        return (a.at[subscript].max if a.dtype == bool else a.at[subscript].add)(values, mode="drop")
    # Called unique, duplicates all get the gradient, as in PyTorch. Which one is written is unspecified there too.
    return a.at[subscript].set(values, mode="drop", unique_indices=True)


@composite("index_put_", "_index_put_impl_")
def index_put_(self: Tensor, indices: Indices, values: Tensor, accumulate: bool, unsafe: bool = False) -> Tensor:
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) == 1 and given[0][1].dtype is dtypes.bool and values.numel() == 1 and not accumulate:
        # One value through one mask needs no data-dependent shape, so it can be compiled.
        dim, mask = given[0]
        _check_mask(self._spec.shape, mask, dim)
        mask = mask.to(self.device).view((*mask.shape, *[1] * (self.ndim - dim - mask.ndim)))
        return self.masked_fill_(mask, values.reshape(()))
    if values.dtype is not self.dtype:
        raise RuntimeError(
            f"Index put requires the source and destination dtypes match, got {self.dtype.label} for the destination "
            f"and {values.dtype.label} for the source."
        )
    if self.device is META and any(index.dtype in _MASKS for _, index in given):
        return self.copy_(values.sum())  # a meta mask has no positions to find: only the history matters
    if self._spec.expanded:
        warn("index_put_ on an expanded tensor writes to memory that its elements share. Write to a clone().")
    if values._storage is self._storage:
        values = values.clone()
    return aten._put_at_(self, _as_positions(self, indices), values, accumulate)


@composite("index_put", "_unsafe_index_put")
def index_put(self: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    return index_put_(self.clone(memory_format=formats.preserve_format), indices, values, accumulate)
