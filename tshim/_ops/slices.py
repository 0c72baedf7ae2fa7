"""Views of some of a tensor's elements: slices, pieces, diagonals and windows."""

import itertools
from collections.abc import Sequence
from typing import Any

from tshim._core import dtypes, formats
from tshim._core.sizes import Shape, check_sizes, largest, less, smallest, wrap_dim
from tshim._core.spec import Geometry
from tshim._core.tensor import Tensor
from tshim._registry import aten, composite, view


def _put(values: Shape, dim: int, *new: int) -> Shape:
    return (*values[:dim], *new, *values[dim + 1 :])


def _existing(g: Geometry, dim: int, name: str, error: type[Exception] = IndexError) -> int:
    if g.ndim == 0:
        raise error(f"{name}() cannot be applied to a 0-dim tensor.")
    return wrap_dim(dim, g.ndim)


def _part(g: Geometry, dim: int, start: int, length: int, step: int = 1) -> Geometry:
    stride = g.strides[dim]
    shape, strides = _put(g.shape, dim, length), _put(g.strides, dim, stride * step)
    return Geometry(shape, strides, g.offset + start * stride, g.dtype, g.conj, g.neg)


@view("select")
def select(g: Geometry, /, dim: int, index: int) -> Geometry:
    dim = _existing(g, dim, "select")
    size = g.shape[dim]
    if less(index, -size) or not less(index, size):
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {size}")
    offset = g.offset + (index + size if less(index, 0) else index) * g.strides[dim]
    return Geometry(_put(g.shape, dim), _put(g.strides, dim), offset, g.dtype, g.conj, g.neg)


def _clamped(index: int, size: int) -> int:
    return largest(index + size, 0) if less(index, 0) else smallest(index, size)


