"""The operators that map onto ONNX's own: arithmetic, shapes, indexing and reductions."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from tshim._registry import promotion
from tshim.onnx._builder import (
    BOOL,
    COMPARISONS,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Number,
    Size,
    Unsupported,
    Value,
    builder,
    compute,
    constant,
    fixed,
    floor_divide,
    is_static,
    op,
    ops,
    product,
    remainder,
    tensor,
    trunc,
    vector,
    where,
)
from tshim.onnx._table import example, rule, rules, widened

Dims = int | Sequence[int] | None

# Arithmetic


def _unary(kind: str) -> Callable[[Value], Value]:
    return lambda x: op(kind, x)


def _rounding(kind: str) -> Callable[[Value], Value]:
    return lambda x: op(kind, x) if x.is_float else x


def _scaled(x: Value, alpha: Any) -> Value:
    return x if alpha == 1 else x * alpha


def divide(a: Value, b: Value, rounding_mode: str | None = None) -> Value:
    return floor_divide(a, b) if rounding_mode == "floor" else trunc(a / b) if rounding_mode else a / b


def power(a: Value, b: Value) -> Value:
    return op("Pow", a, b) if a.is_float or builder().opset >= 12 else op("Pow", a.to(FLOAT64), b.to(FLOAT64))


def maximum(a: Value, b: Any) -> Value:
    return op("Max", a, tensor(b, a.dtype)) if a.is_float else where(a < b, b, a)


def minimum(a: Value, b: Any) -> Value:
    return op("Min", a, tensor(b, a.dtype)) if a.is_float else where(a > b, b, a)


def clamp(x: Value, low: Any, high: Any) -> Value:
    low, high = (None if each is None else tensor(each, x.dtype) for each in (low, high))
    if x.is_float and all(each is not None and each.array is not None and not each.ndim for each in (low, high)):
        return op("Clip", x, low, high)
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _comparing(function: Callable[[Value, Value], Value]) -> Callable[[Value, Any], Value]:
    def compare(a: Value, b: Any) -> Value:
        dtype = np.dtype(promotion.result_type(map(promotion.operand, example().arguments)).numpy)
        return function(*(tensor(each, dtype).to(widened(dtype)) for each in (a, b)))

    return compare


def _bitwise(kind: str) -> Callable[..., Value]:
    def combine(*operands: Any) -> Value:
        dtype = example().dtype
        return op(kind if dtype == BOOL else f"Bitwise{kind}", *(tensor(each, dtype) for each in operands))

    return combine


_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Neg Reciprocal Sigmoid Sign Sin Sinh Sqrt Tan Tanh"
)
rules({kind.lower(): _unary(kind) for kind in _SAME_NAME.split()}, promote=1)
rules({"floor": _rounding("Floor"), "ceil": _rounding("Ceil"), "round": _rounding("Round"), "trunc": trunc}, promote=1)
rules(
    {
        "add": lambda a, b, alpha: a + _scaled(b, alpha),
        "sub": lambda a, b, alpha: a - _scaled(b, alpha),
        "rsub": lambda a, b, alpha: b - _scaled(a, alpha),
        "mul": operator.mul,
        "div": divide,
        "floor_divide": floor_divide,
        "remainder": remainder,
        "fmod": lambda a, b: op("Mod", a, b, fmod=1),
        "pow": power,
        "maximum max.other": maximum,
        "minimum min.other": minimum,
        "clamp_min": maximum,
        "clamp_max": minimum,
    },
    promote=2,
)
rules({"clamp hardtanh": clamp}, promote=3)
rules({name: _comparing(function) for name, function in COMPARISONS.items()})
rules({f"bitwise_{kind.lower()} __{kind.lower()}__": _bitwise(kind) for kind in ("And", "Or", "Xor")})
rules(
    {
        "bitwise_not": lambda x: ~x if x.dtype == BOOL else -1 - x.to(widened(x.dtype)),
        "logical_not": lambda x: ~x.to(BOOL),
        "logical_and": lambda a, b: a.to(BOOL) & b,
        "logical_or": lambda a, b: a.to(BOOL) | b,
        "logical_xor": lambda a, b: a.to(BOOL) ^ b,
        "isnan": lambda x: op("IsNaN", x if x.is_float else x.to(FLOAT32)),
        "isinf": lambda x: op("IsInf", x if x.dtype == FLOAT64 else x.to(FLOAT32)),
        "where.self where.Scalar where.ScalarSelf where.ScalarOther": lambda mask, a, b: where(
            mask.to(BOOL), tensor(a, example().dtype), b
        ),
        # The translator casts each result, and tells views from copies by the example's memory.
        "alias clone contiguous data detach lift_fresh resolve_conj resolve_neg positive _to_copy": lambda x: x,
        "to type_as": lambda x, *target, **options: x,
    }
)

# Shapes


def wrap(dim: Any, ndim: int) -> int:
    return int(fixed(dim) % max(ndim, 1))


def axes(dims: Dims, ndim: int) -> list[int]:
    """No dimensions means all."""
    listed = [dims] if isinstance(dims, (int, Number)) else dims or range(ndim)
    return [wrap(each, ndim) for each in listed] if ndim else []


def numel(x: Value) -> Size:
    return product(x.shape)


def replaced(sizes: Sequence[Any], dim: int, *new: Any) -> list[Any]:
    return [*sizes[:dim], *new, *sizes[dim + 1 :]]


@rule("reshape view.default _unsafe_view")
def reshape(x: Value, sizes: Sequence[Size]) -> Value:
    shape = list(sizes)
    if -1 in shape:
        shape[shape.index(-1)] = numel(x) // product(each for each in shape if each != -1)
    if shape == x.shape:
        return x
    # Where just one size is open, -1 stands for it, so that the target is a constant.
    is_open = [not is_static(each) for each in shape]
    if sum(is_open) == 1 and 0 not in shape:
        return op("Reshape", x, vector(-1 if flag else n for flag, n in zip(is_open, shape, strict=True)), shape=shape)
    zeros = 1 if 0 in shape or (any(is_open) and builder().opset >= 14) else None
    return op("Reshape", x, vector(shape if is_static(*shape) else sizes), shape=shape, allowzero=zeros)


@rule("permute")
def permute(x: Value, dims: Sequence[int]) -> Value:
    order = [wrap(each, x.ndim) for each in dims]
    return x if order == sorted(order) else op("Transpose", x, perm=order)


@rule("transpose swapaxes swapdims")
def transpose(x: Value, a: int, b: int) -> Value:
    a, b = wrap(a, x.ndim), wrap(b, x.ndim)
    return permute(x, [b if dim == a else a if dim == b else dim for dim in range(x.ndim)])


@rule("unsqueeze")
def unsqueeze(x: Value, dim: int) -> Value:
    return op("Unsqueeze", x, axes=[wrap(dim, x.ndim + 1)])


@rule("squeeze")
def squeeze(x: Value, dims: Dims = None) -> Value:
    ones = [dim for dim in axes(dims, x.ndim) if fixed(compute("eq", x.shape[dim], 1))]
    return op("Squeeze", x, axes=ones) if ones and dims != [] else x


@rule("expand broadcast_to")
def expand(x: Value, sizes: Sequence[Size]) -> Value:
    shape = [x.shape[dim] if size == -1 else size for dim, size in enumerate(sizes, -len(sizes))]
    return x if shape == x.shape else op("Expand", x, vector(shape), shape=shape)


@rule("repeat tile")
def repeat(x: Value, counts: Sequence[Size]) -> Value:
    x = reshape(x, [*[1] * (len(counts) - x.ndim), *x.shape])
    counts = [*[1] * (x.ndim - len(counts)), *counts]
    return op("Tile", x, vector(counts), shape=list(map(operator.mul, x.shape, counts)))


@rule("slice")
def slice_(x: Value, dim: int, start: Any, end: Any, step: Any = 1) -> Value:
    dim, start, end = wrap(dim, x.ndim), 0 if start is None else start, sys.maxsize if end is None else end
    if (start, end, step) == (0, sys.maxsize, 1):
        return x
    size = x.shape[dim]
    length = len(range(size)[start:end:step]) if is_static(size, start, end, step) else None  # type: ignore[arg-type]
    bounds = (vector([each]) for each in (start, end, dim, step))
    return op("Slice", x, *bounds, shape=replaced(x.shape, dim, length))


@rule("flip")
def flip(x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.ndim else ():
        x = op("Slice", x, *(vector([each]) for each in (-1, -sys.maxsize, dim, -1)), shape=x.shape)
    return x


@rule("cat concat concatenate")
def cat(parts: Sequence[Value], dim: int) -> Value:
    kept = [each for each in parts if each.shape != [0]] or parts
    dtype = parts[0].dtype if len({each.dtype for each in parts}) == 1 else example().dtype
    return op("Concat", *(each.to(dtype) for each in kept), axis=dim)


@rule("split_with_sizes split.sizes unsafe_split_with_sizes")
def split_with_sizes(x: Value, sizes: Sequence[Size], dim: int) -> list[Value]:
    if is_static(*sizes):
        return ops("Split", len(sizes), x, split=sizes, axis=dim)
    return [slice_(x, dim, sum(sizes[:n]), sum(sizes[: n + 1])) for n in range(len(sizes))]  # type: ignore[arg-type]


def pad(x: Value, widths: Sequence[Size], mode: str = "constant", value: Any = None) -> Value:
    widths = [*widths, *[0] * (2 * x.ndim - len(widths))]
    before, after = widths[-2::-2], widths[::-2]
    shape = [size + low + high for size, low, high in zip(x.shape, before, after, strict=True)]
    x = x.to(widened(x.dtype))
    filling = None if value is None else tensor(value, x.dtype)
    return op("Pad", x, vector([*before, *after]), filling, mode=mode, shape=shape)


# Creation


def full(sizes: Sequence[Size], value: Any, dtype: np.dtype | None = None) -> Value:
    return expand(tensor(value, example().dtype if dtype is None else dtype), sizes)


def iota(count: Size) -> Value:
    return op("Range", constant(0), tensor(count, INT64), constant(1), shape=[count])


@rule("arange.start arange.start_step")
def arange(start: Any, end: Any, step: Any = 1) -> Value:
    bounds = start, end, step
    if any(type(each) is float or getattr(each, "dtype", INT64) == FLOAT64 for each in bounds):
        return iota(compute("ceil", (end - start) / step)).to(FLOAT64) * step + start
    return iota(end) if (start, step) == (0, 1) else op("Range", *(tensor(each, INT64) for each in bounds))


def random(kind: str, sizes: Sequence[Size]) -> Value:
    zero = numpy_helper.from_array(np.zeros(1, FLOAT32))
    like = op("ConstantOfShape", vector(sizes), value=zero, shape=sizes)
    return op(f"Random{kind}Like", like, dtype=helper.np_dtype_to_tensor_dtype(FLOAT32))


# Indexing


def take(x: Value, dim: int, index: Any) -> Value:
    return op("Gather", x, tensor(index, INT64), axis=dim)


@rule("nonzero")
def nonzero(x: Value) -> Value:
    return transpose(op("NonZero", x.to(BOOL), shape=[x.ndim, None]), 0, 1)


def broadcast(*values: Value) -> list[Value]:
    if all(each.shape == values[0].shape for each in values):
        return list(values)
    shape = functools.reduce(operator.and_, (full(each.shape, True, BOOL) for each in values)).shape
    return [expand(each, shape) for each in values]


@rule("index")
def index(x: Value, indices: Sequence[Value | None]) -> Value:
    plain: list[Value | None] = []
    for each in indices:
        is_mask = each is not None and each.dtype in (BOOL, np.uint8)
        plain += [take(nonzero(each), 1, n) for n in range(each.ndim)] if each and is_mask else [each]
    dims = [dim for dim, each in enumerate(plain) if each]
    given = broadcast(*(each.to(INT64) for each in plain if each))
    if len(dims) == 1:
        return take(x, dims[0], given[0])
    others, rank = [dim for dim in range(x.ndim) if dim not in dims], given[0].ndim
    points = cat([unsqueeze(each, -1) for each in given], -1)
    found = op("GatherND", permute(x, dims + others), points)
    # The result of adjacent indices stays in their place, and that of others comes first.
    skipped = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    return permute(found, [*range(rank, rank + skipped), *range(rank), *range(rank + skipped, found.ndim)])


@rule("gather")
def gather(x: Value, dim: int, indices: Value, sparse_grad: bool = False) -> Value:
    return op("GatherElements", x, indices, axis=dim, shape=indices.shape)


def scatter(x: Value, dim: int, indices: Value, source: Any, reduction: str | None = None) -> Value:
    if reduction in ("max", "min") and builder().opset < 18:
        raise Unsupported("it needs opset_version=18 or later")
    source = tensor(source, x.dtype)
    for each, size in enumerate(indices.shape if source.ndim else ()):
        source = source if source.shape[each] == size else slice_(source, each, 0, size)
    return op("ScatterElements", x, indices, expand(source, indices.shape), axis=dim, reduction=reduction)


def put(x: Value, select: Callable[[Value], Value], values: Any, reduction: str | None = None) -> Value:
    """`x` with `values` in the places that `select` reads. Any view or index will do, since it runs on positions."""
    places = select(reshape(iota(numel(x)), x.shape))
    flat, places, values = (
        reshape(each, [numel(each)]) for each in (x, places, expand(tensor(values, x.dtype), places.shape))
    )
    return reshape(op("ScatterElements", flat, places, values, axis=0, reduction=reduction), x.shape)


# Reductions


def reduce(kind: str, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    x = x.to(widened(x.dtype))
    return op(f"Reduce{kind}", x, axes=axes(dims, x.ndim), keepdims=int(keepdim)) if x.ndim else x


def _reducing(kind: str) -> Callable[..., Value]:
    return lambda x, dims=None, keepdim=False: reduce(kind, x, dims, keepdim)


def any_(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return x.to(BOOL) if dims == [] else reduce("Sum", x.to(BOOL).to(INT32), dims, keepdim) > 0


def position(kind: str, x: Value, dim: int | None, keepdim: bool) -> Value:
    x = x.to(widened(x.dtype))
    if dim is None or not x.ndim:
        return reshape(op(f"Arg{kind}", reshape(x, [-1]), axis=0), [1] * x.ndim if keepdim else [])
    return op(f"Arg{kind}", x, axis=dim, keepdims=int(keepdim))


@rule("topk")
def topk(x: Value, k: Size, dim: int, largest: bool, _sorted: bool = True) -> list[Value]:
    shape = replaced(x.shape, wrap(dim, x.ndim), k)
    return ops("TopK", 2, x.to(widened(x.dtype)), vector([k]), axis=dim, largest=int(largest), shape=shape)


def cumsum(x: Value, dim: int) -> Value:
    return op("CumSum", x, constant(dim)) if x.ndim else x


def einsum(equation: str, operands: Sequence[Value], **_order: Any) -> Value:
    if builder().opset < 12 or any(letter.isupper() for letter in equation) and "->" not in equation:
        raise Unsupported("it needs opset_version=12 or later, and an explicit output if it has capital letters")
    # The subscripts are renamed, since some runtimes know only small letters.
    letters = list(dict.fromkeys(filter(str.isalpha, sorted(equation))))
    equation = "".join(chr(ord("a") + letters.index(c)) if c.isalpha() else c for c in equation.replace(" ", ""))
    terms, _, output = equation.partition("->")
    sizes: dict[str, Size] = {}
    for term, operand in zip(terms.split(","), operands, strict=True):
        for letter, size in zip(term, operand.shape, strict=True) if "." not in term else ():
            sizes[letter] = size if type(size) is int and size > 1 else sizes.get(letter, 0)
    shape = [sizes.get(c) or None for c in output] if output and "." not in equation else [None] * example().result.ndim
    return op("Einsum", *(each.to(example().dtype) for each in operands), equation=equation, shape=shape)


rules(
    {
        "sum": _reducing("Sum"),
        "mean": _reducing("Mean"),
        "prod": _reducing("Prod"),
        "amax max.default": _reducing("Max"),
        "amin min.default": _reducing("Min"),
        "cumsum": cumsum,
    },
    promote=1,
)
rules(
    {
        "any": any_,
        "argmax": functools.partial(position, "Max"),
        "argmin": functools.partial(position, "Min"),
        "einsum": einsum,
        "select": take,
    }
)
rules({"matmul mm bmm mv dot linalg_matmul": lambda a, b: op("MatMul", a, b)}, promote=2)


@rule("item _local_scalar_dense")
def item(x: Value) -> Number:
    dtype = FLOAT64 if x.is_float else BOOL if x.dtype == BOOL else INT64
    return Number(lambda: reshape(x, []).to(dtype), dtype=dtype)
