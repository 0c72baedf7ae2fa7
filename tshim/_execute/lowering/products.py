"""Matrix products, arranged so that XLA's CPU compiler and its library copy as little as they can."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from tshim._execute.equations import bind
from tshim._execute.lowering.values import Value, stored
from tshim._ops.helpers import Array

# The library packs its right operand. With so few rows on the left and so many elements on the right, that takes about
# as long as the product.
_FEW_ROWS, _MANY = 64, 1 << 19
# It takes no left operand that is summed over its rows. Eigen does, and is as fast on one product with no shorter side.
_NARROW = 96
# Nor does it take a vector of integers, for which XLA would widen the matrix.
_LANES = 8


class _Factor(NamedTuple):
    """An operand, with its dimensions by their part in the product."""

    value: Value
    batch: Sequence[int]
    own: Sequence[int]
    summed: Sequence[int]

    def size(self, dims: Sequence[int]) -> int:
        return math.prod(self.value.shape[dim] for dim in dims)

    @property
    def rows(self) -> int:
        return self.size(self.own)

    @property
    def by_rows(self) -> bool:
        """Whether the terms of each sum are neighbours in memory."""
        return self.value.inner in self.summed

    def matrices(self, by_rows: bool) -> Array:
        inner = (self.own, self.summed) if by_rows else (self.summed, self.own)
        shape = *(self.value.shape[dim] for dim in self.batch), *map(self.size, inner)
        return self.value.merged([*self.batch, *inner[0], *inner[1]], *shape)


def lowered(equation: Any, *operands: Value) -> Value | None:
    """The result of `dot_general`, or None to leave that to XLA."""
    summed, batch = equation.params["dimension_numbers"]
    larger = int(operands[1].size > operands[0].size)
    terms = sorted(range(len(summed[0])), key=lambda n: operands[larger].dims.index(summed[larger][n]))
    left, right = (
        _Factor(
            value, batch[n], [d for d in value.dims if d not in (*summed[n], *batch[n])], [summed[n][t] for t in terms]
        )
        for n, value in enumerate(operands)
    )
    if not (terms and left.own and right.own and left.value.size and right.value.size):
        return None
    if (found := _multiplied(equation, left, right)) is None:
        return None
    array, is_swapped = found
    # The result has the batch, and then each operand's own dimensions in their logical order.
    count, shape = len(left.batch), equation.outvars[0].aval.shape
    ours = [count + sorted(left.own).index(dim) for dim in left.own]
    theirs = [count + len(ours) + sorted(right.own).index(dim) for dim in right.own]
    dims = [*range(count), *(theirs + ours if is_swapped else ours + theirs)]
    return Value(array.reshape([shape[dim] for dim in dims]), dims)


def _multiplied(equation: Any, left: _Factor, right: _Factor) -> tuple[Array, bool] | None:
    """The matrices of the result, and whether they are transposed."""
    count, is_single = len(left.batch), left.size(left.batch) == 1

    def product(a: Array, b: Array, by_rows: tuple[bool, bool]) -> Array:
        numbers = tuple((count + flag,) for flag in by_rows), (tuple(range(count)),) * 2
        return bind(equation, [a, b], dimension_numbers=numbers)[0]

    if not (left.by_rows or right.by_rows):
        few, many = sorted((left, right), key=lambda factor: factor.value.size)
        if 4 * few.value.size <= many.value.size and not (is_single and few.rows >= _NARROW):
            return product(stored(few.matrices(True)), many.matrices(False), (True, False)), few is right
    fewest = 1 if jnp.issubdtype(left.value.array.dtype, jnp.integer) else 2
    is_lopsided = fewest <= left.rows <= min(_FEW_ROWS, right.rows // 4) and right.value.size >= _MANY
    if is_single and is_lopsided and right.by_rows:
        few_rows = jnp.pad(left.matrices(True), [(0, 0)] * count + [(0, (left.rows == 1) * (_LANES - 1)), (0, 0)])
        found = product(right.matrices(True), few_rows, (True, True))
        return stored(found, always=True)[..., : left.rows], True
    if max(map(len, (left.own, right.own, left.summed))) == 1:
        return None
    # XLA would merge the dimensions only after it had transposed the operands into one fixed order.
    return product(left.matrices(left.by_rows), right.matrices(right.by_rows), (left.by_rows, right.by_rows)), False
