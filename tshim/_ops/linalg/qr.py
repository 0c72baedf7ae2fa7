"""The QR factorisation, and products of Householder reflectors."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core.mistakes import warn_once
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.linalg.common import (
    adjoint,
    check_matrix,
    deprecation,
    identity_like,
    lapack,
    refusing,
    solve_triangle,
    without_derivative,
)
from tshim._registry import aten, composite


@lapack("linalg_qr", by_columns=(0, 1), check=refusing("linalg.qr"))
def linalg_qr(a: Array, /, mode: str) -> tuple[Array, Array]:
    check_matrix("linalg.qr", a)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: unrecognized mode {mode!r}: choose 'reduced', 'complete' or 'r'")
    factor = functools.partial(jax.lax.linalg.qr, full_matrices=mode == "complete")
    if mode == "reduced" or (mode == "complete" and a.shape[-2] <= a.shape[-1]):
        return factor(a)
    q, r = without_derivative(f"linalg.qr is not differentiable with mode={mode!r}. Use mode='reduced'.", factor, a)
    return jnp.zeros(0, a.dtype) if mode == "r" else q, r


@composite("qr")
def qr(a: Tensor, /, some: bool) -> tuple[Tensor, ...]:
    warn_once(deprecation("qr", "torch.linalg.qr"))
    return tuple(aten.linalg_qr(a, "reduced" if some else "complete"))


def _reflectors(a: Array) -> tuple[Array, Array]:
    if a.size == 0:
        return a, jnp.zeros((*a.shape[:-2], min(a.shape[-2:])), a.dtype)
    transposed, tau = jnp.linalg.qr(a, mode="raw")
    return transposed.mT, tau


@lapack("geqrf")
def geqrf(a: Array, /) -> tuple[Array, Array]:
    check_matrix("geqrf", a)
    return without_derivative("the derivative for 'geqrf' is not implemented. Use linalg.qr.", _reflectors, a)


def _check_reflectors(name: str, packed: Array, tau: Array) -> None:
    check_matrix(name, packed)
    if tau.ndim != packed.ndim - 1 or tau.shape[:-1] != packed.shape[:-2] or tau.shape[-1] > min(packed.shape[-2:]):
        raise RuntimeError(f"{name}: tau of shape {list(tau.shape)} does not fit reflectors of {list(packed.shape)}")


def _reflect(packed: Array, tau: Array, c: Array, inverse: bool) -> Array:
    """`Q @ c`, or `adjoint(Q) @ c`.

    All the reflectors act at once, as `Q = I - V T adjoint(V)` with a triangular T (the compact WY form).
    """
    vectors = packed[..., : tau.shape[-1]]
    vectors = jnp.tril(vectors, -1) + identity_like(vectors)
    weighted = (tau.conj() if inverse else tau)[..., None] * adjoint(vectors)
    return c - vectors @ solve_triangle(weighted @ vectors, weighted @ c, lower=inverse, unit=True)


def _without_reflectors(call: dict[str, Any]) -> tuple[str, ...]:
    return ("packed", "tau") if call["tau"].numel == 0 else ()


@lapack(
    "linalg_householder_product",
    "orgqr",
    inert=_without_reflectors,
    node="LinalgHouseholderProductBackward0",
    saves=("packed", "tau", 0),
)
def householder_product(packed: Array, tau: Array, /) -> Array:
    _check_reflectors("linalg.householder_product", packed, tau)
    if packed.shape[-2] < packed.shape[-1]:
        raise RuntimeError(f"linalg.householder_product: the input {list(packed.shape)} has more columns than rows")
    return _reflect(packed, tau, identity_like(packed), False)


def _check_ormqr(call: dict[str, Any]) -> None:
    packed, tau, c = call["packed"], call["tau"], call["c"]
    _check_reflectors("ormqr", packed, tau)
    check_matrix("ormqr", c)
    if tau.shape[-1] != min(packed.shape[-2:]):
        raise RuntimeError(f"ormqr: {min(packed.shape[-2:])} reflectors need as many tau, but got {tau.shape[-1]}")
    if c.shape[:-2] != packed.shape[:-2] or c.shape[-2 if call["left"] else -1] != packed.shape[-2]:
        raise RuntimeError(f"ormqr: reflectors of shape {list(packed.shape)} cannot multiply a {list(c.shape)} tensor")


@lapack("ormqr", check=_check_ormqr, inert=_without_reflectors)
def ormqr(packed: Array, tau: Array, c: Array, /, left: bool, transpose: bool) -> Array:
    return _reflect(packed, tau, c, transpose) if left else adjoint(_reflect(packed, tau, adjoint(c), not transpose))
