"""Shapes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from tshim.onnx._builder import (
    INT64,
    Size,
    Value,
    at_most,
    compute,
    fixed,
    op,
    product,
    remainder,
    tensor,
    vector,
    where,
)
from tshim.onnx._core import (
    Dims,
    axes,
    broadcast,
    cat,
    cumsum,
    expand,
    flip,
    full,
    index,
    iota,
    item,
    minimum,
    numel,
    pad,
    permute,
    put,
    reduce,
    replaced,
    reshape,
    slice_,
    split_with_sizes,
    take,
    transpose,
    unsqueeze,
    wrap,
)
from tshim.onnx._decompositions.creation import diagonal_numbers
from tshim.onnx._layers import each
from tshim.onnx._table import rule, rules


@rule("flatten.using_ints")
def flatten(x: Value, start: int = 0, end: int = -1) -> Value:
    start, end = wrap(start, x.ndim), wrap(end, x.ndim) + 1
    return reshape(x, [*x.shape[:start], product(x.shape[start:end]), *x.shape[end:]])


@rule("movedim moveaxis")
def movedim(x: Value, source: Dims, target: Dims) -> Value:
    moved = dict(zip(axes(target, x.ndim), axes(source, x.ndim), strict=True))
    rest = (dim for dim in range(x.ndim) if dim not in moved.values())
    return permute(x, [moved[dim] if dim in moved else next(rest) for dim in range(x.ndim)])


@rule("stack")
def stack(parts: Sequence[Value], dim: int) -> Value:
    return cat([unsqueeze(part, dim) for part in parts], dim)


@rule("split.Tensor unsafe_split")
def split(x: Value, length: Any, dim: int) -> list[Value]:
    size: Any = x.shape[dim]
    count = max(fixed((size + length - 1) // length), 1)
    return split_with_sizes(x, [*[length] * (count - 1), size - length * (count - 1)], dim)


@rule("tensor_split.sections tensor_split.indices")
def tensor_split(x: Value, cuts: Any, dim: int) -> list[Value]:
    if not isinstance(cuts, list):
        size, count = x.shape[dim], fixed(cuts)
        return split_with_sizes(x, [(size + count - 1 - n) // count for n in range(count)], dim)
    return [slice_(x, dim, start, end) for start, end in itertools.pairwise([None, *cuts, None])]


@rule("narrow.default")
def narrow(x: Value, dim: int, start: Any, length: Size) -> Value:
    start = start + x.shape[dim] if fixed(compute("lt", start, 0)) else start
    return slice_(x, dim, start, start + length)


@rule("roll")
def roll(x: Value, shifts: Sequence[Any], dims: Sequence[int]) -> Value:
    if not dims:
        return reshape(roll(flatten(x), shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        cut = (0 - shift) % x.shape[dim]
        x = op("Concat", slice_(x, dim, cut, None), slice_(x, dim, 0, cut), axis=dim, shape=x.shape)
    return x


@rule("unfold")
def unfold(x: Value, dim: int, size: Any, step: Any, dilation: int = 1) -> Value:
    dim = wrap(dim, x.ndim)
    starts = iota((x.shape[dim] - (size - 1) * dilation - 1) // step + 1) * step
    return movedim(take(x, dim, unsqueeze(starts, 1) + iota(size) * dilation), dim + 1, -1)


@rule("im2col")
def im2col(x: Value, *options: Sequence[int]) -> Value:
    kernel, dilation, (rows, columns), stride = (each(sizes, 2) for sizes in options)
    x, first = pad(x, [columns, columns, rows, rows]) if rows or columns else x, x.ndim - 2
    for n in range(2):
        x = unfold(x, first + n, kernel[n], stride[n], dilation[n])
    return flatten(flatten(movedim(x, [-2, -1], [-4, -3]), -2, -1), -4, -2)


@rule("col2im")
def col2im(x: Value, size: Sequence[Size], *options: Sequence[int]) -> Value:
    (height, width), (rows, columns) = each(size, 2), each(options[2], 2)
    channels = x.shape[-2] // product(each(options[0], 2))
    padded = full([*x.shape[:-2], channels, height + 2 * rows, width + 2 * columns], 0)
    summed = put(padded, lambda places: im2col(places, *options[:2], [0], options[3]), x, "add")
    return pad(summed, [-columns, -columns, -rows, -rows])


@rule("diag_embed")
def diag_embed(x: Value, offset: Any, a: int = -2, b: int = -1) -> Value:
    offset = fixed(offset)
    x = pad(x, [0, abs(offset)]).to(x.dtype)
    spread = where(diagonal_numbers(x.shape[-1], x.shape[-1]).equals(offset), unsqueeze(x, -1 if offset > 0 else -2), 0)
    return movedim(spread, [-2, -1], [a, b])


@rule("diagonal")
def diagonal(x: Value, offset: Any, a: int, b: int) -> Value:
    x, offset = movedim(x, [a, b], [-2, -1]), fixed(offset)
    x = slice_(x, -1 if offset > 0 else -2, abs(offset), None)
    steps = iota(item(minimum(tensor(x.shape[-2], INT64), x.shape[-1])))
    return index(x, [*[None] * (x.ndim - 2), steps, steps])


@rule("pad")
def pad_by_mode(x: Value, widths: Sequence[Any], mode: str, value: Any) -> Value:
    if mode != "circular":
        return pad(x, widths, "edge" if mode == "replicate" else mode, value if mode == "constant" else None)
    for n, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        size = x.shape[-n]
        x = take(x, -n, remainder(iota(size + before + after) - before, tensor(size, INT64)))
    return x


@rule("pixel_shuffle")
def pixel_shuffle(x: Value, factor: Any) -> Value:
    *batch, channels, height, width = x.shape
    x = reshape(x, [*batch, channels // (factor * factor), factor, factor, height, width])
    return reshape(movedim(x, [-4, -3], [-3, -1]), [*x.shape[:-4], height * factor, width * factor])


@rule("pixel_unshuffle")
def pixel_unshuffle(x: Value, factor: Any) -> Value:
    *batch, height, width = x.shape
    x = reshape(x, [*batch, height // factor, factor, width // factor, factor])
    return flatten(movedim(x, [-3, -1], [-4, -3]), -5, -3)


@rule("repeat_interleave.self_int repeat_interleave.self_Tensor")
def repeat_interleave(x: Value, counts: Any, dim: int | None, **_hint: Any) -> Value:
    x, dim = (flatten(x), 0) if dim is None else (x, wrap(dim, x.ndim))
    if not isinstance(counts, Value):
        return flatten(expand(unsqueeze(x, dim + 1), replaced(x.shape, dim, x.shape[dim], counts)), dim, dim + 1)
    ends = cumsum(expand(counts.to(INT64), [x.shape[dim]]), 0)
    passed = at_most(ends, unsqueeze(iota(item(take(ends, 0, -1))), 1))
    return take(x, dim, reduce("Sum", passed, 1))


@rule("meshgrid")
def meshgrid(parts: Sequence[Value], indexing: str = "ij") -> list[Value]:
    rank = len(parts)
    grids = broadcast(*(reshape(part, replaced([1] * rank, n, numel(part))) for n, part in enumerate(parts)))
    return [transpose(grid, 0, int(indexing == "xy" and rank > 1)) for grid in grids]


def _at_least(rank: int, x: Value) -> Value:
    return reshape(x, [*[1] * (rank - x.ndim), *x.shape])


rules(
    {
        "t numpy_T matrix_H": lambda x: permute(x, range(x.ndim)[::-1]),
        "mT mH adjoint": lambda x: transpose(x, -2, -1),
        "ravel": flatten,
        "diag": lambda x, offset: diag_embed(x, offset) if x.ndim == 1 else diagonal(x, offset, 0, 1),
        "_shape_as_tensor": lambda x: vector(x.shape),
        "unflatten": lambda x, dim, sizes: reshape(x, replaced(x.shape, wrap(dim, x.ndim), *sizes)),
        "view_as reshape_as": lambda x, other: reshape(x, other.shape),
        "expand_as": lambda x, other: expand(x, other.shape),
        "broadcast_tensors": lambda parts: broadcast(*parts),
        "hstack": lambda parts: cat([_at_least(1, part) for part in parts], int(parts[0].ndim > 1)),
        "vstack": lambda parts: cat([_at_least(2, part) for part in parts], 0),
        "chunk unsafe_chunk": lambda x, count, dim: split(x, (x.shape[dim] + count - 1) // count, dim),
        "unbind": lambda x, dim: [take(x, dim, n) for n in range(fixed(x.shape[dim]))],
        "fliplr": lambda x: flip(x, [1]),
        "flipud": lambda x: flip(x, [0]),
        "constant_pad_nd": lambda x, widths, value: pad(x, widths, value=value),
        "channel_shuffle": lambda x, groups: reshape(
            transpose(reshape(x, replaced(x.shape, 1, groups, -1)), 1, 2), x.shape
        ),
    }
)
