"""Determinants and their logarithms, from the LU factors."""

from typing import Any

import jax
import jax.numpy as jnp

from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.linalg import lu
from tshim._ops.linalg.common import NOT_LAPACK, check_square, diagonal, identity_like, lapack, refusing
from tshim._ops.linalg.solvers import invert
from tshim._registry import aten, composite


def _signed_diagonal(a: Array) -> Array:
    """Numbers whose product is the determinant."""
    packed, pivots, _ = lu.factor(a)
    return jnp.where(pivots == jnp.arange(1, a.shape[-1] + 1), diagonal(packed), -diagonal(packed))


@jax.custom_jvp
def _det(a: Array) -> Array:
    return _signed_diagonal(a).prod(-1)


@_det.defjvp
def _det_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (a,), (da,) = primals, tangents
    det = _det(a)
    if a.shape[-1] == 1:
        return det, da[..., 0, 0]
    # PyTorch's gradient is 0 at a matrix that is exactly singular.
    invertible = jnp.where((det == 0)[..., None, None], identity_like(a), a)
    return det, det * (invert(invertible)[0].mT * da).sum((-2, -1))


@jax.custom_jvp
def _slogdet(a: Array) -> tuple[Array, Array]:
    factors = _signed_diagonal(a)
    signs = jnp.sign(factors)
    signs = signs if jnp.iscomplexobj(a) else jnp.where(jnp.isnan(signs), 0, signs)
    return signs.prod(-1), jnp.log(abs(factors)).sum(-1)


@_slogdet.defjvp
def _slogdet_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    (a,), (da,) = primals, tangents
    sign, log = _slogdet(a)
    change = (invert(a)[0].mT * da).sum((-2, -1))
    return (sign, log), (1j * sign * change.imag if jnp.iscomplexobj(a) else jnp.zeros_like(sign), change.real)


def _factors(a: Tensor) -> tuple[Tensor, ...]:
    """PyTorch factors the transpose of a real contiguous matrix, which LAPACK can read as it lies."""
    a = aten.mT(a) if a.is_contiguous() and not a.dtype.is_complex else a
    return tuple(aten.linalg_lu_factor_ex(a.detach()))[:2]


@lapack("linalg_det", "det", by_columns=(), node="LinalgDetBackward0", saves=("a", 0), check=refusing("linalg.det"))
def det(a: Array, /) -> Array:
    check_square("linalg.det", a)
    return _det(a)


@composite("_linalg_det")
def det_with_factors(a: Tensor, /) -> tuple[Tensor, ...]:
    return aten.linalg_det(a), *_factors(a)


@lapack(
    "linalg_slogdet",
    "slogdet",
    by_columns=(),
    node="LinalgSlogdetBackward0",
    saves=("a", 0),
    check=refusing("linalg.slogdet", NOT_LAPACK),
)
def slogdet(a: Array, /) -> tuple[Array, Array]:
    check_square("linalg.slogdet", a)
    return _slogdet(a)


@composite("_linalg_slogdet")
def slogdet_with_factors(a: Tensor, /) -> tuple[Tensor, ...]:
    return *aten.linalg_slogdet(a), *_factors(a)


@lapack("logdet", by_columns=(), node="WhereBackward0", saves=("a",), check=refusing("logdet", NOT_LAPACK))
def logdet(a: Array, /) -> Array:
    check_square("logdet", a)
    sign, log = _slogdet(a)
    return jnp.log(sign) + log if jnp.iscomplexobj(a) else jnp.where(sign == -1, jnp.nan, log)
