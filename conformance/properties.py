"""What is fixed about a result that is not unique.

Such a result is never compared as it stands. A function here maps it to quantities that every right answer shares, and
those are compared. Each takes the outputs as arrays, then the call's own arguments.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Arrays = list[np.ndarray]
Invariants = dict[str, np.ndarray]


def _adjoint(matrix: np.ndarray) -> np.ndarray:
    return np.conj(np.swapaxes(matrix, -1, -2))


def _linalg_svd(outputs: Arrays, *_: Any, **__: Any) -> Invariants:
    u, s, vh = outputs
    rank = s.shape[-1]
    product = (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :]
    return {"S": s, "U S Vh": product, "U^H U": _adjoint(u) @ u, "V^H V": vh @ _adjoint(vh)}


def _svd(outputs: Arrays, *_: Any, **__: Any) -> Invariants:
    return _linalg_svd([outputs[0], outputs[1], _adjoint(outputs[2])])


def _eigh(outputs: Arrays, *_: Any, **__: Any) -> Invariants:
    values, vectors = outputs
    product = (vectors * values[..., None, :]) @ _adjoint(vectors)
    return {"eigenvalues": values, "V L V^H": product, "V^H V": _adjoint(vectors) @ vectors}


def _eigvals(outputs: Arrays, *_: Any, **__: Any) -> Invariants:
    # Sorting complex numbers is unstable under rounding, but sorting their projections is not.
    directions = (1, 1j, 0.6 + 0.8j)
    return {"sorted projections of the eigenvalues": np.stack([np.sort((outputs[0] * d).real) for d in directions])}


def _eig(outputs: Arrays, matrix: np.ndarray, **_: Any) -> Invariants:
    values, vectors = outputs
    residual = (matrix @ vectors - vectors * values[..., None, :]) / np.abs(matrix).max(initial=1)
    return {**_eigvals(outputs), "A V - V L": residual, "norms of V": np.linalg.norm(vectors, axis=-2)}


def _qr(outputs: Arrays, *_: Any, **__: Any) -> Invariants:
    q, r = outputs
    found = {"|R|": np.abs(r), "R^H R": _adjoint(r) @ r}
    return {**found, "Q R": q @ r, "Q^H Q": _adjoint(q) @ q} if q.ndim > 1 else found


def _picked(x: np.ndarray, indices: np.ndarray, dim: int) -> Invariants:
    x = np.atleast_1d(x)
    indices = np.expand_dims(indices, dim) if indices.ndim < x.ndim else indices
    repeats = np.diff(np.sort(indices, axis=dim), axis=dim) == 0
    return {
        "input at the indices": np.take_along_axis(x, indices, dim),
        "bad indices": repeats.sum() + (indices < 0).sum(),
    }


def _sort(
    outputs: Arrays, x: np.ndarray, dim: int = -1, descending: bool = False, stable: bool = False, **_: Any
) -> Invariants:
    found = {"indices": outputs[-1]} if stable else _picked(x, outputs[-1], dim)
    return {"values": outputs[0], **found} if len(outputs) == 2 else found


def _topk(
    outputs: Arrays, x: np.ndarray, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, **_: Any
) -> Invariants:
    values, indices = map(np.atleast_1d, outputs)
    if not sorted:
        order = np.argsort(values, axis=dim)
        values, indices = np.take_along_axis(values, order, dim), np.take_along_axis(indices, order, dim)
    return {"values": values, **_picked(x, indices, dim)}


def _selection(outputs: Arrays, x: np.ndarray, dim: int = -1, *_: Any, **__: Any) -> Invariants:
    return {"values": outputs[0], **(_picked(x, outputs[1], dim) if len(outputs) == 2 else {})}


def _kthvalue(outputs: Arrays, x: np.ndarray, k: int, dim: int = -1, *_: Any, **__: Any) -> Invariants:
    return _selection(outputs, x, dim)


TIED: dict[str, Callable[..., Invariants]] = {
    "sort": _sort,
    "argsort": _sort,
    "topk": _topk,
    "kthvalue": _kthvalue,
    "median": _selection,
    "nanmedian": _selection,
    "mode": _selection,
}
INVARIANTS: dict[str, Callable[..., Invariants]] = {
    **TIED,
    "linalg.svd": _linalg_svd,
    "svd": _svd,
    "svd_lowrank": _svd,
    "pca_lowrank": _svd,
    "linalg.eigh": _eigh,
    "linalg.eig": _eig,
    "linalg.eigvals": _eigvals,
    "linalg.qr": _qr,
    "qr": _qr,
}
# These return memory that nothing wrote, so only its geometry is compared.
UNINITIALISED = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")


def gradient_is_unique(entry: str, arrays: Arrays, args: list[Any], kwargs: dict[str, Any], outputs: int) -> bool:
    """False where the gradient follows indices that a right answer is free to choose."""
    if entry not in TIED or kwargs.get("stable") or outputs == 1:
        return True
    unsorted = entry == "topk" and not kwargs.get("sorted", args[4] if len(args) > 4 else True)
    return not unsorted and np.unique(arrays[0]).size == arrays[0].size


def differentiable_part(entry: str, result: Any) -> Any:
    """A function of a decomposition that does not depend on the signs, phases or order that it chose."""
    if entry in ("linalg.svd", "svd"):
        u, s, v = result
        rank = s.shape[-1]
        vh = v if entry == "linalg.svd" else v.mH
        return s, u[..., :rank] @ vh[..., :rank, :], u[..., :rank].abs()
    if entry in ("svd_lowrank", "pca_lowrank"):
        u, s, v = result
        return (u * s.unsqueeze(-2)) @ v.mH
    if entry == "linalg.eigh":
        return result[0], result[1].abs()
    if entry == "linalg.eig":
        return (result[0] * result[0]).sum(-1), (result[1].abs() * result[0].unsqueeze(-2)).sum(-1)
    if entry == "linalg.eigvals":
        return (result * result).sum(-1), result.abs().sum(-1)
    if entry in ("linalg.qr", "qr"):
        return result[0].abs(), result[1].abs()
    return result
