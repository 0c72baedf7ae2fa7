"""Between sequences padded to the longest, and sequences packed step by step with no padding."""

from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.tensor import Tensor, from_host
from tshim._registry import composite


def _counts(name: str, counts: Tensor) -> Any:
    if counts.ndim != 1 or not counts.is_cpu or counts.dtype is not dtypes.int64:
        raise RuntimeError(f"'{name}' argument should be a 1D CPU int64 tensor, not {counts._spec} on {counts.device}")
    return np.array(counts.tolist(), np.int64)


def _places(alive: Any, like: Tensor) -> Tensor:
    """For each row of the packed data, its place among the padded (steps · batch) rows."""
    return from_host(np.flatnonzero(alive).astype(np.int64)).to(like.device)


@composite("_pack_padded_sequence")
def pack_padded_sequence(input: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    sizes, steps = _counts("lengths", lengths), input.transpose(0, 1) if batch_first else input
    if input.numel() == 0:
        raise RuntimeError("Cannot pack empty tensors.")
    if len(sizes) != steps.size(1):
        raise RuntimeError(f"Expected `len(lengths)` to be equal to batch_size ({steps.size(1)}), got {len(sizes)}")
    if sizes.min() <= 0:
        raise RuntimeError(f"Length of all samples has to be greater than 0, got {sizes.tolist()}")
    if (np.diff(sizes) > 0).any():
        raise RuntimeError("`lengths` array must be sorted in decreasing order, unless enforce_sorted=False")
    if sizes[0] > steps.size(0):
        raise RuntimeError(f"A length of {sizes[0]} exceeds the input's {steps.size(0)} steps")
    alive = np.arange(sizes[0])[:, None] < sizes
    return steps.flatten(0, 1).index_select(0, _places(alive, input)), from_host(alive.sum(1, dtype=np.int64))


@composite("_pad_packed_sequence")
def pad_packed_sequence(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, padding_value: Any, total_length: int
) -> tuple[Tensor, Tensor]:
    sizes = _counts("batch_sizes", batch_sizes)
    if len(sizes) == 0 or sizes.sum() != data.size(0):
        raise RuntimeError(f"batch_sizes can not be empty, and must add up to the data's {data.size(0)} rows")
    if 0 < total_length < len(sizes):
        raise RuntimeError(f"Expected total_length to be at least the longest length, {len(sizes)}, got {total_length}")
    steps, batch = max(total_length, len(sizes)), int(sizes[0])
    alive = np.arange(batch) < sizes[:, None]
    padded = data.new_full((steps * batch, *data.shape[1:]), padding_value)
    padded = padded.index_copy(0, _places(alive, data), data).unflatten(0, (steps, batch))
    return padded.transpose(0, 1) if batch_first else padded, from_host(alive.sum(0, dtype=np.int64))
