"""Distributions with a covariance matrix, held as its lower Cholesky factor."""

from typing import Any

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Distribution
from tshim.distributions.utils import (
    LOG_2PI,
    diagonal_of,
    lazy_property,
)


def half_log_det(factor: Tensor) -> Tensor:
    """Half the log determinant of the matrix with this Cholesky factor."""
    return diagonal_of(factor).log().sum(-1)


def whitened_square(factor: Tensor, matrices: Tensor) -> Tensor:
    """The sum of the squares of factor⁻¹·matrix."""
    return tshim.linalg.solve_triangular(factor, matrices, upper=False).square().sum((-2, -1))


def mahalanobis(factor: Tensor, vectors: Tensor) -> Tensor:
    """xᵀ·Σ⁻¹·x. Vectors that share a factor become columns of one system, so that the factor is not repeated."""
    extra = vectors.ndim + 1 - factor.ndim
    if extra <= 0:
        return whitened_square(factor, vectors.unsqueeze(-1))
    columns = vectors.flatten(0, extra - 1).movedim(0, -1)
    squares = tshim.linalg.solve_triangular(factor, columns, upper=False).square().sum(-2)
    return squares.movedim(-1, 0).unflatten(0, vectors.shape[:extra])


class Covariance:
    """Given one of the three forms of the matrix, derives the other two on first use."""

    _unbroadcasted_scale_tril: Tensor
    batch_shape: Any
    scale_tril = lazy_property(lambda self: self._over_batch(self._unbroadcasted_scale_tril))
    covariance_matrix = lazy_property(
        lambda self: self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)
    )
    precision_matrix = lazy_property(
        lambda self: self._over_batch(tshim.cholesky_inverse(self._unbroadcasted_scale_tril))
    )

    def _over_batch(self, matrices: Tensor) -> Tensor:
        return matrices.expand(*self.batch_shape, -1, -1)


FORMS = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def given_form(*matrices: Tensor | None) -> tuple[str, Tensor]:
    """The name and value of the one form that was given."""
    given = [(name, matrix) for name, matrix in zip(FORMS, matrices, strict=True) if matrix is not None]
    if len(given) != 1:
        raise ValueError(f"Exactly one of {', '.join(FORMS)} may be specified.")
    if given[0][1].ndim < 2:
        raise ValueError(f"{given[0][0]} must be at least two-dimensional")
    return given[0]


def factor_of(name: str, matrix: Tensor) -> Tensor:
    if name != "precision_matrix":
        return matrix if name == "scale_tril" else tshim.linalg.cholesky(matrix)
    # Factoring in reverse order gives P = U·Uᵀ with U upper triangular, so that L is the inverse of Uᵀ.
    inverse = tshim.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT
    identity = tshim.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return tshim.linalg.solve_triangular(inverse, identity, upper=False)


class Gaussian(Covariance, Distribution):
    """What follows from a mean `loc`, the covariance's determinant, and the distance that it defines."""

    loc: Tensor
    support, has_rsample = constraints.real_vector, True
    mean = mode = property(lambda self: self.loc)

    def _half_log_det(self) -> Tensor:
        return half_log_det(self._unbroadcasted_scale_tril)

    def _mahalanobis(self, vectors: Tensor) -> Tensor:
        return mahalanobis(self._unbroadcasted_scale_tril, vectors)

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            -(self._mahalanobis(self._checked(value) - self.loc) + self.event_shape[0] * LOG_2PI) / 2
            - self._half_log_det()
        )

    def entropy(self) -> Tensor:
        return (self._half_log_det() + self.event_shape[0] * (1 + LOG_2PI) / 2).expand(self.batch_shape)
