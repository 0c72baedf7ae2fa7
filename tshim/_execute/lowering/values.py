"""An array whose transposes are put off until something needs them."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax

from tshim._core.sizes import Shape
from tshim._execute import seams
from tshim._ops.helpers import Array

# Arrays of fewer elements are left to XLA.
LARGE = 1 << 15
# A transpose misses the cache from this many elements on, unless its rows are shorter than the second number.
_UNCACHED, _LONG_ROW = 1 << 17, 16
# Whether a costly transpose may be made to stand alone, which takes barriers that XLA keeps.
isolating = contextvars.ContextVar("isolating", default=False)


def stored(array: Array, always: bool = False) -> Array:
    """The array, written to memory in its own shape and order.

    Fused with a reshape that merges axes, a copy divides to find each element, and is not vectorised.
    """
    if not isolating.get() or (array.size < LARGE and not always):
        return array
    return seams.stored(array, in_order=True)  # type: ignore[no-any-return]


class Value:
    """`dims` says which of the value's dimensions each axis of `array` is.

    A `light` one is a broadcast of something smaller, and so costs nothing to transpose.
    """

    def __init__(self, array: Array, dims: Sequence[int] | None = None, light: bool = False) -> None:
        self.array, self.light = array, light
        held = getattr(array, "shape", ())
        self.dims = tuple(range(len(held)) if dims is None else dims)
        self.shape: Shape = tuple([held[self.dims.index(dim)] for dim in range(len(held))])
        self._arranged = {self.dims: array}

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_plain(self) -> bool:
        return self.dims == tuple(range(len(self.dims)))

    @property
    def inner(self) -> int | None:
        """The dimension whose elements are neighbours in memory."""
        return self._inner_of(self.dims)

    def _inner_of(self, dims: Sequence[int]) -> int | None:
        return next((dim for dim in reversed(dims) if self.shape[dim] != 1), None)

    def transposed(self, permutation: Sequence[int]) -> Value:
        return Value(self.array, [permutation.index(dim) for dim in self.dims], self.light)

    def viewed(self, dims: Sequence[int]) -> Array:
        """The array with these dimensions in turn, for a reader that XLA may fuse the transpose into."""
        return jnp.transpose(self.array, list(map(self.dims.index, dims))) if tuple(dims) != self.dims else self.array

    def arranged(self, dims: Sequence[int]) -> Array:
        """The same, for a reader of every element.

        XLA's CPU compiler tiles a transpose that stands alone. Fused with arithmetic it is several times slower.
        """
        if (dims := tuple(dims)) not in self._arranged:
            if isolating.get() and self._is_costly(dims):
                found = stored(Value(lax.optimization_barrier(self.array), self.dims).viewed(dims))
            else:
                found = self.viewed(dims)
            self._arranged[dims] = found
        return self._arranged[dims]

    def merged(self, dims: Sequence[int], *shape: int) -> Array:
        """`arranged`, and then reshaped."""
        found = self.arranged(dims)
        is_moved = [dim for dim in dims if self.shape[dim] != 1] != [dim for dim in self.dims if self.shape[dim] != 1]
        return (stored(found) if is_moved and not (self.light or self._is_costly(dims)) else found).reshape(shape)

    def plain(self) -> Array:
        return self.arranged(range(len(self.dims)))

    def _is_costly(self, dims: Sequence[int]) -> bool:
        """Whether long rows become columns. Dimensions that stay together count as one."""
        if self.light or self.size < _UNCACHED or self.inner == self._inner_of(dims):
            return False
        old, new = ([dim for dim in order if self.shape[dim] != 1] for order in (self.dims, dims))
        return min(self._row(old, new), self._row(new, old)) >= _LONG_ROW

    def _row(self, own: list[int], other: list[int]) -> int:
        end = other.index(own[-1]) + 1
        count = max(n for n in range(1, end + 1) if own[-n:] == other[end - n : end])
        return math.prod(self.shape[dim] for dim in own[-count:])
