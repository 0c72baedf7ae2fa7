"""Cases written one by one, for the places where plain JAX silently differs from PyTorch."""

import math
from typing import Any

import numpy as np
import torch

from conformance.recording.draft import Draft
from conformance.store import Record

nan, inf = math.nan, math.inf
F = "nn.functional."


def t(values: Any, dtype: Any = None) -> Any:
    return torch.tensor(values, dtype=dtype)


def leaf(values: Any) -> Any:
    return torch.tensor(values, requires_grad=True)


def ramp(*shape: int) -> Any:
    """Distinct, unordered values that every floating dtype holds exactly."""
    count = math.prod(shape)
    return ((torch.arange(count) * 37 % 101 - 50) / 16).reshape(shape)


def case(
    entry: str, note: str, *args: Any, call: str = "", exact: bool = False, compiled: bool = False, **kwargs: Any
) -> tuple[str, Draft]:
    marks = {"note": note, **({"exact": True} if exact else {}), **({"compiled": True} if compiled else {})}
    return entry, Draft(call or entry.partition("@")[0], args, kwargs, marks)


def _values() -> list[tuple[str, Draft]]:
    large = torch.ones(8192).index_fill(0, t([5000]), nan)
    lopsided = t([[4.0, 100.0], [1.0, 3.0]])
    many = torch.ones(600, dtype=torch.bfloat16)
    hidden_row = t([[True, True, False], [False, False, False], [True, False, True]])
    div = "div@no_rounding_mode"
    return [
        case("max@reduction_no_dim", "NaN in a large tensor", large, compiled=True),
        case("min@reduction_no_dim", "NaN in a large tensor", large, compiled=True),
        case(
            div, "a scalar divisor is not turned into a reciprocal", torch.arange(200.0), 3, exact=True, compiled=True
        ),
        case(div, "k / k is 1", t([41.0, 82.0]), 41.0, call="programs.floor_of_quotient", exact=True, compiled=True),
        case("mul", "False times NaN", t([False, True]), t([nan, nan]), compiled=True),
        case("mul", "float32 subnormals are kept", t([1e-40, 1e-38]), 0.5, exact=True),
        case("mul", "float64 subnormals are kept", t([1e-310, 3e-308], torch.float64), 0.5, exact=True),
        case("mul", "a scalar is not rounded to float16", t([1e-3], torch.float16), 65536.0, compiled=True),
        case("softmax", "bfloat16 accumulates in float32", many, 0, exact=True),
        case("cumsum", "bfloat16 accumulates in float32", many, 0),
        case("sum", "bfloat16 accumulates in float32", many),
        case("scatter_add", "bfloat16 accumulates in float32", many[:1].clone(), 0, torch.zeros(600).long(), many),
        case("byte", "a cast to uint8 wraps", t([-1.0, 256.0, 300.0]), call="Tensor.byte", compiled=True),
        case("floor_divide", "integer division by zero", t([1, 2]), t([1, 0])),
        case("remainder", "integer remainder by zero", t([1, 2]), 0),
        case("sign", "the sign of NaN", t([nan, -2.0])),
        case("digamma", "the pole at zero", t([0.0, -0.0, -1.0])),
        case("pow", "a negative integer exponent", t([2, 1, -1]), t([-1, -1, -1])),
        case("unique", "NaNs stay apart", t([nan, 1.0, nan])),
        case("linalg.inv", "a singular matrix", t([[1.0, 2.0], [2.0, 4.0]])),
        case("linalg.cholesky", "an indefinite matrix", t([[1.0, 2.0], [2.0, 1.0]])),
        case("linalg.cholesky", "only the lower triangle is read", lopsided),
        case("linalg.eigh", "only the lower triangle is read", lopsided),
        case(
            F + "scaled_dot_product_attention",
            "a fully masked row",
            *(ramp(1, 3, 4).requires_grad_() for _ in "qkv"),
            hidden_row,
        ),
        case("topk", "ties", t([1.0, 2.0, 2.0, 2.0, 0.0]), 2),
        case("sort", "a stable sort keeps ties in order", t([2.0, 1.0, 2.0, 1.0]), stable=True, descending=True),
    ]


