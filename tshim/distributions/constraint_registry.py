"""From a constraint to a transform whose results meet it."""

import functools
from collections.abc import Callable
from typing import Any

from tshim import Tensor
from tshim.distributions import constraints
from tshim.distributions.transforms import (
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """Called with a constraint, gives a transform from unconstrained numbers to that set."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Callable[[Any], Transform] | None = None) -> Any:
        """Set the function that makes the transform for a class of constraints. Without one, this is a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"Expected a Constraint subclass or instance, but got {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _with_common_entries() -> ConstraintRegistry:
    to = ConstraintRegistry()
    to.register(constraints.real, lambda c: identity_transform)
    to.register(constraints.less_than, lambda c: ComposeTransform([ExpTransform(), AffineTransform(c.upper_bound, -1)]))
    for kind in (constraints.greater_than, constraints.greater_than_eq):
        to.register(kind, lambda c: ComposeTransform([ExpTransform(), AffineTransform(c.lower_bound, 1)]))
    for kind in (constraints.interval, constraints.half_open_interval):
        to.register(kind, _between)
    to.register(constraints.corr_cholesky, lambda c: CorrCholeskyTransform())
    to.register(
        constraints.independent, lambda c: IndependentTransform(to(c.base_constraint), c.reinterpreted_batch_ndims)
    )
    to.register(constraints.cat, lambda c: CatTransform([*map(to, c.cseq)], c.dim, c.lengths))
    to.register(constraints.stack, lambda c: StackTransform([*map(to, c.cseq)], c.dim))
    return to


# The first gives bijections with Jacobians. The second may give a cheaper map that only covers the set.
biject_to, transform_to = _with_common_entries(), _with_common_entries()
biject_to.register(constraints.simplex, lambda c: StickBreakingTransform())
transform_to.register(constraints.simplex, lambda c: SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda c: LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda c: PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda c: PositiveDefiniteTransform())