@view("slice")
def sliced(g: Geometry, /, dim: int, start: int | None, end: int | None, step: int) -> Geometry:
    dim = _existing(g, dim, "slice")
    if step <= 0:
        raise RuntimeError("slice step must be positive")
    size = g.shape[dim]
    start, end = 0 if start is None else _clamped(start, size), size if end is None else _clamped(end, size)
    return _part(g, dim, start, (largest(end - start, 0) + step - 1) // step, step)


@view("narrow.default", node="SliceBackward0")
def narrow(g: Geometry, /, dim: int, start: int, length: int) -> Geometry:
    dim = _existing(g, dim, "narrow", RuntimeError)
    size = g.shape[dim]
    if less(length, 0):
        raise RuntimeError("narrow(): length must be non-negative.")
    if less(start, -size) or less(size, start):
        raise IndexError(f"start out of range (expected to be in range of [{-size}, {size}], but got {start})")
    start = start + size if less(start, 0) else start
    if less(size, start + length):
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds dimension size ({size}).")
    return _part(g, dim, start, length)


@composite("narrow_copy")
def narrow_copy(self: Tensor, dim: int, start: int, length: int) -> Tensor:
    if dim >= self.ndim:
        raise RuntimeError(f"narrow_copy(): dim {dim} is out of range for the shape {list(self.shape)}")
    return aten.narrow(self, dim, start, length).clone(memory_format=formats.contiguous_format)


@composite("narrow.Tensor")
def narrow_from(self: Tensor, dim: int, start: Tensor, length: int) -> Tensor:
    if start.ndim or start.dtype.kind != dtypes.INTEGER:
        raise RuntimeError("start must be an 0-dim integral Tensor.")
    return aten.narrow(self, dim, start.item(), length)


@view("split_with_sizes", "split.sizes", node="SplitWithSizesBackward0")
def split_with_sizes(g: Geometry, sizes: Sequence[int], /, dim: int) -> list[Geometry]:
    dim = _existing(g, dim, "split", RuntimeError)
    if any(less(size, 0) for size in sizes) or sum(sizes) != g.shape[dim]:
        raise RuntimeError(
            f"split_with_sizes expects split_sizes to be non-negative and to sum exactly to {g.shape[dim]}, "
            f"the size of dimension {dim}, but got split_sizes={list(sizes)}"
        )
    starts = itertools.accumulate(sizes, initial=0)
    return [_part(g, dim, start, size) for start, size in zip(starts, sizes, strict=False)]


@view("split.Tensor")
def split(g: Geometry, size: int, /, dim: int) -> list[Geometry]:
    total = g.shape[_existing(g, dim, "split", RuntimeError)]
    if less(size, 0) or (size == 0 and total != 0):
        raise RuntimeError(f"split_size must be positive, or 0 for an empty dimension, but got {size}")
    whole, rest = (0, 0) if total == 0 else divmod(total, size)
    return split_with_sizes(g, [size] * whole + [rest] * (rest != 0 or whole == 0), dim)


@view("chunk", node="SplitBackward0")
def chunk(g: Geometry, chunks: int, /, dim: int) -> list[Geometry]:
    total = g.shape[_existing(g, dim, "chunk", RuntimeError)]
    if chunks <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    return split_with_sizes(g, [0] * chunks, dim) if total == 0 else split(g, (total + chunks - 1) // chunks, dim)


view("unsafe_split", tied=False)(split)
view("unsafe_split_with_sizes", tied=False)(split_with_sizes)
view("unsafe_chunk", tied=False, node="UnsafeSplitBackward0")(chunk)


@view("unbind")
def unbind(g: Geometry, /, dim: int) -> list[Geometry]:
    return [select(g, dim, index) for index in range(g.shape[_existing(g, dim, "unbind")])]


@view("diagonal", "linalg_diagonal", node="DiagonalBackward0")
def diagonal(g: Geometry, /, offset: int, dim1: int, dim2: int) -> Geometry:
    rows, columns = wrap_dim(dim1, g.ndim), wrap_dim(dim2, g.ndim)
    if rows == columns:
        raise RuntimeError(f"diagonal dimensions cannot be identical {dim1}, {dim2}")
    down, across = max(-offset, 0), max(offset, 0)
    length = largest(smallest(g.shape[rows] - down, g.shape[columns] - across), 0)
    others = [dim for dim in range(g.ndim) if dim not in (rows, columns)]
    return g._replace(
        shape=(*(g.shape[dim] for dim in others), length),
        strides=(*(g.strides[dim] for dim in others), g.strides[rows] + g.strides[columns]),
        offset=g.offset + (0 if length == 0 else down * g.strides[rows] + across * g.strides[columns]),
    )


@view("unfold")
def unfold(g: Geometry, /, dimension: int, size: int, step: int) -> Geometry:
    dim = wrap_dim(dimension, g.ndim)
    length, stride = (g.shape[dim], g.strides[dim]) if g.ndim else (1, 1)
    if size < 0 or less(length, size):
        raise RuntimeError(f"maximum size for tensor at dimension {dim} is {length} but size is {size}")
    if step <= 0:
        raise RuntimeError(f"step is {step} but must be > 0")
    outer = _part(g, dim, 0, (length - size) // step + 1, step) if g.ndim else g
    return outer._replace(shape=(*outer.shape, size), strides=(*outer.strides, stride))


@composite("slice_inverse")
def slice_inverse(self: Tensor, src: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    """`self` is that slice of a tensor shaped as `src`, whose geometry so says all that the other arguments do."""
    return aten.as_strided(self, src.shape, src.stride(), src.storage_offset())


@view("as_strided", "_reshape_alias", absolute=True)
def as_strided(g: Geometry, /, size: Shape, stride: Shape, storage_offset: Any = None) -> Geometry:
    offset = g.offset if storage_offset is None else storage_offset
    if len(size) != len(stride):
        raise RuntimeError(f"mismatch in length of strides and shape: {list(stride)} and {list(size)}")
    if any(less(value, 0) for value in (*stride, offset)):
        raise RuntimeError(f"as_strided: strides {list(stride)} and storage offset {offset} must not be negative")
    return g._replace(shape=check_sizes(size), strides=stride, offset=offset)