def _indexing() -> list[tuple[str, Draft]]:
    read: Record = {"call": "Tensor.__getitem__"}
    return [
        case("__getitem__", "a read out of range", ramp(3), t([3]), **read),
        case("__getitem__", "an integer out of range", ramp(3), -4, **read),
        case("gather", "a read out of range", ramp(3), 0, t([3])),
        case("index_select", "a read out of range", ramp(3), 0, t([3])),
        case("__setitem__", "a write out of range", ramp(3), t([3]), 1.0, call="programs.assign"),
        case(F + "embedding", "a negative id", t([-1]), ramp(3, 2)),
        case("__getitem__", "uint8 is a mask", ramp(3), t([1, 0, 1], torch.uint8), **read),
        case("__getitem__", "an integer is not an advanced index", ramp(2, 3, 4), (0, slice(None), t([0, 2])), **read),
        case("scatter", "every duplicate source gets gradient", leaf([0.0, 0.0]), 0, t([1, 1]), leaf([5.0, 5.0])),
        case("__setitem__", "a duplicate index adds once", leaf([0.0, 0.0]), t([1, 1]), call="programs.increment"),
    ]


def _promotion() -> list[tuple[str, Draft]]:
    integers, floats = t([1, 2, 3]), t([1.0, 2.0, 3.0])
    return [
        case("mul", "int64 times a float is float32", integers, 2.5),
        case("div@no_rounding_mode", "int64 over int64 is float32", integers, t([2, 2, 2])),
        case("sqrt", "the root of int64 is float32", integers),
        case("mul", "a NumPy float64 is a scalar", floats, np.float64(2.5), call="operator.mul"),
        case("add", "a 0-d float64 does not widen", floats, t(1.0, torch.float64)),
        case("add", "a 0-d int64 does not widen", integers.int(), t(1)),
        case("sum", "uint8 sums to int64", t([200, 200], torch.uint8)),
        case("cumsum", "int8 accumulates to int64", t([100, 100], torch.int8), 0),
        case("mean", "integers have no mean", integers),
        case("matmul", "operands are not promoted", ramp(2, 2), ramp(2, 2).double()),
        case("topk", "indices are int64", floats, 2),
        case("searchsorted", "indices are int64", floats, t([2.5])),
    ]


def _gradients() -> list[tuple[str, Draft]]:
    return [
        case("abs", "at zero", leaf([0.0, -1.0, 1.0])),
        case("clamp", "at the bounds", leaf([0.0, -1.0, 1.0]), -1.0, 1.0),
        case(F + "relu", "at zero", leaf([0.0, -1.0, 1.0])),
        case(F + "leaky_relu", "at zero", leaf([0.0, -1.0, 1.0])),
        case(F + "hardtanh", "at the bounds", leaf([0.0, -1.0, 1.0])),
        case("max@reduction_with_dim", "the first of a tie takes all", leaf([1.0, 1.0, 0.0]), 0),
        case("cummax", "each of a tie takes its own", leaf([1.0, 1.0, 1.0]), 0),
        case("norm", "at zero", leaf([0.0, 0.0, 0.0])),
        case("std", "of a constant", leaf([1.0, 1.0, 1.0])),
        case("atan2", "at the origin", leaf([0.0]), leaf([0.0])),
        case("pow", "x ** 0 at zero", leaf([0.0, -1.0, 1.0]), 0),
        case("abs", "the complex gradient is not conjugated", leaf([3 + 4j]), call="programs.squared_magnitude"),
    ]


