"""The base of all transforms, and inversion."""

import weakref
from typing import Any

from tshim import Tensor
from tshim.distributions.distribution import Shape


class Transform:
    """A map from `domain` to `codomain`. A subclass defines `_call`, and if it can `_inverse` and the Jacobian.

    With `cache_size=1` the last pair of values is kept, so that inverting the last result is exact.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None
        self._inv: Any = None
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inv": None}

    @property
    def event_dim(self) -> int:
        """The number of dimensions that one value spans, if the transform keeps that."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("Please use either .domain.event_dim or .codomain.event_dim")
        return self.domain.event_dim  # type: ignore[no-any-return]

    @property
    def inv(self) -> "Transform":
        """The inverse. `t.inv.inv` is `t`."""
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = self._inverted()
            self._inv = weakref.ref(inverse)
        return inverse  # type: ignore[no-any-return]

    def _inverted(self) -> "Transform":
        return _InverseTransform(self)

    def _lacks(self, name: str) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define {name}")

    # 1 or -1 for a monotone transform of single numbers.
    sign: Any = property(lambda self: self._lacks("sign"))

    def with_cache(self, cache_size: int = 1) -> "Transform":
        """The same transform with another cache size."""
        if cache_size == self._cache_size:
            return self
        if type(self).__init__ is not Transform.__init__ and not type(self).__module__.startswith(__package__ or ""):
            self._lacks("with_cache()")
        return self._rebuilt(cache_size)

    def _arguments(self) -> tuple[Any, ...]:
        """What the constructor takes before `cache_size`."""
        return ()

    def _rebuilt(self, cache_size: int) -> "Transform":
        return type(self)(*self._arguments(), cache_size=cache_size)  # type: ignore[misc]

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]  # type: ignore[no-any-return]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]  # type: ignore[no-any-return]

    def _call(self, x: Tensor) -> Tensor:
        return self._lacks("_call()")

    def _inverse(self, y: Tensor) -> Tensor:
        return self._lacks("_inverse()")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |dy/dx|, given an input and its result."""
        return self._lacks("log_abs_det_jacobian()")

    def forward_shape(self, shape: Shape) -> Shape:
        """The result's shape, given the input's."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The input's shape, given the result's."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Comparable(Transform):
    """Equal to another of its class that was built from equal arguments."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Comparable) or not (isinstance(other, type(self)) or isinstance(self, type(other))):
            return False
        pairs = (a == b for a, b in zip(self._arguments(), other._arguments(), strict=True))
        return all(bool(same.all() if isinstance(same, Tensor) else same) for same in pairs)


class _InverseTransform(Comparable):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._original = transform

    domain = property(lambda self: self._original.codomain)
    codomain = property(lambda self: self._original.domain)
    bijective = property(lambda self: self._original.bijective)
    sign = property(lambda self: self._original.sign)
    inv = property(lambda self: self._original)

    def _arguments(self) -> tuple[Any, ...]:
        return (self._original,)

    def _rebuilt(self, cache_size: int) -> Transform:
        return self._original.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._original._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._original.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._original.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._original!r})"
