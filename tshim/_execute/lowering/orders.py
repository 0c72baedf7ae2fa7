"""Running an operation on its operands as they lie, so that the transposes around it can cancel."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import Any

from tshim._core.sizes import Shape
from tshim._execute.equations import ELEMENTWISE, bind
from tshim._execute.lowering.values import Value


def _shared_order(values: Sequence[Value]) -> tuple[int, ...]:
    """The order that most of the operands' elements are in."""
    weights = collections.Counter[tuple[int, ...]]()
    for value in values:
        weights[value.dims] += 0 if value.light else value.size
    return max(weights, key=lambda dims: (len(dims), weights[dims]))


def _reshaped(dims: Sequence[int], old: Shape, new: Shape) -> list[int] | None:
    """The order after a reshape, if the dimensions that it merges lie together. Those of size 1 go first."""
    olds, news = ([dim for dim, size in enumerate(shape) if size != 1] for shape in (old, new))
    lying, parts = [dim for dim in dims if old[dim] != 1], dict[int, list[int]]()
    while olds:
        merged, split = [olds.pop(0)], [news.pop(0)]
        while (excess := math.prod(old[dim] for dim in merged) - math.prod(new[dim] for dim in split)) != 0:
            (split if excess > 0 else merged).append((news if excess > 0 else olds).pop(0))
        start = lying.index(merged[0])
        if lying[start : start + len(merged)] != merged:
            return None
        parts[start] = split
    return [dim for dim, size in enumerate(new) if size == 1] + [dim for n in sorted(parts) for dim in parts[n]]


def as_they_lie(equation: Any, values: Sequence[Value]) -> list[Value] | None:
    """The results of an equation with a transposed operand, or None if it needs its operands' own order."""
    name, params, first = equation.primitive.name, equation.params, values[0]
    new = equation.outvars[0].aval.shape
    if 0 in new:
        return None
    if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
        order = _reshaped(first.dims, first.shape, new)
        return None if order is None else [Value(first.array.reshape([new[dim] for dim in order]), order, first.light)]
    if name == "broadcast_in_dim":
        kept = [params["broadcast_dimensions"][dim] for dim in first.dims]
        order = _beside(kept, len(new))
        changes: dict[str, Any] = {
            "shape": tuple(new[dim] for dim in order),
            "broadcast_dimensions": tuple(map(order.index, kept)),
        }
        return [Value(bind(equation, [first.array], **changes)[0], order, first.light or first.size < math.prod(new))]
    dims = _shared_order(values)
    if name in ELEMENTWISE and (name != "bitcast_convert_type" or new == first.shape):
        changes = {}
    elif name in ("slice", "pad"):
        changes = {key: tuple(value[dim] for dim in dims) for key, value in params.items() if value is not None}
    elif name == "rev":
        changes = {"dimensions": tuple(map(dims.index, params["dimensions"]))}
    elif name in ("concatenate", "split"):
        key = "dimension" if name == "concatenate" else "axis"
        changes = {key: dims.index(params[key])}
    else:
        return None
    arrays = bind(equation, [value.arranged(dims) if value.dims else value.array for value in values], **changes)
    return [Value(array, dims, stays_light(equation, values)) for array in arrays]


def _beside(kept: Sequence[int], rank: int) -> list[int]:
    """An order of all dimensions, in which each new one follows the one before it."""
    order = list(kept)
    for dim in sorted(set(range(rank)) - set(kept)):
        order.insert(order.index(dim - 1) + 1 if dim else 0, dim)
    return order


def stays_light(equation: Any, values: Sequence[Value]) -> bool:
    """Whether the result is still worked out from much smaller arrays."""
    if equation.primitive.name not in ELEMENTWISE and equation.primitive.name != "broadcast_in_dim":
        return False
    full = math.prod(equation.outvars[0].aval.shape)
    return all(value.light or value.size < full for value in values)
