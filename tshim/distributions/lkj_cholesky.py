"""The LKJ distribution (Lewandowski, Kurowicka and Joe, 2009)."""

import math
from collections.abc import Sequence

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.beta import Beta
from tshim.distributions.distribution import SCALAR, Distribution, Shape, Value
from tshim.distributions.utils import (
    _standard_normal,
    above_zero,
    broadcast_all,
    diagonal_of,
)

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices M, whose density is proportional to det(M)^(concentration − 1)."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Value = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"Expected dim to be an integer greater than or equal to 2, but got {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _shapes(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        """For these rows, the Beta parameters of the squared length that lies off the diagonal."""
        row = self.concentration.new_tensor(rows)
        return row - 0.5, self.concentration.unsqueeze(-1) + (self.dim - 1 - row) / 2

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        """By the onion method: each row is a random direction, of a random length, and a diagonal that completes it."""
        like = self.concentration.dtype, self.concentration.device
        share = Beta(*self._shapes([1, *range(1, self.dim)]), validate_args=False).sample(sample_shape)
        directions = _standard_normal(self._extended_shape(sample_shape), *like).tril(-1)
        lengths = tshim.linalg.vector_norm(directions, dim=-1, keepdim=True)
        below = share.sqrt().unsqueeze(-1) * directions / lengths.masked_fill(lengths == 0, 1)
        return below + above_zero(1 - below.square().sum(-1)).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        row = self.concentration.new_tensor(range(1, self.dim))
        rest = self.concentration.unsqueeze(-1) + (self.dim - 1 - row) / 2
        volume = row / 2 * math.log(math.pi) + rest.lgamma() - (rest + row / 2).lgamma()
        return ((2 * rest - 2) * diagonal_of(self._checked(value))[..., 1:].log() - volume).sum(-1)
