"""The base of all distributions: shapes, validation and expansion."""

import warnings
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import tshim
from tshim import Size, Tensor
from tshim._core.state import state
from tshim._ops.helpers import Array, require
from tshim._registry import aten, kernel
from tshim.distributions import constraints
from tshim.distributions.utils import lazy_property

__all__ = ["Distribution"]

Shape: TypeAlias = Sequence[int]
Value: TypeAlias = Tensor | float
SCALAR = Size()


@kernel("_require_valid(Tensor valid) -> ()")
def _require_valid(valid: Array) -> None:
    require(valid.all(), ValueError, "a distribution was given a parameter or a value that breaks its constraint")


def _holds(valid: Tensor) -> bool:
    """In a compiled function the values are not known yet, so the test becomes part of the program."""
    if state.trace is not None:
        aten._require_valid(valid)
    return state.trace is not None or valid.is_meta or bool(valid if valid.numel() == 1 else valid.all())


class Distribution:
    """A batch of probability distributions. A sample has the shape `sample_shape + batch_shape + event_shape`."""

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(
        self, batch_shape: Shape = SCALAR, event_shape: Shape = SCALAR, validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in (self._declared("arg_constraints") or {}).items() if self._validate_args else ():
            unused = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
            if not unused and not constraints.is_dependent(constraint):
                self._check(getattr(self, name), constraint, f"parameter {name}", "to satisfy the constraint")
        super().__init__()

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warnings.warn(
                f"{type(self)} does not define `{name}`: define it, or pass validate_args=False", stacklevel=3
            )
            return None

    def _check(self, value: Tensor, constraint: Any, what: str, demand: str) -> None:
        if not _holds(constraint.check(value)):
            raise ValueError(
                f"Expected {what} (of shape {tuple(value.shape)}) of {self!r} {demand} {constraint!r}, "
                f"but found invalid values:\n{value}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"The value argument to log_prob must be a Tensor, not {type(value).__name__}")
        if value.shape[value.ndim - len(self._event_shape) :] != self._event_shape:
            raise ValueError(f"The right-most size of value must match event_shape: {value.shape}, {self._event_shape}")
        expected = self._extended_shape()
        if any(1 not in (a, b) and a != b for a, b in zip(reversed(value.shape), reversed(expected), strict=False)):
            raise ValueError(f"Value is not broadcastable with batch_shape+event_shape: {value.shape}, {expected}")
        if (support := self._declared("support")) is not None:
            self._check(value, support, "value argument", "to be within the support")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their parameters and values, unless told otherwise."""
        if value not in (True, False):
            raise ValueError(f"expected True or False, but got {value!r}")
        Distribution._validate_args = value

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(f"{type(self).__name__} defines __init__, so it must also define expand()")
        return object.__new__(type(self)) if _instance is None else _instance

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Self:
        """The same distribution over a larger batch. Its parameters are views of these."""
        known = next(cls for cls in type(self).__mro__ if cls.__module__.startswith(__package__ or ""))
        if known.__init__ is Distribution.__init__:  # type: ignore[misc]
            raise NotImplementedError(f"{type(self).__name__} does not define expand()")
        new = self._get_checked_instance(known, _instance)
        kept = {name: value for name, value in vars(self).items() if name not in vars(new)}
        vars(new).update({name: self._expanded(name, value, Size(batch_shape)) for name, value in kept.items()})
        new._batch_shape = Size(batch_shape)
        return new  # type: ignore[no-any-return]

    def _expanded(self, name: str, value: Any, batch_shape: Size) -> Any:
        """An attribute of the expanded distribution. Parameters and inner distributions begin with the batch."""
        if isinstance(value, Distribution):
            return value.expand(batch_shape + value.batch_shape[len(self.batch_shape) :])
        if isinstance(value, Tensor) and (name in self.arg_constraints or name == "_param"):
            return value.expand(batch_shape + value.shape[len(self.batch_shape) :])
        return value

    def _extended_shape(self, sample_shape: Shape = SCALAR) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _lacks(self, name: str) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define {name}")

    batch_shape: Any = property(lambda self: self._batch_shape)
    event_shape: Any = property(lambda self: self._event_shape)
    arg_constraints: Any = property(lambda self: self._lacks("arg_constraints"))
    support: Any = property(lambda self: self._lacks("support"))
    mean: Any = property(lambda self: self._lacks("mean"))
    mode: Any = property(lambda self: self._lacks("mode"))
    variance: Any = property(lambda self: self._lacks("variance"))
    stddev: Any = property(lambda self: self.variance.sqrt())

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        """Draw samples, which carry no gradient."""
        with tshim.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        """Draw samples that are differentiable in the parameters."""
        return self._lacks("rsample()")

    def sample_n(self, n: int) -> Tensor:
        """Deprecated: `sample((n,))`."""
        warnings.warn("`sample_n(n)` is deprecated: write `sample((n,))`", FutureWarning, stacklevel=2)
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability if the distribution is discrete."""
        return self._lacks("log_prob()")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample being at most `value`."""
        return self._lacks("cdf()")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self._lacks("icdf()")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. Without `expand` the batch's sizes are left at 1."""
        return self._lacks("enumerate_support()")

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        values = values.view(len(values), *[1] * len(self._batch_shape), *self._event_shape)
        return values.expand(self._extended_shape([len(values)])) if expand else values

    def entropy(self) -> Tensor:
        """The entropy of each distribution in the batch, in nats."""
        return self._lacks("entropy()")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        values = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        fields = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in values.items())
        return f"{type(self).__name__}({', '.join(fields)})"
