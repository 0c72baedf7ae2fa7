"""The Cholesky factorisation, and what is computed from its factor."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core.mistakes import warn_once
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.linalg.common import (
    adjoint,
    check_square,
    check_system,
    deprecation,
    diagonal,
    first_zero,
    identity_like,
    lapack,
    no_tangent,
    refusing,
    require_success,
    same_batch,
    solve_triangle,
)
from tshim._ops.linalg.solvers import SINGULAR
from tshim._registry import aten, composite
from tshim._registry.definitions import at_each_call


def _until_failure(a: Array) -> tuple[Array, Array]:
    """Factor one matrix by columns, and stop where LAPACK would. JAX's own routine hides where that is."""
    index = jnp.arange(a.shape[-1], dtype=np.int32)

    def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        j, lower, _ = carry
        done = jnp.where(index < j, lower, 0)
        column = lower[:, j] - done @ done[j].conj()
        pivot = column[j].real
        finished = jnp.where(index == j, jnp.sqrt(pivot), jnp.where(index > j, column / jnp.sqrt(pivot), 0))
        column = jnp.where(pivot > 0, finished, lower[:, j].at[j].set(pivot))
        return j + 1, lower.at[:, j].set(column), jnp.where(pivot > 0, 0, j + 1)

    start = np.int32(0), jnp.tril(a), np.int32(0)
    return jax.lax.while_loop(lambda carry: (carry[0] < a.shape[-1]) & (carry[2] == 0), step, start)[1:]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _cholesky(a: Array, upper: bool) -> tuple[Array, Array]:
    """The lower factor, from either triangle of `a`."""
    a = adjoint(a) if upper else a
    info = jnp.zeros(a.shape[:-2], np.int32)
    if a.size == 0:
        return a, info
    lower = jax.lax.linalg.cholesky(a, symmetrize_input=False)
    slowly = jnp.vectorize(_until_failure, signature="(n,n)->(n,n),()")
    return jax.lax.cond(jnp.isnan(diagonal(lower)).any(), lambda: slowly(a), lambda: (lower, info))


@_cholesky.defjvp
def _cholesky_jvp(upper: bool, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    lower, info = _cholesky(primals[0], upper)
    whitened = solve_triangle(adjoint(lower), solve_triangle(lower, tangents[0], lower=True), lower=False, left=False)
    # Both triangles count for half, so the gradient is symmetric although only one triangle is read.
    change = lower @ (jnp.tril(whitened) + jnp.tril(adjoint(whitened), -1)) / 2
    return (lower, info), (change, no_tangent(info))


@lapack("linalg_cholesky_ex", check=refusing("linalg.cholesky"))
def cholesky_ex(a: Array, /, upper: bool, check_errors: bool) -> tuple[Array, Array]:
    check_square("linalg.cholesky", a)
    lower, info = _cholesky(a, upper)
    if check_errors:
        message = "the input is not positive-definite: its leading minor of order {1} is not"
        require_success(info, "linalg.cholesky", message)
    return adjoint(lower) if upper else lower, info


@composite("linalg_cholesky")
def linalg_cholesky(a: Tensor, /, upper: bool) -> Tensor:
    return aten.linalg_cholesky_ex(a, upper=upper, check_errors=True)[0]


@lapack("cholesky", check=lambda call: at_each_call(call, warn_once, deprecation("cholesky", "torch.linalg.cholesky")))
def cholesky(a: Array, /, upper: bool) -> Array:
    return cholesky_ex(a, upper, True)[0]


def _substitute(lower: Array, b: Array) -> Array:
    return solve_triangle(adjoint(lower), solve_triangle(lower, b, lower=True), lower=False)


@jax.custom_jvp
def _solve(lower: Array, b: Array) -> Array:
    return _substitute(lower, b)


@_solve.defjvp
def _solve_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # As in PyTorch, the triangle that is never read gets a gradient too.
    (lower, b), (dl, db) = primals, tangents
    x = _solve(lower, b)
    half = dl @ adjoint(lower)
    return x, _substitute(lower, db - (half + adjoint(half)) @ x)


@lapack("cholesky_solve", "_cholesky_solve_helper", node="CholeskySolveBackward0")
def cholesky_solve(b: Array, factor: Array, /, upper: bool) -> Array:
    check_system("cholesky_solve", factor, b)
    return _solve(*same_batch(adjoint(factor) if upper else factor, b))


@lapack("cholesky_inverse")
def cholesky_inverse(factor: Array, /, upper: bool) -> Array:
    check_square("cholesky_inverse", factor)
    require_success(first_zero(diagonal(factor)), "cholesky_inverse", SINGULAR)
    inverse = cholesky_solve(identity_like(factor), factor, upper)
    return (inverse + adjoint(inverse)) / 2
