"""The sets that parameters and samples must lie in."""

from collections.abc import Callable, Sequence
from typing import Any

import tshim
from tshim import Tensor
from tshim.distributions.utils import diagonal_of

__all__ = [
    "Constraint",
    "MixtureSameFamilyConstraint",
    "boolean",
    "cat",
    "corr_cholesky",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "stack",
    "symmetric",
    "unit_interval",
]

_TOLERANCE = 1e-6


def _all_of(flags: Tensor, dims: int) -> Tensor:
    return flags.flatten(-dims).all(-1) if dims else flags


class Constraint:
    """A set of values. One value spans the last `event_dim` dimensions of a tensor."""

    is_discrete: Any = False
    event_dim: Any = 0
    _shown: tuple[str, ...] = ()

    def check(self, value: Tensor) -> Tensor:
        """Whether each value in the batch lies in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check()")

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)}" for name in self._shown)
        return f"{type(self).__name__.removeprefix('_')}({fields})"


class _Dependent(Constraint):
    """Stands for a set that is known only once the parameters are."""

    def __init__(self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented) -> None:
        self._known = {"is_discrete": is_discrete, "event_dim": event_dim}

    def _fact(self, name: str) -> Any:
        if self._known[name] is NotImplemented:
            raise NotImplementedError(f".{name} cannot be determined statically")
        return self._known[name]

    is_discrete = property(lambda self: self._fact("is_discrete"))
    event_dim = property(lambda self: self._fact("event_dim"))

    def __call__(self, **facts: Any) -> "_Dependent":
        return _Dependent(**self._known | facts)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("Cannot determine validity of dependent constraint")


class _DependentProperty(property, _Dependent):
    """A property that gives a constraint, and on the class counts as `dependent`."""

    def __init__(self, fn: Callable[[Any], Any] | None = None, **facts: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **facts)

    def __call__(self, fn: Callable[[Any], Any]) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, **self._known)


def is_dependent(constraint: Any) -> bool:
    """Whether the set is not known until the parameters are."""
    return isinstance(constraint, _Dependent)


class _IndependentConstraint(Constraint):
    """Counts more dimensions as part of one value."""

    is_discrete = property(lambda self: self.base_constraint.is_discrete)
    event_dim = property(lambda self: self.base_constraint.event_dim + self.reinterpreted_batch_ndims)

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if not isinstance(base_constraint, Constraint) or reinterpreted_batch_ndims < 0:
            raise AssertionError("expected a Constraint, and a number of dimensions that is not negative")
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"Expected value.dim() >= {self.event_dim} but got {value.ndim}")
        return _all_of(self.base_constraint.check(value), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint!r}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """The values that lie in the support of every component of a mixture."""

    is_discrete = property(lambda self: self.base_constraint.is_discrete)
    event_dim = property(lambda self: self.base_constraint.event_dim)

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamilyConstraint({self.base_constraint!r})"


class _Bounded(Constraint):
    lower_bound: Any
    upper_bound: Any

    def __init__(self, *bounds: Any, **named: Any) -> None:
        given = dict(zip(self._shown, bounds, strict=False), **named)
        if given.keys() != set(self._shown) or len(bounds) + len(named) != len(given):
            raise TypeError(f"{type(self).__name__} takes the arguments {', '.join(self._shown)}")
        vars(self).update(given)


def _define(name: str, test: Callable[[Any, Tensor], Tensor], bounds: str = "", **facts: Any) -> Any:
    """A class of constraints, given its test and the bounds that its instances take."""
    shown = tuple(f"{side}_bound" for side in bounds.split())
    return type(name, (_Bounded,), {"check": test, "_shown": shown, "__module__": __name__, **facts})


def _is_square(self: Any, x: Tensor) -> Tensor:
    return tshim.full(x.shape[:-2], x.shape[-2] == x.shape[-1], dtype=tshim.bool, device=x.device)


def _is_symmetric(self: Any, x: Tensor) -> Tensor:
    return _all_of(tshim.isclose(x, x.mT, atol=_TOLERANCE), 2) if x.shape[-2] == x.shape[-1] else _is_square(self, x)


def _is_definite(self: Any, x: Tensor) -> Tensor:
    if x.shape[-2] != x.shape[-1]:
        return _is_square(self, x)
    if isinstance(self, _PositiveSemidefinite):
        return _is_symmetric(self, x) & (tshim.linalg.eigvalsh(x) >= 0).all(-1)
    return _is_symmetric(self, x) & (tshim.linalg.cholesky_ex(x).info == 0)


def _is_cholesky(self: Any, x: Tensor) -> Tensor:
    return lower_triangular.check(x) & (diagonal_of(x) > 0).all(-1)


def _is_correlation_factor(self: Any, x: Tensor) -> Tensor:
    errors = (tshim.linalg.vector_norm(x.detach(), dim=-1) - 1).abs()
    return _is_cholesky(self, x) & (errors <= 10 * x.shape[-1] * tshim.finfo(x.dtype).eps).all(-1)


def _and_whole(x: Tensor, valid: Tensor) -> Tensor:
    return valid & (x % 1 == 0) if x.is_floating_point() else valid


_WHOLE: dict[str, Any] = {"is_discrete": True}
_VECTOR: dict[str, Any] = {"event_dim": 1}
_MATRIX: dict[str, Any] = {"event_dim": 2}
_Real = _define("_Real", lambda c, x: x == x)
_GreaterThan = _define("_GreaterThan", lambda c, x: x > c.lower_bound, "lower")
_GreaterThanEq = _define("_GreaterThanEq", lambda c, x: x >= c.lower_bound, "lower")
_LessThan = _define("_LessThan", lambda c, x: x < c.upper_bound, "upper")
_Interval = _define("_Interval", lambda c, x: (x >= c.lower_bound) & (x <= c.upper_bound), "lower upper")
_HalfOpenInterval = _define("_HalfOpenInterval", lambda c, x: (x >= c.lower_bound) & (x < c.upper_bound), "lower upper")
_Boolean = _define("_Boolean", lambda c, x: (x == 0) | (x == 1), **_WHOLE)
_IntegerInterval = _define(
    "_IntegerInterval", lambda c, x: _and_whole(x, _Interval.check(c, x)), "lower upper", **_WHOLE
)
_IntegerLessThan = _define("_IntegerLessThan", lambda c, x: _and_whole(x, x <= c.upper_bound), "upper", **_WHOLE)
_IntegerGreaterThan = _define("_IntegerGreaterThan", lambda c, x: _and_whole(x, x >= c.lower_bound), "lower", **_WHOLE)
_Simplex = _define("_Simplex", lambda c, x: (x >= 0).all(-1) & ((x.detach().sum(-1) - 1).abs() < _TOLERANCE), **_VECTOR)
_OneHot = _define("_OneHot", lambda c, x: _Boolean.check(c, x).all(-1) & (x.sum(-1) == 1), **_WHOLE, **_VECTOR)
_Multinomial = _define(
    "_Multinomial", lambda c, x: (x >= 0).all(-1) & (x.sum(-1) <= c.upper_bound), "upper", **_WHOLE, **_VECTOR
)
_Multinomial.__repr__ = lambda self: "Multinomial()"
_Square = _define("_Square", _is_square, **_MATRIX)
_Symmetric = _define("_Symmetric", _is_symmetric, **_MATRIX)
_PositiveSemidefinite = _define("_PositiveSemidefinite", _is_definite, **_MATRIX)
_PositiveDefinite = _define("_PositiveDefinite", _is_definite, **_MATRIX)
_LowerTriangular = _define("_LowerTriangular", lambda c, x: _all_of(x.tril() == x, 2), **_MATRIX)
_LowerCholesky = _define("_LowerCholesky", _is_cholesky, **_MATRIX)
_CorrCholesky = _define("_CorrCholesky", _is_correlation_factor, **_MATRIX)


class _Cat(Constraint):
    """A constraint for each piece of one dimension."""

    is_discrete = property(lambda self: any(part.is_discrete for part in self.cseq))
    event_dim = property(lambda self: max(part.event_dim for part in self.cseq))

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.cseq):
            raise AssertionError(f"got {len(self.lengths)} lengths for {len(self.cseq)} constraints")

    def check(self, value: Tensor) -> Tensor:
        pieces = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return tshim.cat([part.check(piece) for part, piece in pieces], self.dim)


class _Stack(Constraint):
    """A constraint for each index of one dimension."""

    is_discrete = property(lambda self: any(part.is_discrete for part in self.cseq))

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim

    @property
    def event_dim(self) -> int:
        inner: int = max(part.event_dim for part in self.cseq)
        return inner + (self.dim + inner < 0)

    def check(self, value: Tensor) -> Tensor:
        pieces = zip(self.cseq, value.unbind(self.dim), strict=True)
        return tshim.stack([part.check(piece) for part, piece in pieces], self.dim)


dependent_property: Any = _DependentProperty
dependent, independent, cat, stack = _Dependent(), _IndependentConstraint, _Cat, _Stack
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval = _Interval, _HalfOpenInterval
integer_interval, multinomial = _IntegerInterval, _Multinomial
real, positive, nonnegative, unit_interval = _Real(), _GreaterThan(0.0), _GreaterThanEq(0.0), _Interval(0.0, 1.0)
boolean, nonnegative_integer, positive_integer = _Boolean(), _IntegerGreaterThan(0), _IntegerGreaterThan(1)
real_vector, simplex, one_hot = independent(real, 1), _Simplex(), _OneHot()
square, symmetric, lower_triangular = _Square(), _Symmetric(), _LowerTriangular()
positive_semidefinite, positive_definite = _PositiveSemidefinite(), _PositiveDefinite()
lower_cholesky, corr_cholesky = _LowerCholesky(), _CorrCholesky()
