"""Arithmetic on strides: memory orders, density, and when a reshape needs no copy."""

import functools
import math
from collections.abc import Sequence

from tshim._core import formats
from tshim._core.sizes import Shape, largest, less

CHANNELS_LAST = {4: (0, 2, 3, 1), 5: (0, 2, 3, 4, 1)}


def in_order(shape: Sequence[int], order: Sequence[int]) -> Shape:
    """The strides of a dense tensor whose dimensions lie in memory in `order`, outermost first."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = step
        step *= largest(shape[dim], 1)
    return tuple(strides)


def contiguous(shape: Sequence[int]) -> Shape:
    return in_order(shape, range(len(shape)))


def format_order(memory_format: formats.memory_format, ndim: int) -> Sequence[int]:
    if memory_format is formats.contiguous_format:
        return range(ndim)
    rank = {formats.channels_last: 4, formats.channels_last_3d: 5}.get(memory_format)
    if rank is None:
        raise RuntimeError(f"{memory_format} names no one layout, so it cannot be used here")
    if rank != ndim:
        raise RuntimeError(f"required rank {rank} tensor to use {memory_format.name} format")
    return CHANNELS_LAST[rank]


def is_dense_in(shape: Shape, strides: Shape, order: Sequence[int]) -> bool:
    step = 1
    for dim in reversed(order):
        if shape[dim] != 1:
            if strides[dim] != step:
                return False
            step *= shape[dim]
    return True


def by_stride(strides: Shape) -> tuple[int, ...]:
    """The dimensions from the largest stride to the smallest. Equal strides keep their order."""

    def compare(a: int, b: int) -> int:
        return less(strides[a], strides[b]) - less(strides[b], strides[a])

    return tuple(sorted(range(len(strides)), key=functools.cmp_to_key(compare)))


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def span(shape: Shape, strides: Shape) -> int:
    """How many storage elements lie from a tensor's first to its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def looks_channels_last(shape: Shape, strides: Shape) -> bool:
    """Whether PyTorch would give a convolution of this tensor a channels-last result."""
    if len(shape) not in CHANNELS_LAST or strides[1] == 0:
        return False
    floor = strides[1]
    for dim in reversed(CHANNELS_LAST[len(shape)]):
        if shape[dim] == 0 or less(strides[dim], floor) or (dim == 0 and floor == strides[1]):
            return False
        floor = strides[dim] * shape[dim]
    return True


def shared_order(shape: Shape, operands: Sequence[Shape]) -> tuple[int, ...]:
    """The memory order of an elementwise result, from its operands' strides (0 where they broadcast)."""

    def lies_outside(a: int, b: int) -> bool | None:
        for strides in operands:
            if strides[a] == 0 or strides[b] == 0:
                continue
            if strides[a] != strides[b]:
                return less(strides[b], strides[a])
            if less(shape[b], shape[a]):
                return True
        return None

    # An insertion sort, innermost first, that steps over the pairs on which no operand has an opinion.
    order = list(reversed(range(len(shape))))
    for start in range(1, len(order)):
        moving = start
        for other in reversed(range(start)):
            verdict = lies_outside(order[other], order[moving])
            if verdict:
                order[other], order[moving], moving = order[moving], order[other], other
            elif verdict is not None:
                break
    return tuple(reversed(order))


def reshaped(shape: Shape, strides: Shape, wanted: Shape) -> Shape | None:
    """Strides that show the same elements in the shape `wanted`, or None if that takes a copy."""
    if not shape or 0 in shape:
        return strides if shape == wanted else contiguous(wanted)
    runs: list[tuple[int, int]] = []  # (elements, innermost stride) of each evenly spaced stretch, innermost first
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if runs and (size == 1 or stride == math.prod(runs[-1])):
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        else:
            runs.append((size, stride))
    result: list[int] = []
    pending = list(wanted)
    for count, stride in runs:
        covered = 1
        while pending and (pending[-1] == 1 or less(covered, count)):
            result.append(covered * stride)
            covered *= pending.pop()
        if covered != count:
            return None
    return None if pending else tuple(reversed(result))
