"""Inverses, and solutions of square and triangular systems."""

import math
from collections.abc import Sequence

import jax

from tshim._core import sizes
from tshim._core.mistakes import warn_once
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.linalg import lu
from tshim._ops.linalg.common import (
    NOT_LAPACK,
    check_square,
    check_system,
    deprecation,
    diagonal,
    first_zero,
    holds_vectors,
    identity_like,
    lapack,
    no_tangent,
    refusing,
    require_success,
    same_batch,
    solve_triangle,
)
from tshim._registry import aten, composite, kernel
from tshim._registry.definitions import at_each_call

SINGULAR = "the matrix is singular: the diagonal element {1} is zero in its triangular factor"


@jax.custom_jvp
def invert(a: Array) -> tuple[Array, Array]:
    """The inverse, and LAPACK's `info`."""
    packed, _, rows = lu.factor(a)
    return lu.substitute(packed, rows, identity_like(a)), first_zero(diagonal(packed))


@invert.defjvp
def _invert_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    inverse, info = invert(*primals)
    return (inverse, info), (-inverse @ tangents[0] @ inverse, no_tangent(info))


@lapack("linalg_inv_ex", check=refusing("linalg.inv", NOT_LAPACK))
def inv_ex(a: Array, /, check_errors: bool) -> tuple[Array, Array]:
    check_square("linalg.inv", a)
    inverse, info = invert(a)
    if check_errors:
        require_success(info, "linalg.inv", SINGULAR)
    return inverse, info


@composite("linalg_inv", "inverse")
def inv(a: Tensor, /) -> Tensor:
    return aten.linalg_inv_ex(a, check_errors=True)[0]


def solve(a: Array, b: Array, left: bool = True) -> tuple[Array, Array, Array]:
    """The solution, and the packed factors and pivots of `a`. Derivatives reuse those factors."""
    packed, pivots, rows = lu.factor(jax.lax.stop_gradient(a))
    a, b = same_batch(a, b) if left else same_batch(a.mT, b.mT)
    x = jax.lax.custom_linear_solve(
        lambda x: a @ x,
        b,
        solve=lambda _, b: lu.substitute(packed, rows, b, not left),
        transpose_solve=lambda _, b: lu.substitute(packed, rows, b, left),
    )
    return x if left else x.mT, packed, pivots


@lapack(
    "_linalg_solve_ex",
    layout=lu.solution_layout,
    differentiable=(True, False, False, False),
    check=refusing("linalg.solve"),
)
def solve_with_factors(a: Array, b: Array, /, left: bool, check_errors: bool) -> tuple[Array, Array, Array, Array]:
    vectors = holds_vectors(a, b)
    b = b[..., None] if vectors else b
    check_system("linalg.solve", a, b, left)
    if vectors and not left:
        raise RuntimeError("linalg.solve: with left=False, B must be a matrix. Give a row as B.unsqueeze(-2).")
    x, packed, pivots = solve(a, b, left)
    info = first_zero(diagonal(packed))
    if check_errors:
        require_success(info, "linalg.solve", SINGULAR)
    return x[..., 0] if vectors else x, packed, pivots, info


@composite("linalg_solve_ex")
def solve_ex(a: Tensor, b: Tensor, /, left: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    x, _, _, info = aten._linalg_solve_ex(a, b, left=left, check_errors=check_errors)
    return x, info


@composite("linalg_solve")
def linalg_solve(a: Tensor, b: Tensor, /, left: bool) -> Tensor:
    return aten._linalg_solve_ex(a, b, left=left, check_errors=True)[0]


@lapack("linalg_solve_triangular")
def solve_triangular(a: Array, b: Array, /, upper: bool, left: bool, unitriangular: bool) -> Array:
    check_system("linalg.solve_triangular", a, b, left)
    return solve_triangle(a, b, lower=not upper, left=left, unit=unitriangular)


@lapack(
    "triangular_solve",
    by_columns=(0, 1),
    check=lambda call: at_each_call(call, warn_once, deprecation("triangular_solve", "torch.linalg.solve_triangular")),
)
def triangular_solve(b: Array, a: Array, /, upper: bool, transpose: bool, unitriangular: bool) -> tuple[Array, Array]:
    check_system("triangular_solve", a, b)
    a, b = same_batch(a, b)
    return solve_triangle(a.mT if transpose else a, b, lower=upper == transpose, unit=unitriangular), a


@kernel("_linalg_check_errors")
def check_errors(info: Array, /, api_name: str, is_matrix: bool) -> None:
    name = api_name.replace("{", "{{").replace("}", "}}")
    require_success(info.reshape(() if is_matrix else -1), name, "the computation failed with the error code {1}")


@composite("linalg_tensorinv")
def tensorinv(a: Tensor, /, ind: int) -> Tensor:
    if ind <= 0:
        raise RuntimeError(f"linalg.tensorinv: Expected a strictly positive integer for 'ind', but got {ind}")
    rows, columns = a.shape[:ind], a.shape[ind:]
    size = math.prod(rows)
    if size != math.prod(columns):
        raise RuntimeError(f"linalg.tensorinv: the sizes {list(rows)} and {list(columns)} must have the same product")
    return aten.reshape(inv(aten.reshape(a, (size, size))), (*columns, *rows))


@composite("linalg_tensorsolve")
def tensorsolve(a: Tensor, b: Tensor, /, dims: Sequence[int] | None) -> Tensor:
    if dims:
        moved = sizes.wrap_dims(dims, a.ndim)
        a = aten.permute(a, [*(dim for dim in range(a.ndim) if dim not in moved), *moved])
    shape, size = a.shape[b.ndim :], b.numel()
    if math.prod(shape) != size or a.numel() != size * size:
        raise RuntimeError(
            f"linalg.tensorsolve: shapes {list(a.shape)} and {list(b.shape)} do not make a square system"
        )
    return aten.reshape(aten.linalg_solve(aten.reshape(a, (size, size)), aten.reshape(b, (size,))), shape)
