"""Sizes and dimensions. In an export or a padded kernel a size may be symbolic, so ordering goes through `less`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jax.errors import InconclusiveDimensionOperation

from tshim._core.naming import TorchNamed
from tshim._core.state import state

Shape = tuple[int, ...]


class Size(tuple[int, ...], metaclass=TorchNamed):
    """The sizes of a tensor's dimensions."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[Any] = ()) -> Size:
        return super().__new__(cls, map(_recordable_size, sizes))

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return tuple.__new__(Size, found) if type(index) is slice else found

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: Any) -> Size:
        return Size(tuple(self) * count)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


def is_symbolic(size: Any) -> bool:
    return type(size) is not int and jax.export.is_symbolic_dim(size)


def is_padded(size: Any) -> bool:
    """Whether this is a symbol of a padded kernel, of which `less` and `equal` know the present value."""
    return is_symbolic(size) and state.hint is not None


def is_recorded(value: Any) -> bool:
    """Whether this is a recording's stand-in for an int, which must reach an operator as it is."""
    return isinstance(value, int) and not issubclass(type(value), int)


def _recordable_size(value: Any) -> int:
    return value if type(value) is int or (is_recorded(value) and state.recorder is not None) else as_size(value)


def as_size(value: Any) -> int:
    if type(value) is int or is_symbolic(value) or hasattr(value, "is_ragged"):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(f"a size must be an int, not {type(value).__name__}")
    return int(value.__index__())


def less(a: int, b: int) -> bool:
    """`a < b`. For a padded kernel the answer becomes a guard.

    In an export a symbolic size counts as large, which is right for choosing a layout and for errors that are certain.
    """
    try:
        return a < b
    except InconclusiveDimensionOperation:
        if state.hint is not None:
            return state.hint(f"{b - a} >= 1", f"{a - b} >= 0")
    for low, high, answer in ((a, b, True), (b, a, False)):
        try:
            if high >= low:
                return answer
        except InconclusiveDimensionOperation:
            continue
    if is_symbolic(a) and is_symbolic(b) and b % a == 0:
        return True  # JAX cannot order `t` and `b * t`
    return not is_symbolic(a)


def equal(a: int, b: int) -> bool:
    """`a == b`, where the answer is more than a shortcut. To JAX, sizes with different symbols are unequal."""
    if a == b or state.hint is None or not (is_symbolic(a) or is_symbolic(b)):
        return a == b
    return state.hint(f"{a - b} == 0", f"{a - b} != 0")


def surely_less(a: int, b: int) -> bool:
    """Whether `a < b` for every value of the symbols."""
    try:
        return a < b
    except InconclusiveDimensionOperation:
        return False


def largest(a: int, b: int) -> int:
    return max(a, b) if type(a) is int and type(b) is int else jax.core.max_dim(a, b)


def smallest(a: int, b: int) -> int:
    return min(a, b) if type(a) is int and type(b) is int else jax.core.min_dim(a, b)


def common_divisor(a: int, b: int) -> int:
    if type(a) is int and type(b) is int:
        return math.gcd(a, b)
    return b if a % b == 0 else a if b % a == 0 else 1


def wrap_dim(dim: int, ndim: int) -> int:
    """A dimension counted from the front. A 0-d tensor takes 0 and -1, as if it had one dimension."""
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-count}, {count - 1}], but got {dim})")
    return dim % count


def wrap_dims(dims: Sequence[int], ndim: int) -> tuple[int, ...]:
    wrapped = tuple(wrap_dim(dim, ndim) for dim in dims)
    for dim in wrapped:
        if wrapped.count(dim) > 1:
            raise RuntimeError(f"dim {dim} appears multiple times in the list of dims")
    return wrapped


def check_sizes(shape: Sequence[int]) -> Shape:
    for size in shape:
        if less(size, 0):
            raise RuntimeError(f"Trying to create tensor with negative dimension {size}: {list(shape)}")
    return tuple(shape)


def broadcast(*shapes: Sequence[int]) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size != 1 and size != result[dim]:
                raise RuntimeError(
                    f"The size of tensor a ({result[dim]}) must match the size of tensor b ({size}) "
                    f"at non-singleton dimension {dim}"
                )
    return tuple(result)


def expands_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size == 1 or size == wanted for size, wanted in pairs)


def infer_shape(shape: Sequence[int], numel: int) -> Shape:
    """`shape` with its -1, if any, replaced so that it holds `numel` elements."""
    free = [dim for dim, size in enumerate(shape) if size == -1]
    if len(free) > 1:
        raise RuntimeError("only one dimension can be inferred")
    if any(less(size, -1) for size in shape):
        raise RuntimeError(f"invalid shape dimension in {list(shape)}")
    known = math.prod(size for size in shape if size != -1)
    if free and known == 0 and numel == 0:
        raise RuntimeError(f"cannot reshape tensor of 0 elements into shape {list(shape)}: the -1 could be any size")
    if (known == 0 or numel % known != 0) if free else known != numel:
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {numel}")
    return tuple(numel // known if size == -1 else size for size in shape)
