"""The LDL factorisation of a symmetric or Hermitian matrix with Bunch-Kaufman pivoting, which JAX lacks.

The format is LAPACK's. D has blocks of size 1 and 2, and each block's columns of L lie below it. A pivot is the row,
counted from 1, that was swapped with the block's last row. Both pivots of a block of size 2 are negative.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import sizes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, require
from tshim._ops.linalg.common import check_square, check_system, lapack, refusing, require_success, without_derivative
from tshim._registry import aten, composite

# The threshold that makes the bound on the growth of the elements least.
_GROWTH = (1 + math.sqrt(17)) / 8


def _mirrored(a: Array, hermitian: bool) -> Array:
    return a.conj() if hermitian else a


def _swapped(index: Array, i: Array, j: Array) -> Array:
    return jnp.where(index == i, j, jnp.where(index == j, i, index))


def _magnitude(a: Array) -> Array:
    return abs(a.real) + abs(a.imag)


def _choose_pivot(rest: Array, k: Array) -> tuple[Array, Array]:
    """The row to bring up, and whether the block has size 2."""
    index = jnp.arange(len(rest), dtype=np.int32)
    below = jnp.where(index > k, _magnitude(rest[:, k]), 0)
    rival, own, column_max = below.argmax().astype(np.int32), _magnitude(rest[k, k]), below.max()
    row_max = jnp.where((index >= k) & (index != rival), _magnitude(rest[rival]), 0).max()
    stays = ~(own < _GROWTH * column_max) | (own >= _GROWTH * column_max * (column_max / row_max))
    return jnp.where(stays, k, rival), ~stays & (_magnitude(rest[rival, rival]) < _GROWTH * row_max)


def _block_inverse(lower: Array, k: Array, double: Array, hermitian: bool) -> Array:
    """The inverse of the block of D at `k`, as a 2 x 2 matrix. A block of size 1 is padded with zeros."""
    a, b, c = lower[k, k], lower[k + 1, k], lower[k + 1, k + 1]
    mirror, zero = _mirrored(b, hermitian), jnp.zeros_like(a)
    # Scaled by the off-diagonal element, which is the largest, so that the determinant cannot overflow.
    pair = jnp.array([[c / b, -mirror / b], [zero - 1, a / b]]) / (a / b * c - mirror)
    return jnp.where(double, pair, jnp.array([[1 / a, zero], [zero, zero]]))


def _factor(a: Array, hermitian: bool) -> tuple[Array, Array, Array]:
    size = len(a)
    # One more row and column let the last step read a whole 2 x 2 block.
    index = jnp.arange(size + 1, dtype=np.int32)
    lower = jnp.pad(jnp.tril(a), (0, 1))

    def step(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        k, rest, packed, pivots, info = carry
        if hermitian:
            rest = jnp.where(index[:, None] == index, rest.real, rest)
        row, double = _choose_pivot(rest, k)
        last = k + double
        order = _swapped(index, last, row)
        rest = rest[order][:, order]
        singular = ~double & ~(abs(rest[k, k]) > 0)
        columns = jnp.where((index > last)[:, None], jax.lax.dynamic_slice_in_dim(rest, k, 2, 1), 0)
        multipliers = jnp.where(singular, 0, columns @ _block_inverse(rest, k, double, hermitian))
        in_block = (index >= k) & (index <= last)
        finished = jnp.where((index > last)[:, None], multipliers[:, jnp.clip(index - k, 0, 1)], jnp.tril(rest))
        return (
            last + 1,
            rest - multipliers @ _mirrored(columns, hermitian).T,
            jnp.where(in_block, finished, packed),
            jnp.where(in_block, jnp.where(double, -row - 1, row + 1), pivots),
            jnp.where(singular & (info == 0), k + 1, info),
        )

    start = np.int32(0), lower + _mirrored(jnp.tril(lower, -1), hermitian).T, lower, index, np.int32(0)
    _, _, packed, pivots, info = jax.lax.while_loop(lambda carry: carry[0] < size, step, start)
    return packed[:size, :size], pivots[:size], info


def _solve(packed: Array, pivots: Array, b: Array, hermitian: bool) -> Array:
    size = len(packed)
    index = jnp.arange(size + 1, dtype=np.int32)
    packed = jnp.pad(packed, (0, 1))

    def multipliers(k: Array, last: Array) -> Array:
        columns = jax.lax.dynamic_slice_in_dim(packed, k, 2, 1)
        return jnp.where((index > last)[:, None] & (index[:2] <= last - k), columns, 0)

    def down(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        k, x = carry
        double = pivots[k] < 0
        last = k + double
        x = x[_swapped(index, last, abs(pivots[k]) - 1)]
        head = jax.lax.dynamic_slice_in_dim(x, k, 2)
        solved = (_block_inverse(packed, k, double, hermitian) @ head)[jnp.clip(index - k, 0, 1)]
        return last + 1, jnp.where(((index >= k) & (index <= last))[:, None], solved, x - multipliers(k, last) @ head)

    def up(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        last, x = carry
        k = last - (pivots[last] < 0)
        head = jax.lax.dynamic_slice_in_dim(x, k, 2) - _mirrored(multipliers(k, last), hermitian).T @ x
        return k - 1, jax.lax.dynamic_update_slice_in_dim(x, head, k, 0)[_swapped(index, last, abs(pivots[last]) - 1)]

    _, x = jax.lax.while_loop(lambda carry: carry[0] < size, down, (np.int32(0), jnp.pad(b, ((0, 1), (0, 0)))))
    return jax.lax.while_loop(lambda carry: carry[0] >= 0, up, (np.int32(size - 1), x))[1][:size]


@lapack("linalg_ldl_factor_ex", check=refusing("linalg.ldl_factor"))
def ldl_factor_ex(a: Array, /, hermitian: bool, check_errors: bool) -> tuple[Array, Array, Array]:
    check_square("linalg.ldl_factor", a)
    if a.size == 0:
        return a, jnp.zeros(a.shape[:-1], np.int32), jnp.zeros(a.shape[:-2], np.int32)
    factor = jnp.vectorize(functools.partial(_factor, hermitian=hermitian), signature="(n,n)->(n,n),(n),()")
    packed, pivots, info = without_derivative("the derivative for 'linalg.ldl_factor' is not implemented", factor, a)
    if check_errors:
        require_success(info, "linalg.ldl_factor", "the matrix is singular: D[{1},{1}] is zero")
    return packed, pivots, info


@composite("linalg_ldl_factor")
def ldl_factor(a: Tensor, /, hermitian: bool) -> tuple[Tensor, ...]:
    return tuple(aten.linalg_ldl_factor_ex(a, hermitian=hermitian, check_errors=True))[:2]


@lapack("linalg_ldl_solve", operands=("packed", "b"), check=refusing("linalg.ldl_solve"))
def ldl_solve(packed: Array, pivots: Array, b: Array, /, hermitian: bool) -> Array:
    check_system("linalg.ldl_solve", packed, b)
    if not jnp.issubdtype(pivots.dtype, jnp.integer) or pivots.shape != packed.shape[:-1]:
        raise RuntimeError(
            f"linalg.ldl_solve: expected integer pivots of shape {list(packed.shape[:-1])}, "
            f"but got {pivots.dtype}{list(pivots.shape)}"
        )
    shape = (*sizes.broadcast(packed.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    if 0 in shape:
        return jnp.broadcast_to(b, shape)
    valid = ((pivots != 0) & (abs(pivots) <= packed.shape[-1])).all()
    require(valid, RuntimeError, "linalg.ldl_solve: the pivots are not ones that ldl_factor could return")
    solve = jnp.vectorize(functools.partial(_solve, hermitian=hermitian), signature="(n,n),(n),(n,k)->(n,k)")
    reason = "the derivative for 'linalg.ldl_solve' is not implemented"
    return without_derivative(reason, solve, packed, pivots.astype(np.int32), b)
