"""Reductions."""

from __future__ import annotations

import functools
import math
from typing import Any

from tshim.onnx._builder import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Unsupported,
    Value,
    at_most,
    fixed,
    product,
    tensor,
    where,
)
from tshim.onnx._core import (
    Dims,
    any_,
    axes,
    cat,
    iota,
    maximum,
    minimum,
    position,
    power,
    reduce,
    reshape,
    slice_,
    take,
    topk,
    transpose,
    unsqueeze,
)
from tshim.onnx._decompositions.creation import diagonal_numbers
from tshim.onnx._decompositions.functions import absolute, exp, log, sqrt
from tshim.onnx._decompositions.shapes import flatten
from tshim.onnx._table import rule, rules


def variance(x: Value, dims: Dims = None, correction: Any = None, keepdim: bool = False) -> Value:
    centred = x - reduce("Mean", x, dims, True)
    count = product(x.shape[dim] for dim in axes(dims, x.ndim))
    freedom = maximum(tensor(count, FLOAT64) - (1 if correction is None else correction), 0)
    wide = centred.to(FLOAT32) if x.dtype.itemsize == 2 else centred
    return (reduce("Sum", wide * wide, dims, keepdim) / freedom).to(x.dtype)


def _spread(name: str, x: Value, dims: Dims = None, correction: Any = None, keepdim: bool = False) -> Any:
    found = variance(x, dims, correction, keepdim)
    found = sqrt(found) if name.startswith("std") else found
    return [found, reduce("Mean", x, dims, keepdim)] if name.endswith("mean") else found


for _name in ("var", "std", "var_mean", "std_mean"):
    rule(f"{_name}.dim {_name}.correction")(functools.partial(_spread, _name))
    rule(f"{_name}.default")(lambda x, unbiased, name=_name: _spread(name, x, None, unbiased))


def norm(x: Value, order: Any = 2, dims: Dims = None, keepdim: bool = False) -> Value:
    order = 2 if order is None else fixed(order)
    if order == 0:
        return reduce("Sum", x.to(BOOL).to(x.dtype), dims, keepdim)
    if kind := {1: "L1", 2: "L2", math.inf: "Max", -math.inf: "Min"}.get(order):
        return reduce(kind, x if order == 2 and x.ndim else absolute(x), dims, keepdim)
    return power(reduce("Sum", power(absolute(x), tensor(order, x.dtype)), dims, keepdim), tensor(1 / order, x.dtype))


def _linalg_norm(x: Value, order: Any, dims: Dims, keepdim: bool) -> Value:
    if order not in (None, "fro") and len(axes(dims, x.ndim)) > 1:
        raise Unsupported("ONNX has no matrix norm but Frobenius'")
    return norm(x, None if order == "fro" else order, dims, keepdim)


def logsumexp(x: Value, dims: Dims, keepdim: bool) -> Value:
    peak = reduce("Max", x, dims, True)
    peak = where(absolute(peak) < math.inf, peak, 0)
    found = log(reduce("Sum", exp(x - peak), dims, keepdim))
    return found + reshape(peak, found.shape)


def _sort(x: Value, dim: int, descending: bool, stable: Any = None) -> list[Value]:
    return topk(x, x.shape[dim], dim, descending)


def _histc(x: Value, bins: int, low: Any, high: Any) -> Value:
    if fixed(low) == fixed(high):
        raise Unsupported("it needs `min` and `max`")
    x = unsqueeze(flatten(x).to(x.dtype if x.is_float else FLOAT64), 1)
    found = minimum(((x - low) * bins / (high - low)).to(INT64), bins - 1)
    return reduce("Sum", found.equals(iota(bins)) & at_most(x, high) & ~(x < low), 0)


def _cumprod(x: Value, dim: int) -> Value:
    size, rows = x.shape[dim], unsqueeze(transpose(x, dim, -1), -2)
    return transpose(reduce("Prod", where(diagonal_numbers(size, size) > 0, 1, rows), -1), dim, -1)


def _median(x: Value, dim: int, keepdim: bool) -> list[Value]:
    middle = (x.shape[dim] - 1) // 2
    found = [take(part, dim, middle) for part in _sort(x, dim, False)]
    return [unsqueeze(part, dim) for part in found] if keepdim else found


def _diff(x: Value, order: int, dim: int, before: Value | None, after: Value | None) -> Value:
    x = cat([part for part in (before, x, after) if part], dim)
    for _ in range(order):
        later, earlier = slice_(x, dim, 1, None), slice_(x, dim, 0, -1)
        x = later ^ earlier if x.dtype == BOOL else later - earlier
    return x


rules(
    {"norm linalg_vector_norm": norm, "linalg_norm": _linalg_norm, "logsumexp": logsumexp, "cumprod": _cumprod},
    promote=1,
)
rules(
    {
        "all": lambda x, dims=None, keepdim=False: ~any_(~x.to(BOOL), dims, keepdim),
        "count_nonzero": lambda x, dims: reduce("Sum", x.to(BOOL).to(INT64), dims),
        "max.dim": lambda x, *along: [reduce("Max", x, *along), position("Max", x, *along)],
        "min.dim": lambda x, *along: [reduce("Min", x, *along), position("Min", x, *along)],
        "aminmax": lambda x, dim, keepdim: [reduce(kind, x, dim, keepdim) for kind in ("Min", "Max")],
        "histc": _histc,
        "median.dim": _median,
        "median.default": lambda x: _median(flatten(x), 0, False)[0],
        "sort": _sort,
        "argsort": lambda x, dim, descending, stable=None: _sort(x, dim, descending)[1],
        "diff": _diff,
    }
)
