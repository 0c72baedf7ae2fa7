"""Scatters of whole columns, which XLA's CPU loop would write an element and a cache line at a time."""

from __future__ import annotations

import math
from typing import Any

from jax import lax

from tshim._execute.equations import bind
from tshim._execute.lowering.values import Value, stored

_FEWEST_ROWS = 16


def lowered(equation: Any, operand: Value, indices: Value, updates: Value) -> Value | None:
    """The same scatter of rows, between transposes. None to leave it to XLA."""
    numbers = equation.params["dimension_numbers"]
    picked, windows = list(numbers.inserted_window_dims), list(numbers.update_window_dims)
    whole = [dim for dim in range(len(operand.dims)) if dim not in picked]
    if numbers.operand_batching_dims or sorted(numbers.scatter_dims_to_operand_dims) != picked:
        return None
    if updates.inner in windows or 4 * updates.size < operand.size:
        return None
    if math.prod(updates.shape[dim] for dim in windows) < _FEWEST_ROWS:
        return None
    dims, count = [*picked, *whole], len(updates.dims) - len(windows)
    rows = updates.arranged([*(dim for dim in range(len(updates.dims)) if dim not in windows), *windows])
    targets = tuple(map(dims.index, numbers.scatter_dims_to_operand_dims))
    numbers = lax.ScatterDimensionNumbers(tuple(range(count, rows.ndim)), tuple(range(len(picked))), targets)
    arrays = operand.arranged(dims), indices.plain(), stored(rows)
    return Value(bind(equation, arrays, dimension_numbers=numbers)[0], dims)
