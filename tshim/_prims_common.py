"""Helpers for strides."""

from collections.abc import Sequence

from tshim._core import formats, strides
from tshim._core.tensor import Tensor


def make_contiguous_strides_for(shape: Sequence[int], row_major: bool = True) -> tuple[int, ...]:
    """The strides of a dense tensor, whose matrices are stored by rows or else by columns."""
    order = list(range(len(shape)))
    return strides.in_order(shape, order if row_major else order[:-2] + order[-2:][::-1])


def suggest_memory_format(x: Tensor) -> formats.memory_format:
    """The format that the tensor's strides are closest to."""
    if x.layout is formats.strided and x.ndim in (4, 5) and strides.looks_channels_last(tuple(x.shape), x.stride()):
        return formats.channels_last if x.ndim == 4 else formats.channels_last_3d
    return formats.contiguous_format
