"""The singular value decomposition."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core.device import CPU
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.linalg.common import adjoint, check_matrix, diagonal, lapack, reciprocal_gaps, refusing, where_finite
from tshim._ops.linalg.eigen import require_converged
from tshim._registry import aten, composite

_ALGORITHMS = {
    None: None,
    "gesvd": jax.lax.linalg.SvdAlgorithm.QR,
    "gesvdj": jax.lax.linalg.SvdAlgorithm.JACOBI,
}


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def decompose(a: Array, full: bool, driver: str | None) -> tuple[Array, Array, Array]:
    """U, the descending singular values, and the adjoint of V."""
    if a.size == 0:
        *batch, height, width = a.shape
        rank = min(height, width)
        u, vh = (jnp.eye(size, size if full else rank, dtype=a.dtype) for size in (height, width))
        u, vh = (jnp.broadcast_to(x, (*batch, *x.shape)) for x in (u, vh.T))
        return u, diagonal(a).real, vh
    u, s, vh = where_finite(lambda a: jax.lax.linalg.svd(a, full_matrices=full, algorithm=_ALGORITHMS[driver]), a)
    return u, s, vh


def _widened(change: Array, like: Array) -> Array:
    return jnp.pad(change, [(0, full - size) for full, size in zip(like.shape, change.shape, strict=True)])


@decompose.defjvp
def _decompose_jvp(full: bool, driver: str | None, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    (a,), (da,) = primals, tangents
    all_u, s, all_vh = decompose(a, full, driver)
    # The columns beyond the rank are arbitrary, and PyTorch treats them as constants.
    rank = s.shape[-1]
    u, v = all_u[..., :rank], adjoint(all_vh)[..., :rank]
    rotated = adjoint(u) @ da @ v
    by_column, by_row, gaps = s[..., None, :], s[..., :, None], reciprocal_gaps(s * s)
    turn_u = gaps * (rotated * by_column + adjoint(rotated * by_column))
    turn_v = gaps * (rotated * by_row + adjoint(rotated * by_row))
    if jnp.iscomplexobj(a):
        turn_u += jnp.eye(rank, dtype=a.dtype) * (1j * diagonal(rotated).imag / s)[..., None, :]
    du, dv = u @ turn_u, v @ turn_v
    if a.shape[-2] > rank:
        du += (da @ v - u @ rotated) / by_column
    if a.shape[-1] > rank:
        dv += (adjoint(da) @ u - v @ adjoint(rotated)) / by_column
    return (all_u, s, all_vh), (_widened(du, all_u), diagonal(rotated).real, _widened(adjoint(dv), all_vh))


def singular_values(a: Array, driver: str | None = None) -> Array:
    if a.size == 0:
        return diagonal(a).real
    values = functools.partial(jax.lax.linalg.svd, full_matrices=False, compute_uv=False, algorithm=_ALGORITHMS[driver])
    return where_finite(values, a)


def _check_call(call: dict[str, Any]) -> None:
    refusing("linalg.svd")(call)
    if call["driver"] is not None and call["a"].device is CPU:
        raise RuntimeError("linalg.svd: `driver=` is only supported on CUDA inputs")
    if call["driver"] not in _ALGORITHMS:
        raise NotImplementedError(f"linalg.svd: the driver {call['driver']!r} is not implemented")


@lapack("_linalg_svd", by_columns=(0, 2), check=_check_call)
def linalg_svd(a: Array, /, full_matrices: bool, compute_uv: bool, driver: str | None) -> tuple[Array, Array, Array]:
    check_matrix("linalg.svd", a)
    nothing = jnp.zeros(0, a.dtype)
    u, s, vh = decompose(a, full_matrices, driver) if compute_uv else (nothing, singular_values(a, driver), nothing)
    # LAPACK refuses NaN, but turns infinity into NaN without complaint.
    require_converged("linalg.svd", jnp.where(jnp.isinf(a).any((-2, -1))[..., None], 0, s))
    return u, s, vh


@composite("linalg_svd")
def svd_with_adjoint(a: Tensor, /, full_matrices: bool, driver: str | None) -> tuple[Tensor, ...]:
    return tuple(aten._linalg_svd(a, full_matrices, driver=driver))


@composite("linalg_svdvals")
def svdvals(a: Tensor, /, driver: str | None) -> Tensor:
    return aten._linalg_svd(a, False, False, driver=driver)[1]


@composite("svd")
def svd(a: Tensor, /, some: bool, compute_uv: bool) -> tuple[Tensor, Tensor, Tensor]:
    u, s, vh = aten._linalg_svd(a, not some, compute_uv)
    if not compute_uv:
        u, vh = (aten.new_zeros(a, (*a.shape[:-2], size, size)) for size in a.shape[-2:])
    return u, s, aten.mH(vh)
