"""Matrix products whose operands lie in an order that XLA's fast library does not take."""

from __future__ import annotations

import math
from typing import Any

from tshim._execute.equations import bind
from tshim._execute.lowering.values import LARGE, Value, stored

# One operand is worth transposing if the other is so many times its size.
_LOPSIDED = 4
# Eigen does well without that on one product with no side shorter than this.
_NARROW = 96


def lowered(equation: Any, left: Value, right: Value) -> Value | None:
    """A product that sums over the rows of both operands, as the gradient of a weight does. None to leave it to XLA."""
    summed, batch = equation.params["dimension_numbers"]
    operands, shape = (left, right), equation.outvars[0].aval.shape
    if len(summed[0]) != 1 or any(x.inner in (None, *summed[n], *batch[n]) for n, x in enumerate(operands)):
        return None
    own = [[dim for dim in range(len(x.dims)) if dim not in (*summed[n], *batch[n])] for n, x in enumerate(operands)]
    small = int(right.size < left.size)
    few, many, count = operands[small], operands[1 - small], len(batch[0])
    is_single = math.prod(shape[:count]) == 1 and math.prod(few.shape[dim] for dim in own[small]) >= _NARROW
    if is_single or many.size < max(LARGE, _LOPSIDED * few.size) or max(map(len, own)) > 1:
        return None
    arrays = stored(few.arranged([*batch[small], *own[small], *summed[small]])), many.viewed(range(len(many.dims)))
    numbers = ((count + 1,), summed[1 - small]), (tuple(range(count)), batch[1 - small])
    (found,) = bind(equation, arrays, dimension_numbers=numbers)
    return Value(found, [*range(count), count + small, count + 1 - small])
