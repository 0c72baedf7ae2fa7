"""The multivariate normal distribution with a covariance of low rank plus a diagonal."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._covariance import Gaussian, half_log_det, mahalanobis
from tshim.distributions.distribution import SCALAR, Shape
from tshim.distributions.utils import (
    _standard_normal,
    lazy_property,
)

__all__ = ["LowRankMultivariateNormal"]


class LowRankMultivariateNormal(Gaussian):
    """Has the covariance W·Wᵀ + D. Densities need only the small matrix I + Wᵀ·D⁻¹·W, by Woodbury's identity."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    variance = property(lambda self: self.cov_factor.square().sum(-1) + self.cov_diag)
    covariance_matrix = lazy_property(
        lambda self: self._over_batch(self._factor @ self._factor.mT + self._diagonal.diag_embed())
    )
    _unbroadcasted_scale_tril = lazy_property(
        lambda self: tshim.linalg.cholesky(self._factor @ self._factor.mT + self._diagonal.diag_embed())
    )

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        if loc.ndim < 1 or cov_factor.ndim < 2 or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError("expected loc and cov_diag of shape (..., n), and cov_factor of shape (..., n, rank)")
        try:
            batch_shape = tshim.broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(f"Incompatible batch shapes: {error}") from None
        self.loc, self.cov_diag = loc.expand(*batch_shape, -1), cov_diag.expand(*batch_shape, -1)
        self.cov_factor, self._factor, self._diagonal = cov_factor.expand(*batch_shape, -1, -1), cov_factor, cov_diag
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        identity = tshim.eye(cov_factor.shape[-1], dtype=loc.dtype, device=loc.device)
        self._capacitance_tril = tshim.linalg.cholesky(identity + self._weighted.mT @ cov_factor)

    _weighted = property(lambda self: self._factor / self._diagonal.unsqueeze(-1))

    @lazy_property
    def precision_matrix(self) -> Tensor:
        root = tshim.linalg.solve_triangular(self._capacitance_tril, self._weighted.mT, upper=False)
        return self._over_batch((1 / self._diagonal).diag_embed() - root.mT @ root)

    def _half_log_det(self) -> Tensor:
        return half_log_det(self._capacitance_tril) + self._diagonal.log().sum(-1) / 2

    def _mahalanobis(self, vectors: Tensor) -> Tensor:
        projected = (vectors.unsqueeze(-2) @ self._weighted).squeeze(-2)
        return (vectors * vectors / self._diagonal).sum(-1) - mahalanobis(self._capacitance_tril, projected)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        shape, like = self._extended_shape(sample_shape), (self.loc.dtype, self.loc.device)
        shared, own = _standard_normal((*shape[:-1], self._factor.shape[-1]), *like), _standard_normal(shape, *like)
        return self.loc + (shared.unsqueeze(-2) @ self._factor.mT).squeeze(-2) + own * self._diagonal.sqrt()
