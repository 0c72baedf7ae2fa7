"""Matrix norms and condition numbers."""

import math
from collections.abc import Sequence

from tshim._core import dtypes, sizes
from tshim._core.mistakes import warn_once
from tshim._core.tensor import Tensor
from tshim._ops.linalg.common import LAPACK_TYPES, check_matrix, check_square, deprecation
from tshim._registry import aten, composite
from tshim._registry.promotion import promote_types

Order = float | str
_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _check_order(name: str, a: Tensor, order: Order) -> None:
    check_matrix(name, a)
    if a.dtype not in dtypes.INEXACT:
        raise RuntimeError(f"{name}: Expected a floating point or complex tensor, but got {a.dtype.label}")
    if order not in _ORDERS:
        raise RuntimeError(f"{name}: Order {order} not supported. Choose one of {_ORDERS}.")


def _extreme(values: Tensor, order: float, dim: int, keepdim: bool) -> Tensor:
    if order < 0:
        return aten.amin(values, dim, keepdim)
    # The largest of no norms at all is 0, as their sum is.
    return (aten.amax if values.shape[dim] else aten.sum)(values, dim, keepdim)


@composite("linalg_matrix_norm")
def matrix_norm(a: Tensor, /, ord: Order, dim: Sequence[int], keepdim: bool, dtype: dtypes.dtype | None) -> Tensor:
    _check_order("linalg.matrix_norm", a, ord)
    if len(dim) != 2:
        raise RuntimeError(f"linalg.matrix_norm: dim must be a 2-tuple, but got {dim}")
    rows, columns = sizes.wrap_dims(dim, a.ndim)
    if dtype is not None and (dtype.kind != a.dtype.kind or promote_types(a.dtype, dtype) is not dtype):
        raise RuntimeError(f"linalg.matrix_norm: {a.dtype} cannot become {dtype} without narrowing or a change of kind")
    if ord == "fro":
        return aten.linalg_vector_norm(a, 2, dim, keepdim, dtype=dtype)
    if isinstance(ord, str) or abs(ord) == 2:
        if a.dtype not in LAPACK_TYPES:
            raise RuntimeError(f"linalg.matrix_norm: Low precision dtypes not supported for the order {ord}")
        values = aten.linalg_svdvals(aten.movedim(a if dtype is None else a.to(dtype), (rows, columns), (-2, -1)))
        norm = aten.sum(values, -1) if isinstance(ord, str) else _extreme(values, ord, -1, False)
        return aten.unsqueeze(aten.unsqueeze(norm, min(rows, columns)), max(rows, columns)) if keepdim else norm
    summed, compared = (rows, columns) if abs(ord) == 1 else (columns, rows)
    sums = aten.linalg_vector_norm(a, 1, summed, keepdim, dtype=dtype)
    return _extreme(sums, ord, compared - (not keepdim and summed < compared), keepdim)


@composite("linalg_norm")
def norm(
    a: Tensor, /, ord: Order | None, dim: Sequence[int] | None, keepdim: bool, dtype: dtypes.dtype | None
) -> Tensor:
    if dim is not None and len(dim) not in (1, 2):
        raise RuntimeError(f"linalg.norm: dim must be of length 1 or 2, but got {list(dim)}")
    if dim is None and ord is not None and a.ndim not in (1, 2):
        raise RuntimeError(f"linalg.norm: with ord but no dim, the input must be 1D or 2D, but it is {a.ndim}D")
    if isinstance(ord, str) or (ord is not None and (a.ndim if dim is None else len(dim)) == 2):
        return matrix_norm(a, ord, (0, 1) if dim is None else dim, keepdim, dtype)
    return aten.linalg_vector_norm(a, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@composite("nuclear_norm")
def nuclear_norm(a: Tensor, /, keepdim: bool, dim: Sequence[int] = (-2, -1)) -> Tensor:
    warn_once(deprecation("nuclear_norm", "torch.linalg.matrix_norm"))
    return matrix_norm(a, "nuc", dim, keepdim, None)


@composite("linalg_cond")
def cond(a: Tensor, /, p: Order | None) -> Tensor:
    p = 2 if p is None else p
    _check_order("linalg.cond", a, p)
    if isinstance(p, str) or abs(p) != 2:
        check_square(f"linalg.cond(p={p})", a)
    if a.numel() == 0:
        return aten.new_zeros(a, a.shape[:-2], dtype=a.dtype.to_real())
    if p in (2, -2, "nuc"):
        values = aten.linalg_svdvals(a)
        if p == "nuc":
            return aten.mul(aten.sum(values, -1), aten.sum(aten.reciprocal(values), -1))
        largest, least = aten.select(values, -1, 0), aten.select(values, -1, -1)
        return aten.div(largest, least) if p == 2 else aten.div(least, largest)
    product = aten.mul(aten.linalg_matrix_norm(a, p), aten.linalg_matrix_norm(aten.linalg_inv_ex(a)[0], p))
    # The inverse of a singular matrix holds NaN.
    return aten.nan_to_num(product, math.inf, math.inf, -math.inf)
