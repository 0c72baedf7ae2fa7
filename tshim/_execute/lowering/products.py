"""Matrix products of a small operand and a large one, arranged so that XLA's library only rearranges the small one."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp

from tshim._execute.equations import bind
from tshim._execute.lowering.values import LARGE, Value, stored

# The large operand is at least so many times the size of the small one.
_LOPSIDED = 4
# The library packs its right operand, which for up to so many rows on the left takes about as long as the product.
_FEW_ROWS = 64
# It takes no left operand that is summed over its rows. Eigen does, and is as fast unless a side is shorter than this.
_NARROW = 96
# Nor does it take a vector of integers, for which XLA would widen the matrix.
_LANES = 8


def lowered(equation: Any, left: Value, right: Value) -> Value | None:
    """The result of `dot_general`, or None to leave that to XLA."""
    (summed, batch), operands = equation.params["dimension_numbers"], (left, right)
    own = [[dim for dim in range(len(x.dims)) if dim not in (*summed[n], *batch[n])] for n, x in enumerate(operands)]
    small, large, count = int(right.size < left.size), int(right.size >= left.size), len(batch[0])
    few, many = operands[small], operands[large]
    if any(len(dims) != 1 for dims in (*summed, *own)) or many.size < max(LARGE, _LOPSIDED * few.size) or not few.size:
        return None
    rows, is_single = few.shape[own[small][0]], math.prod(few.shape[dim] for dim in batch[small]) == 1
    leading, lying = tuple(range(count)), [*batch[small], *own[small], *summed[small]]
    if many.inner in own[large] and few.inner in own[small] and not (is_single and rows >= _NARROW):
        arrays = stored(few.arranged(lying)), many.viewed(range(len(many.dims)))
        (found,) = bind(equation, arrays, dimension_numbers=(((count + 1,), summed[large]), (leading, batch[large])))
        return Value(found, [*leading, count + small, count + large])
    is_integer = jnp.issubdtype(few.array.dtype, jnp.integer)
    if many.inner in summed[large] and is_single and not small and 2 - is_integer <= rows <= _FEW_ROWS:
        columns = jnp.pad(few.viewed(lying), [(0, 0)] * count + [(0, (rows == 1) * (_LANES - 1)), (0, 0)])
        arrays = many.viewed([*batch[large], *own[large], *summed[large]]), columns
        (found,) = bind(equation, arrays, dimension_numbers=(((count + 1,), (count + 1,)), (leading, leading)))
        return Value(stored(found, always=True)[..., :rows], [*leading, count + 1, count])
    return None
