"""Putting several tensors together, in terms of `cat`."""

from collections.abc import Sequence
from typing import Any

from tshim._core.sizes import wrap_dim
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._registry import Host, Promote, aten, composite, kernel


def _some(name: str, tensors: Sequence[Any]) -> Sequence[Any]:
    if not tensors:
        raise RuntimeError(f"{name} expects a non-empty list of tensors")
    return tensors


@composite("hstack")
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    parts = aten.atleast_1d(_some("hstack", tensors))
    return aten.cat(parts, 0 if parts[0].ndim == 1 else 1)


@composite("vstack", "row_stack")
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return aten.cat(aten.atleast_2d(_some("vstack", tensors)), 0)


@composite("dstack")
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    return aten.cat(aten.atleast_3d(_some("dstack", tensors)), 2)


@composite("column_stack")
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return aten.cat([t if t.ndim > 1 else t.reshape(t.numel(), 1) for t in _some("column_stack", tensors)], 1)


@kernel("block_diag", promote=Promote.COMMON, host=Host.MOVES)
def block_diag(xp: Any, tensors: Sequence[Array]) -> Array:
    if not tensors:
        return xp.zeros((1, 0), "float32")
    if any(block.ndim > 2 for block in tensors):
        raise RuntimeError("block_diag: Input tensors must have 2 or fewer dimensions")
    blocks = [xp.atleast_2d(block) for block in tensors]
    rows, left, width = [], 0, sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows.append(xp.pad(block, ((0, 0), (left, width - left - block.shape[1]))))
        left += block.shape[1]
    return xp.concatenate(rows)


@composite("pad_sequence")
def pad_sequence(sequences: Sequence[Tensor], batch_first: bool, padding_value: float, padding_side: str) -> Tensor:
    first = _some("pad_sequence", sequences)[0]
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"pad_sequence: padding_side must be left or right, not {padding_side!r}")
    count, longest = len(sequences), max(sequence.size(0) for sequence in sequences)
    leading = (count, longest) if batch_first else (longest, count)
    padded = first.new_full((*leading, *first.shape[1:]), padding_value)
    for number, sequence in enumerate(sequences):
        length = sequence.shape[0]
        start = longest - length if padding_side == "left" else 0
        padded.select(0 if batch_first else 1, number).narrow(0, start, length).copy_(sequence)
    return padded


@composite("_chunk_cat")
def chunk_cat(tensors: Sequence[Tensor], dim: int, num_chunks: int) -> Tensor:
    first = _some("_chunk_cat", tensors)[0]
    if num_chunks < 1:
        raise RuntimeError(f"_chunk_cat expects positive num_chunks, not {num_chunks}")
    if any(tensor.numel() == 0 or tensor.dtype is not first.dtype for tensor in tensors):
        raise RuntimeError("_chunk_cat expects non-empty tensors of one dtype")
    if all(tensor.ndim == first.ndim for tensor in tensors):
        dim = wrap_dim(dim, first.ndim)
    if any(not 0 <= dim < tensor.ndim or tensor.shape[:dim] != first.shape[:dim] for tensor in tensors):
        raise RuntimeError(f"_chunk_cat expects tensors that all have dimension {dim}, and the same sizes before it")
    chunks = []
    for tensor in tensors:
        leading, size, trailing = tensor.shape[:dim], tensor.shape[dim], tensor.shape[dim + 1 :]
        padded = aten.cat([tensor, tensor.new_zeros((*leading, -size % num_chunks, *trailing))], dim)
        chunks.append(padded.reshape(*leading, num_chunks, -1))
    return aten.cat(chunks, dim + 1)


@composite("flatten_dense_tensors")
def flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    flat = [tensor.contiguous().view(-1) for tensor in tensors]
    return flat[0] if len(flat) == 1 else aten.cat(flat)
