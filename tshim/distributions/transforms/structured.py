"""Transforms of whole vectors and matrices."""

import math
from typing import Any

import tshim
from tshim import Size, Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Shape
from tshim.distributions.transforms.base import Comparable, Transform
from tshim.distributions.transforms.elementwise import TanhTransform
from tshim.distributions.utils import (
    diagonal_of,
    inside_unit_interval,
    softplus,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)


def _last(shape: Shape, count: int) -> tuple[int, ...]:
    if len(shape) < count:
        raise ValueError(f"Too few dimensions on input: {tuple(shape)} has fewer than {count}")
    return tuple(shape[len(shape) - count :])


class SoftmaxTransform(Comparable):
    """y = softmax(x), over the last dimension. It is not injective."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Shape) -> Shape:
        _last(shape, 1)
        return shape

    inverse_shape = forward_shape


class StickBreakingTransform(Comparable):
    """From n numbers to n + 1 shares: each number's sigmoid is the part that it takes of what is left."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    @staticmethod
    def _centre(like: Tensor, count: int) -> Tensor:
        """The log odds at which all shares are equal, negated."""
        return tshim.arange(count, 0, -1, dtype=like.dtype, device=like.device).log()

    def _call(self, x: Tensor) -> Tensor:
        taken, one = inside_unit_interval((x - self._centre(x, x.shape[-1])).sigmoid()), x.new_ones((*x.shape[:-1], 1))
        return tshim.cat([taken, one], -1) * tshim.cat([one, (1 - taken).cumprod(-1)], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        shares = y[..., :-1]
        left = (1 - shares.cumsum(-1)).clamp(min=tshim.finfo(y.dtype).tiny)
        return shares.log() - left.log() + self._centre(y, shares.shape[-1])

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() - softplus(x - self._centre(x, x.shape[-1]))).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], _last(shape, 1)[0] + 1)

    def inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], _last(shape, 1)[0] - 1)


class LowerCholeskyTransform(Comparable):
    """Keeps the lower triangle, and exponentiates the diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return tshim.diag_embed(diagonal_of(x).exp()) + x.tril(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return tshim.diag_embed(diagonal_of(y).log()) + y.tril(-1)


class PositiveDefiniteTransform(Comparable):
    """y = L·Lᵀ, where L is what `LowerCholeskyTransform` makes of x."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(tshim.linalg.cholesky(y))


class CorrCholeskyTransform(Transform):
    """From n(n − 1)/2 numbers to the Cholesky factor of a correlation matrix, by breaking each row's unit length."""

    domain, codomain, bijective = constraints.real_vector, constraints.corr_cholesky, True

    def _call(self, x: Tensor) -> Tensor:
        limit = 1 - tshim.finfo(x.dtype).eps
        partial = vec_to_tril_matrix(x.tanh().clamp(-limit, limit), -1)
        left = (1 - partial * partial).sqrt().cumprod(-1)
        left = tshim.cat([tshim.ones_like(left[..., :1]), left[..., :-1]], -1)
        return (partial + tshim.eye(left.shape[-1], dtype=x.dtype, device=x.device)) * left

    @staticmethod
    def _left(y: Tensor) -> Tensor:
        """For each element below the diagonal, the squared length that its row had left for it."""
        return tril_matrix_to_vec(1 - (y * y).cumsum(-1) + y * y, -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) / self._left(y).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._left(y).log() / 2 + TanhTransform().log_abs_det_jacobian(x, y)).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        (count,) = _last(shape, 1)
        side = (math.isqrt(8 * count + 1) + 1) // 2
        if side * (side - 1) != 2 * count:
            raise ValueError(f"{count} elements do not fill the lower triangle of a square matrix")
        return (*shape[:-1], side, side)

    def inverse_shape(self, shape: Shape) -> Shape:
        rows, columns = _last(shape, 2)
        if rows != columns:
            raise ValueError(f"Input is not square: {tuple(shape)}")
        return (*shape[:-2], rows * (rows - 1) // 2)


class ReshapeTransform(Transform):
    """Reshapes the last dimensions."""

    bijective = True
    domain = property(lambda self: constraints.independent(constraints.real, len(self.in_shape)))
    codomain = property(lambda self: constraints.independent(constraints.real, len(self.out_shape)))

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"{tuple(in_shape)} and {tuple(out_shape)} have different numbers of elements")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)

    def _arguments(self) -> tuple[Any, ...]:
        return self.in_shape, self.out_shape

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: x.ndim - len(self.in_shape)])

    @staticmethod
    def _replaced(shape: Shape, old: Size, new: Size) -> Shape:
        if _last(shape, len(old)) != old:
            raise ValueError(f"Shape mismatch: {tuple(shape)} does not end in {tuple(old)}")
        return (*shape[: len(shape) - len(old)], *new)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._replaced(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._replaced(shape, self.out_shape, self.in_shape)
