"""Matrix products of a small operand and a large one, arranged so that XLA's library only rearranges the small one."""

from __future__ import annotations

import math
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
    batch: list[int]
    own: int
    summed: int

    @property
    def rows(self) -> int:
        return self.value.shape[self.own]

    @property
    def by_rows(self) -> list[int]:
        return [*self.batch, self.own, self.summed]

    @property
    def by_columns(self) -> list[int]:
        return [*self.batch, self.summed, self.own]


def lowered(equation: Any, *operands: Value) -> Value | None:
    """The result of `dot_general`, or None to leave that to XLA."""
    factors = []
    for value, summed, batch in zip(operands, *equation.params["dimension_numbers"], strict=True):
        own = [dim for dim in range(len(value.dims)) if dim not in (*summed, *batch)]
        if len(own) != 1 or len(summed) != 1 or not value.size:
            return None
        factors.append(_Factor(value, list(batch), *own, *summed))
    (left, right), count = factors, len(factors[0].batch)
    leading, size = tuple(range(count)), math.prod(equation.outvars[0].aval.shape)
    is_single = size == left.rows * right.rows

    def product(a: Array, b: Array, summed: int) -> Array:
        return bind(equation, [a, b], dimension_numbers=(((count + 1,), (summed,)), (leading, leading)))[0]

    if all(each.value.inner == each.own for each in factors):
        swaps = int(right.value.size < left.value.size)
        first, second = factors[swaps], factors[1 - swaps]
        if 4 * first.value.size <= second.value.size and not (is_single and first.rows >= _NARROW):
            found = product(stored(first.value.arranged(first.by_rows)), second.value.viewed(second.by_columns), count)
            return Value(found, [*leading, count + swaps, count + 1 - swaps])
    fewest = 1 if jnp.issubdtype(left.value.array.dtype, jnp.integer) else 2
    is_lopsided = fewest <= left.rows <= min(_FEW_ROWS, right.rows // 4) and right.value.size >= _MANY
    if is_single and is_lopsided and right.value.inner == right.summed:
        widths = [(0, 0)] * count + [(0, (left.rows == 1) * (_LANES - 1)), (0, 0)]
        found = product(right.value.viewed(right.by_rows), jnp.pad(left.value.viewed(left.by_rows), widths), count + 1)
        return Value(stored(found, always=True)[..., : left.rows], [*leading, count + 1, count])
    return None
