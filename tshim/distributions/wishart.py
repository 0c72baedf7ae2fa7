"""The Wishart distribution."""

import math

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions._covariance import FORMS, Covariance, factor_of, given_form, half_log_det
from tshim.distributions.chi2 import Chi2
from tshim.distributions.distribution import SCALAR, Shape, Value
from tshim.distributions.exp_family import ExponentialFamily
from tshim.distributions.utils import (
    _standard_normal,
    diagonal_of,
    vec_to_tril_matrix,
)

__all__ = ["Wishart"]


class Wishart(Covariance, ExponentialFamily):
    """The sum of x·xᵀ over `df` draws from a centred Gaussian with this covariance."""

    df: Tensor
    support, has_rsample, _mean_carrier_measure = constraints.positive_definite, True, 0
    arg_constraints = property(lambda self: {**FORMS, "df": constraints.greater_than(self._size - 1)})
    _size = property(lambda self: self.event_shape[0])
    mean = property(lambda self: self.df[..., None, None] * self.covariance_matrix)
    _natural_params = property(lambda self: (-self.precision_matrix / 2, (self.df - self._size - 1) / 2))

    def __init__(
        self,
        df: Value,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = given_form(covariance_matrix, precision_matrix, scale_tril)
        degrees = df if isinstance(df, Tensor) else matrix.new_full((), df)
        batch_shape = tshim.broadcast_shapes(degrees.shape, matrix.shape[:-2])
        vars(self).update({"df": degrees.expand(batch_shape), name: matrix.expand(*batch_shape, -1, -1)})
        super().__init__(batch_shape, matrix.shape[-2:], validate_args)
        self._check(self.df, self.arg_constraints["df"], "parameter df", "to satisfy the constraint")
        self._unbroadcasted_scale_tril = factor_of(name, matrix)

    @property
    def mode(self) -> Tensor:
        weight = self.df - self._size - 1
        return weight.where(weight > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        spreads = diagonal_of(self.covariance_matrix)
        return self.df[..., None, None] * (self.covariance_matrix**2 + spreads.unsqueeze(-1) * spreads.unsqueeze(-2))

    def _row_degrees(self) -> Tensor:
        return self.df.unsqueeze(-1) - tshim.arange(self._size, dtype=self.df.dtype, device=self.df.device)

    def _draw(self, sample_shape: Shape = SCALAR) -> Tensor:
        """Bartlett's decomposition: a triangle of normal variables under a diagonal of chi variables."""
        lengths = Chi2(self._row_degrees(), validate_args=False).rsample(sample_shape).sqrt()
        count = self._size * (self._size - 1) // 2
        below = _standard_normal((*sample_shape, *self.batch_shape, count), lengths.dtype, lengths.device)
        triangle = vec_to_tril_matrix(below, -1) + lengths.clamp(min=tshim.finfo(lengths.dtype).eps).diag_embed()
        factor = self._unbroadcasted_scale_tril @ triangle
        return factor @ factor.mT

    def rsample(self, sample_shape: Shape = SCALAR, max_try_correction: int | None = None) -> Tensor:
        """Samples that rounding has made singular are drawn again, by default up to 10 times."""
        sample = self._draw(sample_shape)
        for attempt in range(10 if max_try_correction is None else max_try_correction):
            # PyTorch replaces the whole first draw. So does this, for a seed to give the same matrices.
            keep = self.support.check(sample) & (attempt > 0)
            if keep.all():
                break
            sample = sample.where(keep[..., None, None], self._draw(sample_shape))
        return sample

    def _log_volume(self, half_df: Tensor, log_det: Tensor) -> Tensor:
        return half_df * (self._size * math.log(2) + log_det) + half_df.mvlgamma(self._size)

    def log_prob(self, value: Tensor) -> Tensor:
        trace = (self._checked(value) * self.precision_matrix).sum((-2, -1))
        volume = self._log_volume(self.df / 2, 2 * half_log_det(self._unbroadcasted_scale_tril))
        return ((self.df - self._size - 1) * tshim.linalg.slogdet(value)[1] - trace) / 2 - volume

    def entropy(self) -> Tensor:
        log_det = 2 * half_log_det(self._unbroadcasted_scale_tril)
        mean_log_det = (self._row_degrees() / 2).digamma().sum(-1) + self._size * math.log(2) + log_det
        return (
            self._log_volume(self.df / 2, log_det)
            + (self.df * self._size - (self.df - self._size - 1) * mean_log_det) / 2
        )

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        matrix, power = natural_params
        return self._log_volume(power + (self._size + 1) / 2, -tshim.linalg.slogdet(-2 * matrix)[1])
