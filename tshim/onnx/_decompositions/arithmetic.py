"""Arithmetic."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes

from tshim.onnx._builder import (
    BOOL,
    FLOAT64,
    Value,
    at_most,
    fixed,
    op,
    tensor,
    where,
)
from tshim.onnx._core import (
    any_,
    broadcast,
    clamp,
    expand,
    full,
    item,
    minimum,
    power,
    reshape,
    split_with_sizes,
    unsqueeze,
)
from tshim.onnx._decompositions.functions import absolute, exp, log, sigmoid, sqrt, tanh
from tshim.onnx._decompositions.reductions import logsumexp
from tshim.onnx._decompositions.shapes import stack
from tshim.onnx._table import RULES, rule, rules


def log1p(x: Value) -> Value:
    """The ratio puts back the digits that adding 1 rounds away."""
    u = x + 1
    return where(u.equals(1) | u.equals(math.inf), x, log(u) * (x / (u - 1)))


def expm1(x: Value) -> Value:
    half = tanh(x / 2)
    return where(absolute(x) < 1, half * 2 / (1 - half), exp(x) - 1)


def atan2(y: Value, x: Value) -> Value:
    turn = where(x < 0, where(y < 0, -math.pi, tensor(math.pi, y.dtype)), 0)
    return where(y.equals(0), turn, op("Atan", y / x) + turn)


def _nan_to_num(x: Value, nan: Any, high: Any, low: Any) -> Value:
    if not x.is_float:
        return x
    largest = float(ml_dtypes.finfo(x.dtype).max)
    found = where(x.equals(math.inf), largest if high is None else high, where(op("IsNaN", x), nan or 0, x))
    return where(x.equals(-math.inf), -largest if low is None else low, found)


def _logit(x: Value, eps: float | None) -> Value:
    x = x if eps is None else clamp(x, eps, 1 - eps)
    return log(x / (1 - x))


def log_sigmoid(x: Value) -> Value:
    return minimum(x, 0) - log1p(exp(-absolute(x)))


def _logaddexp(a: Value, b: Value) -> Value:
    return logsumexp(stack(broadcast(a, b), 0), [0], False)


def _glu(x: Value, dim: int) -> Value:
    values, gates = split_with_sizes(x, [x.shape[dim] // 2] * 2, dim)
    return values * sigmoid(gates)


rules(
    {
        "rsqrt": lambda x: op("Reciprocal", sqrt(x)),
        "erfc": lambda x: 1 - op("Erf", x),
        "square": lambda x: x * x,
        "log2": lambda x: log(x) / math.log(2),
        "log10": lambda x: log(x) / math.log(10),
        "exp2": lambda x: power(tensor(2, x.dtype), x),
        "log1p": log1p,
        "expm1": expm1,
        "frac": lambda x: op("Mod", x, tensor(1, x.dtype), fmod=1),
        "logit": _logit,
        "deg2rad": lambda x: x * (math.pi / 180),
        "rad2deg": lambda x: x * (180 / math.pi),
        "sinc": lambda x: where(x.equals(0), 1, op("Sin", x * math.pi) / (x * math.pi)),
        "nan_to_num": _nan_to_num,
        "silu": lambda x: x * sigmoid(x),
        "mish": lambda x: x * tanh(op("Softplus", x)),
        "relu6": lambda x: clamp(x, 0, 6),
        "hardswish": lambda x: x * RULES["hardsigmoid"](x),
        "hardshrink": lambda x, limit: where(at_most(absolute(x), limit), 0, x),
        "softshrink": lambda x, limit: x - clamp(x, -limit, limit),
        "threshold": lambda x, limit, value: where(at_most(x, limit), value, x),
        "log_sigmoid": log_sigmoid,
        "glu": _glu,
    },
    promote=1,
)
rules(
    {
        "atan2": atan2,
        "logaddexp": _logaddexp,
        "hypot": lambda a, b: sqrt(a.to(FLOAT64) * a.to(FLOAT64) + b.to(FLOAT64) * b.to(FLOAT64)),
        "xlogy": lambda a, b: where(a.equals(0) & ~op("IsNaN", b), 0, a * log(b)),
    },
    promote=2,
)
rules(
    {
        "lerp": lambda a, b, weight: a + weight * (b - a),
        "addcmul": lambda x, a, b, value: x + a * b * value,
        "addcdiv": lambda x, a, b, value: x + a / b * value,
    },
    promote=3,
)
rules(
    {
        "isfinite": lambda x: absolute(x) < math.inf if x.is_float else full(x.shape, True),
        "isneginf": lambda x: x.to(FLOAT64).equals(-math.inf),
        "isposinf": lambda x: x.to(FLOAT64).equals(math.inf),
        "masked_fill": lambda x, mask, value: where(mask, value, x),
        "is_nonzero": lambda x: item(x.to(BOOL)),
        "_assert_scalar": lambda holds, message: [fixed(holds)],
        "copy": lambda x, source: expand(source, x.shape),
    }
)


@rule("isin.Tensor_Tensor")
def isin(x: Value, choices: Value, assume_unique: bool, invert: bool) -> Value:
    found = any_(RULES["eq"](unsqueeze(x, -1), reshape(choices, [-1])), -1)
    return ~found if invert else found