def _defaults() -> list[tuple[str, Draft]]:
    four = t([1.0, 2.0, 3.0, 4.0])
    return [
        case("var", "divides by n - 1", four),
        case("median", "takes the lower middle", four),
        case(F + "gelu", "uses erf", t([-2.5, -1.0, 1.0, 2.5])),
        case(F + "interpolate@nearest", "5 to 3", ramp(1, 1, 5), 3),
        case(F + "interpolate@bilinear", "no antialiasing", ramp(1, 1, 6, 6), (2, 2), mode="bilinear"),
        case(F + "interpolate@bicubic", "the coefficients", ramp(1, 1, 3, 3), (5, 5), mode="bicubic"),
        case(F + "max_pool1d", "no window starts in the padding", ramp(1, 1, 5), 2, 2, 1, ceil_mode=True),
        case(F + "avg_pool1d", "no window starts in the padding", ramp(1, 1, 5), 2, 2, 1, ceil_mode=True),
        case(F + "conv_transpose1d", "the kernel's direction", ramp(1, 1, 4), ramp(1, 1, 3)),
        case("cat", "shape (0,) joins anything", [ramp(2, 3), torch.zeros(0)], 1),
        case("sum", "dim 0 of a 0-d tensor", t(2.0), 0),
        case("squeeze", "a dim that is not 1", ramp(2, 3), 0),
        case("mm", "full float32 precision", t([[1 + 2.0**-20, 0.0], [0.0, 1.0]]), torch.eye(2), exact=True),
    ]


def _rewrites() -> list[tuple[str, Draft]]:
    there_and_back: Record = {"call": "programs.add_then_subtract", "exact": True, "compiled": True}
    return [
        case("log", "log(exp(x)) overflows", t([100.0]), call="programs.log_of_exp", compiled=True),
        case("add", "(x + c) - c rounds", t([1.0]), 1e10, **there_and_back),
        case("add", "bfloat16 rounds at every step", t([1.0], torch.bfloat16), 512.0, **there_and_back),
    ]


def _streams() -> list[tuple[str, Draft]]:
    weights = t([0.1, 0.4, 0.2, 0.3])
    fill: Record = {"call": "Tensor.random_", "exact": True}
    return [
        case("rand", "float32", 5, exact=True),
        case("rand", "float64", 5, dtype=torch.float64, exact=True),
        case("uniform", "fills in memory order", torch.zeros(3, 4).T, -2, 3, call="Tensor.uniform_"),
        *(case("randn", f"{count} elements", count) for count in (5, 16, 37)),
        case("normal@in_place", "not contiguous", torch.zeros(5, 8)[:, ::2], call="Tensor.normal_"),
        case("randint", "a narrow range", -3, 100, (6,)),
        case("randint", "a wide range", 0, 2**28, (6,)),
        *(
            case("random", str(dtype), torch.zeros(4, dtype=dtype), **fill)
            for dtype in (torch.int64, torch.int32, torch.float32)
        ),
        case("randperm", "ten", 10),
        case("bernoulli", "a tensor of probabilities", weights.repeat(4)),
        case("bernoulli", "one probability", torch.zeros(16), 0.3, call="Tensor.bernoulli_"),
        case(F + "dropout", "the mask", ramp(16).requires_grad_(), 0.3),
        case("exponential", "rate 2", torch.zeros(5), 2.0, call="Tensor.exponential_"),
        case("multinomial", "without replacement", weights, 3),
        case("multinomial", "with replacement", weights, 9, True),
        case("normal@in_place", "truncated", torch.zeros(20), 0.0, 1.0, -1.0, 1.0, call="nn.init.trunc_normal_"),
        case("randperm", "the order of a shuffled DataLoader", 8, call="programs.first_shuffled_batch"),
        case("randn", "the generator's state holds the spare normal", 3, call="programs.state_after_draws"),
    ]


def cases() -> list[tuple[str, Draft]]:
    return [*_values(), *_indexing(), *_promotion(), *_gradients(), *_defaults(), *_rewrites(), *_streams()]
