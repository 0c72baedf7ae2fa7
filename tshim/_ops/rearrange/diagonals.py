"""Triangles and diagonals of matrices."""

from typing import Any

import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.casting import cast
from tshim._core.sizes import check_sizes, wrap_dim
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, index_dtype
from tshim._ops.rearrange.repeating import run_numbers
from tshim._registry import Host, aten, composite, kernel


def _grid(xp: Any, rows: int, columns: int) -> tuple[Array, Array]:
    return xp.arange(rows)[:, None], xp.arange(columns)


def _triangle(xp: Any, name: str, x: Array, diagonal: int) -> Array:
    if x.ndim < 2:
        raise RuntimeError(f"{name}: input tensor must have at least 2 dimensions")
    row, column = _grid(xp, *x.shape[-2:])
    # Clipped, so that the sum below cannot overflow.
    edge = row + xp.clip(diagonal, -x.shape[-2], x.shape[-1])
    return xp.where(column <= edge if name == "tril" else column >= edge, x, xp.zeros((), x.dtype))


@kernel("tril", accepts=dtypes.STANDARD, host=Host.MOVES, dynamic=("diagonal",))
def tril(xp: Any, x: Array, /, diagonal: int) -> Array:
    return _triangle(xp, "tril", x, diagonal)


@kernel("triu", accepts=dtypes.STANDARD, host=Host.MOVES, dynamic=("diagonal",))
def triu(xp: Any, x: Array, /, diagonal: int) -> Array:
    return _triangle(xp, "triu", x, diagonal)


def _triangle_indices(xp: Any, rows: int, columns: int, offset: int, dtype: Any, lower: bool) -> Array:
    check_sizes((rows, columns))
    if dtype not in (np.int16, np.int32, np.int64):
        raise NotImplementedError(f"the indices of a triangle are not implemented for '{dtype}'")
    # Where each row is cut depends on sizes alone, and so does the length of the result.
    cut = np.clip(np.arange(rows) + (offset + lower), 0, columns)
    lengths = cut if lower else columns - cut
    total = int(lengths.sum())
    row = run_numbers(xp, xp.asarray(lengths), total)
    shift = xp.asarray((0 if lower else cut) - (np.cumsum(lengths) - lengths))
    return cast(xp.stack([row, xp.arange(total, dtype=index_dtype(xp)) + shift[row]]), dtype)


@kernel("tril_indices", host=Host.ALWAYS)
def tril_indices(xp: Any, row: int, col: int, offset: int, dtype: Any) -> Array:
    return _triangle_indices(xp, row, col, offset, dtype, lower=True)


@kernel("triu_indices", host=Host.ALWAYS)
def triu_indices(xp: Any, row: int, col: int, offset: int, dtype: Any) -> Array:
    return _triangle_indices(xp, row, col, offset, dtype, lower=False)


@kernel("eye", host=Host.ALWAYS)
def eye(xp: Any, n: int, dtype: Any, m: int | None = None) -> Array:
    row, column = _grid(xp, *check_sizes((n, n if m is None else m)))
    return cast(row == column, dtypes.get_default_dtype().numpy if dtype is None else dtype)


@kernel("diag_embed", host=Host.MOVES)
def diag_embed(xp: Any, x: Array, /, offset: int, dim1: int, dim2: int) -> Array:
    dims = wrap_dim(dim1, x.ndim + 1), wrap_dim(dim2, x.ndim + 1)
    if dims[0] == dims[1]:
        raise RuntimeError(f"diagonal dimensions cannot be identical {dim1}, {dim2}")
    if offset:
        x = xp.concatenate([x, xp.zeros((*x.shape[:-1], abs(offset)), x.dtype)], -1)
    row, column = _grid(xp, x.shape[-1], x.shape[-1])
    spread = x[..., None] if offset >= 0 else x[..., None, :]
    return xp.moveaxis(xp.where(row + offset == column, spread, xp.zeros((), x.dtype)), (-2, -1), dims)


@composite("diag")
def diag(self: Tensor, diagonal: int) -> Tensor:
    if self.ndim not in (1, 2):
        raise RuntimeError(f"diag(): Supports 1D or 2D tensors. Got {self.ndim}D")
    return aten.diag_embed(self, diagonal) if self.ndim == 1 else aten.diagonal_copy(self, diagonal)


@composite("diagflat")
def diagflat(self: Tensor, offset: int) -> Tensor:
    return aten.diag_embed(self.reshape(-1), offset)


@composite("fill_diagonal_")
def fill_diagonal_(self: Tensor, fill_value: Scalar, wrap: bool) -> Tensor:
    if self.ndim < 2:
        raise RuntimeError("fill_diagonal_: the tensor must have at least 2 dimensions")
    if self.ndim > 2 and any(size != self.shape[0] for size in self.shape):
        raise RuntimeError(f"all dimensions of input must be of equal length, but they are {list(self.shape)}")
    height, width = self.shape[:2]
    if wrap and sizes.less(width + 1, height):
        # The diagonal starts again after each square, with one row left out between them.
        row = aten.arange(height, device=self.device).unsqueeze(1)
        return self.masked_fill_(row % (width + 1) == aten.arange(width, device=self.device), fill_value)
    line = self
    while line.ndim > 1:
        line = line.diagonal()
    line.fill_(fill_value)
    return self
