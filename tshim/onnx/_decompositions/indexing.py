"""Indexing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tshim.onnx._builder import (
    BOOL,
    Value,
    where,
)
from tshim.onnx._core import (
    broadcast,
    expand,
    full,
    gather,
    index,
    maximum,
    nonzero,
    put,
    reduce,
    replaced,
    reshape,
    scatter,
    slice_,
    take,
    unsqueeze,
    wrap,
)
from tshim.onnx._decompositions.shapes import flatten
from tshim.onnx._table import RULES, rule, rules


@rule("index_put")
def index_put(x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Value:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.dtype == BOOL and not values.ndim and not accumulate:
        return where(reshape(mask, [*mask.shape, *[1] * (x.ndim - mask.ndim)]), values.to(x.dtype), x)
    return put(x, lambda places: index(places, indices), values, "add" if accumulate else None)


def index_select(x: Value, dim: int, indices: Value) -> Value:
    return take(x, dim, flatten(indices))


def _index_write(x: Value, dim: int, indices: Value, values: Any, reduction: str | None = None) -> Value:
    return put(x, lambda places: index_select(places, dim, indices), values, reduction)


@rule("scatter_reduce")
def scatter_reduce(x: Value, dim: int, indices: Value, source: Value, how: str, include_self: bool) -> Value:
    # With any one of its sources, a place no longer depends on `x`, and a maximum or minimum is the same.
    start = x if include_self else scatter(x, dim, indices, {"sum": 0, "mean": 0, "prod": 1}.get(how, source))
    found = scatter(start, dim, indices, source, {"prod": "mul", "amax": "max", "amin": "min"}.get(how, "add"))
    if how != "mean":
        return found
    counts = maximum(scatter(full(x.shape, int(include_self)), dim, indices, 1, "add"), 1)
    return found / counts if x.is_float else RULES["floor_divide"](found, counts)


@rule("masked_scatter")
def masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    x, mask = broadcast(x, mask)
    values = slice_(flatten(source), 0, 0, nonzero(mask).shape[0])
    return put(x, lambda places: index(places, [mask]), values)


def _columns(mask: Value) -> list[Value]:
    return [take(nonzero(mask), 1, n) for n in range(mask.ndim)]


def _take_along_dim(x: Value, indices: Value, dim: int | None) -> Value:
    if dim is None:
        return take(flatten(x), 0, flatten(indices))
    dim = wrap(dim, x.ndim)
    others = broadcast(slice_(x, dim, 0, 1), slice_(indices, dim, 0, 1))[0].shape
    x, indices = (expand(part, replaced(others, dim, part.shape[dim])) for part in (x, indices))
    return gather(x, dim, indices)


def _bucketize(x: Value, edges: Value, out_int32: bool, right: bool) -> Value:
    return reduce("Sum", RULES["ge" if right else "gt"](unsqueeze(x, -1), edges), -1)


rules(
    {
        "embedding": lambda weight, indices, *for_gradients: take(weight, 0, indices),
        "index_select": index_select,
        "take": lambda x, indices: take(flatten(x), 0, indices),
        "take_along_dim": _take_along_dim,
        "masked_select": lambda x, mask: index(broadcast(x, mask)[0], broadcast(x, mask)[1:]),
        "nonzero_numpy where.default": _columns,
        "argwhere": nonzero,
        "bucketize.Tensor": _bucketize,
        "scatter": lambda x, dim, indices, source, reduce=None: scatter(
            x, dim, indices, source, "mul" if reduce == "multiply" else reduce
        ),
        "scatter_add": lambda x, dim, indices, source: scatter(x, dim, indices, source, "add"),
        "index_copy index_fill": lambda x, dim, indices, values: _index_write(x, dim, indices, values),
        "index_add": lambda x, dim, indices, values, alpha: _index_write(x, dim, indices, values * alpha, "add"),
        "slice_scatter": lambda x, values, *where: put(x, lambda places: slice_(places, *where), values),
        "select_scatter": lambda x, values, *where: put(x, lambda places: take(places, *where), values),
    }
)
