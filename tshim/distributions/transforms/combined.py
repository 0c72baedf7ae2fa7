"""Transforms made of other transforms."""

import functools
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import tshim
from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.distribution import Shape
from tshim.distributions.transforms.base import Comparable, Transform
from tshim.distributions.transforms.structured import _last
from tshim.distributions.utils import (
    _sum_rightmost,
)


def _widened(constraint: Any, event_dim: int) -> Any:
    return (
        constraints.independent(constraint, event_dim - constraint.event_dim)
        if event_dim > constraint.event_dim
        else constraint
    )


class ComposeTransform(Comparable):
    """Applies `parts` in order."""

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]

    def _arguments(self) -> tuple[Any, ...]:
        return (self.parts,)

    def _event_dims(self) -> list[int]:
        """The dimensions that one value spans before each part, and at the end: the fewest that suit all parts."""
        changes = (part.codomain.event_dim - part.domain.event_dim for part in self.parts)
        offsets = list(itertools.accumulate(changes, initial=0))
        needs = (part.domain.event_dim - offset for part, offset in zip(self.parts, offsets, strict=False))
        first = max(needs, default=0)
        return [first + offset for offset in offsets]

    domain = property(
        lambda self: _widened(self.parts[0].domain, self._event_dims()[0]) if self.parts else constraints.real
    )
    codomain = property(
        lambda self: _widened(self.parts[-1].codomain, self._event_dims()[-1]) if self.parts else constraints.real
    )

    def _inverted(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in self.parts[::-1]])
        inverse._inv = weakref.ref(self)
        return inverse

    def __call__(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda value, part: part(value), self.parts, x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.parts:
            return tshim.zeros_like(x)
        values = [*itertools.accumulate(self.parts[:-1], lambda value, part: part(value), initial=x), y]
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*pair), event_dim - part.domain.event_dim)
            for part, pair, event_dim in zip(self.parts, itertools.pairwise(values), self._event_dims(), strict=False)
        ]
        return sum(terms[1:], terms[0])

    def forward_shape(self, shape: Shape) -> Shape:
        return functools.reduce(lambda found, part: part.forward_shape(found), self.parts, shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return functools.reduce(lambda found, part: part.inverse_shape(found), self.parts[::-1], shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Counts more dimensions as part of one value, so that the Jacobian is summed over them."""

    bijective = property(lambda self: self.base_transform.bijective)
    sign = property(lambda self: self.base_transform.sign)
    domain = property(lambda self: constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims))
    codomain = property(
        lambda self: constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)
    )

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def _arguments(self) -> tuple[Any, ...]:
        return self.base_transform, self.reinterpreted_batch_ndims

    def _call(self, x: Tensor) -> Tensor:
        _last(x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        _last(y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Shape) -> Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"


class _Piecewise(Transform):
    """Applies each of `transforms` to its own piece of the dimension `dim`."""

    bijective = property(lambda self: all(part.bijective for part in self.transforms))

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = [part.with_cache(cache_size) if cache_size else part for part in tseq], dim

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _join(self, pieces: list[Tensor], dim: int) -> Tensor:
        raise NotImplementedError

    def _pieces(self, *values: Tensor) -> list[Any]:
        return list(zip(self.transforms, *map(self._split, values), strict=True))

    def _call(self, x: Tensor) -> Tensor:
        return self._join([part(piece) for part, piece in self._pieces(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([part.inv(piece) for part, piece in self._pieces(y)], self.dim)


class StackTransform(_Piecewise):
    """Applies a transform of its own at each index of the dimension `dim`."""

    domain = property(lambda self: constraints.stack([part.domain for part in self.transforms], self.dim))
    codomain = property(lambda self: constraints.stack([part.codomain for part in self.transforms], self.dim))

    def _arguments(self) -> tuple[Any, ...]:
        return self.transforms, self.dim

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.unbind(self.dim)  # type: ignore[no-any-return]

    def _join(self, pieces: list[Tensor], dim: int) -> Tensor:
        return tshim.stack(pieces, dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return tshim.stack([part.log_abs_det_jacobian(*pair) for part, *pair in self._pieces(x, y)], self.dim)


class CatTransform(_Piecewise):
    """Applies a transform of its own to each piece of the dimension `dim`. The pieces have these `lengths`."""

    event_dim = property(lambda self: max(part.event_dim for part in self.transforms))
    length = property(lambda self: sum(self.lengths))
    domain = property(lambda self: constraints.cat([part.domain for part in self.transforms], self.dim, self.lengths))
    codomain = property(
        lambda self: constraints.cat([part.codomain for part in self.transforms], self.dim, self.lengths)
    )

    def __init__(
        self, tseq: Sequence[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.transforms):
            raise AssertionError(f"got {len(self.lengths)} lengths for {len(self.transforms)} transforms")

    def _arguments(self) -> tuple[Any, ...]:
        return self.transforms, self.dim, self.lengths

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self.lengths, self.dim)  # type: ignore[no-any-return]

    def _join(self, pieces: list[Tensor], dim: int) -> Tensor:
        return tshim.cat(pieces, dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*pair), self.event_dim - part.event_dim)
            for part, *pair in self._pieces(x, y)
        ]
        dim = self.dim % x.ndim - x.ndim + self.event_dim
        return tshim.cat(terms, dim) if dim < 0 else sum(terms[1:], terms[0])
