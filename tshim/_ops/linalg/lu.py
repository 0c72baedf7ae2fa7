"""The LU factorisation with partial pivoting. Pivots are LAPACK's: the row swapped with each row, counted from 1."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.mistakes import warn_once
from tshim._core.sizes import Shape
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, require_within
from tshim._ops.linalg.common import (
    check_matrix,
    check_system,
    deprecation,
    diagonal,
    first_zero,
    lapack,
    refusing,
    require_success,
    same_batch,
    solve_triangle,
)
from tshim._registry import aten, composite, kernel, layouts


def factor(a: Array) -> tuple[Array, Array, Array]:
    """L and U packed in one matrix, the pivots, and the `rows` for which `a[rows] = L @ U`."""
    if a.size == 0:
        rows = jnp.broadcast_to(jnp.arange(a.shape[-2], dtype=np.int32), a.shape[:-1])
        return a, rows[..., : a.shape[-1]] + 1, rows
    packed, swaps, rows = jax.lax.linalg.lu(a)
    return packed, swaps + 1, rows


def substitute(packed: Array, rows: Array, b: Array, transposed: bool = False) -> Array:
    """Solve `a @ x = b`, or `a.mT @ x = b`, given the factors of `a`."""
    packed, b = same_batch(packed, b)
    if b.size == 0:
        return b
    rows = jnp.broadcast_to(jnp.argsort(rows) if transposed else rows, b.shape[:-1])[..., None]
    if transposed:
        x = solve_triangle(packed.mT, solve_triangle(packed.mT, b, lower=True), lower=False, unit=True)
        return jnp.take_along_axis(x, rows, -2, mode="clip")
    permuted = jnp.take_along_axis(b, rows, -2, mode="clip")
    return solve_triangle(packed, solve_triangle(packed, permuted, lower=True, unit=True), lower=False)


def _rows_of(name: str, packed: Array, pivots: Array) -> Array:
    *batch, height, width = packed.shape
    if pivots.dtype != np.int32:
        raise RuntimeError(f"{name}: pivots should be torch.int32, as lu_factor returns them, not {pivots.dtype}")
    if pivots.shape != (*batch, min(height, width)):
        raise ValueError(f"{name}: pivots of shape {list(pivots.shape)} do not fit factors of {list(packed.shape)}")
    require_within(jnp, pivots, 1, height + 1, RuntimeError, f"{name}: pivots must be from 1 to {height}, but got {{}}")
    return jax.lax.linalg.lu_pivots_to_permutation(pivots - 1, height)


def _permutation_matrix(rows: Array, dtype: Any) -> Array:
    return (jnp.arange(rows.shape[-1])[:, None] == rows[..., None, :]).astype(dtype)


def _triangles(packed: Array) -> tuple[Array, Array]:
    height, rank = packed.shape[-2], min(packed.shape[-2:])
    lower = jnp.tril(packed[..., :rank], -1) + jnp.eye(height, rank, dtype=packed.dtype)
    return lower, jnp.triu(packed[..., :rank, :])


def _check_factorable(name: str, a: Array, pivot: bool) -> None:
    check_matrix(name, a)
    if not pivot:
        raise RuntimeError(f"{name}: LU without pivoting is not implemented")


@lapack("linalg_lu_factor_ex")
def lu_factor_ex(a: Array, /, pivot: bool, check_errors: bool) -> tuple[Array, Array, Array]:
    _check_factorable("linalg.lu_factor", a, pivot)
    packed, pivots, _ = factor(a)
    info = first_zero(diagonal(packed))
    if check_errors:
        message = "U[{1},{1}] is zero, so the factors cannot solve a system. linalg.lu_factor_ex returns them anyway."
        require_success(info, "linalg.lu_factor", message, RuntimeError)
    return packed, pivots, info


@composite("linalg_lu_factor")
def lu_factor(a: Tensor, /, pivot: bool) -> tuple[Tensor, ...]:
    return tuple(aten.linalg_lu_factor_ex(a, pivot=pivot, check_errors=True))[:2]


@composite("_lu_with_info")
def lu_with_info(a: Tensor, /, pivot: bool, check_errors: bool) -> tuple[Tensor, ...]:
    warn_once(deprecation("lu", "torch.linalg.lu_factor or torch.linalg.lu_factor_ex"))
    # PyTorch accepts a singular matrix here, whatever `check_errors` says.
    return tuple(aten.linalg_lu_factor_ex(a, pivot=pivot))


@lapack("linalg_lu", by_columns=(), differentiable=(False, True, True))
def lu(a: Array, /, pivot: bool) -> tuple[Array, Array, Array]:
    _check_factorable("linalg.lu", a, pivot)
    packed, _, rows = factor(a)
    return _permutation_matrix(rows, a.dtype), *_triangles(packed)


@kernel("lu_unpack", accepts=dtypes.STANDARD, differentiable=(False, True, True))
def lu_unpack(packed: Array, pivots: Array, /, unpack_data: bool, unpack_pivots: bool) -> tuple[Array, Array, Array]:
    check_matrix("lu_unpack", packed)
    nothing = jnp.zeros(0, packed.dtype)
    p = _permutation_matrix(_rows_of("lu_unpack", packed, pivots), packed.dtype) if unpack_pivots else nothing
    lower, upper = _triangles(packed) if unpack_data else (nothing, nothing)
    return p, lower, upper


def solution_layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    """LAPACK solves `x @ a = b` as its transpose, which leaves `x` stored by rows."""
    return layouts.column_major(call, shape, position) if position == 1 or (position == 0 and call["left"]) else None


@lapack("linalg_lu_solve", operands=("packed", "b"), layout=solution_layout, check=refusing("linalg.lu_solve"))
def linalg_lu_solve(packed: Array, pivots: Array, b: Array, /, left: bool, adjoint: bool) -> Array:
    check_system("linalg.lu_solve", packed, b, left)
    if pivots.shape != packed.shape[:-1]:
        raise RuntimeError(
            f"linalg.lu_solve: pivots of {list(pivots.shape)} do not fit factors of {list(packed.shape)}"
        )
    rows = _rows_of("linalg.lu_solve", packed, pivots)
    packed = packed.conj() if adjoint else packed
    return substitute(packed, rows, b, adjoint) if left else substitute(packed, rows, b.mT, not adjoint).mT


@composite("lu_solve")
def lu_solve(b: Tensor, packed: Tensor, pivots: Tensor, /) -> Tensor:
    warn_once(deprecation("lu_solve", "torch.linalg.lu_solve"))
    return aten.linalg_lu_solve(packed, pivots, b)
