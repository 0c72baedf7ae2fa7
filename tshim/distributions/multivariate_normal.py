"""The multivariate normal distribution."""

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._covariance import FORMS, Gaussian, factor_of, given_form
from tshim.distributions.distribution import SCALAR, Shape
from tshim.distributions.distribution import Distribution as Distribution
from tshim.distributions.utils import (
    _standard_normal,
)

__all__ = ["MultivariateNormal"]


class MultivariateNormal(Gaussian):
    """The Gaussian with the mean `loc`, and a covariance given as itself, its inverse or its Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **FORMS}
    variance = property(lambda self: self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape))

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if loc.ndim < 1:
            raise ValueError("loc must be at least one-dimensional.")
        name, matrix = given_form(covariance_matrix, precision_matrix, scale_tril)
        batch_shape = tshim.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        vars(self).update({"loc": loc.expand(*batch_shape, -1), name: matrix.expand(*batch_shape, -1, -1)})
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        self._unbroadcasted_scale_tril = factor_of(name, matrix)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        noise = _standard_normal(self._extended_shape(sample_shape), self.loc.dtype, self.loc.device)
        return self.loc + (noise.unsqueeze(-2) @ self._unbroadcasted_scale_tril.mT).squeeze(-2)
