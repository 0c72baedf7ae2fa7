"""Creation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tshim.onnx._builder import (
    FLOAT64,
    INT64,
    Size,
    Value,
    tensor,
    where,
)
from tshim.onnx._core import (
    arange,
    full,
    iota,
    item,
    maximum,
    random,
    reduce,
    unsqueeze,
)
from tshim.onnx._layers import dropout
from tshim.onnx._table import rules


def _filled(value: Any) -> dict[str, Callable[..., Value]]:
    return {
        "{}": lambda sizes: full(sizes, value),
        "{}_like": lambda x: full(x.shape, value),
        "new_{}": lambda x, sizes: full(sizes, value),
    }


for _name, _value in {"zeros": 0, "empty": 0, "ones": 1}.items():
    rules({name.format(_name): function for name, function in _filled(_value).items()})


def _linspace(start: Any, end: Any, steps: Size) -> Value:
    gaps = maximum(tensor(steps, INT64) - 1, 1)
    return iota(steps).to(FLOAT64) * (tensor(end, FLOAT64) - start) / gaps + start


def diagonal_numbers(rows: Size, columns: Size) -> Value:
    """The number of the diagonal that each element of a matrix is on."""
    return iota(columns) - unsqueeze(iota(rows), 1)


def _one_hot(x: Value, count: Size) -> Value:
    return unsqueeze(x, -1).equals(iota(item(reduce("Max", x) + 1) if count == -1 else count))


rules(
    {
        "full": lambda sizes, value: full(sizes, value),
        "full_like fill": lambda x, value: full(x.shape, value),
        "new_full": lambda x, sizes, value: full(sizes, value),
        "zero": lambda x: full(x.shape, 0),
        "scalar_tensor": lambda value: full([], value),
        "arange.default": lambda end: arange(0, end),
        "linspace": _linspace,
        "eye": lambda rows, columns=None: diagonal_numbers(rows, rows if columns is None else columns).equals(0),
        "tril": lambda x, k: where(diagonal_numbers(*x.shape[-2:]) > k, 0, x),
        "triu": lambda x, k: where(diagonal_numbers(*x.shape[-2:]) < k, 0, x),
        "one_hot": _one_hot,
        "rand": lambda sizes: random("Uniform", sizes),
        "randn": lambda sizes: random("Normal", sizes),
        "rand_like": lambda x: random("Uniform", x.shape),
        "randn_like": lambda x: random("Normal", x.shape),
        "uniform": lambda x, low, high: random("Uniform", x.shape) * (high - low) + low,
        "normal_": lambda x, mean, std: random("Normal", x.shape) * std + mean,
        "bernoulli": lambda x, p=None: random("Uniform", x.shape) < (x if p is None else p),
        "feature_dropout": lambda x, p, train: (
            x * dropout(full([*x.shape[:2], *[1] * (x.ndim - 2)], 1), p, train) if train else x
        ),
    }
)
