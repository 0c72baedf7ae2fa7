"""All other operators, written with those of `_core` and `_layers`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes

from tshim.onnx._builder import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Size,
    Unsupported,
    Value,
    at_most,
    compute,
    fixed,
    is_static,
    op,
    product,
    remainder,
    tensor,
    vector,
    where,
)
from tshim.onnx._core import (
    Dims,
    any_,
    arange,
    axes,
    broadcast,
    cat,
    clamp,
    cumsum,
    expand,
    flip,
    full,
    gather,
    index,
    iota,
    item,
    maximum,
    minimum,
    nonzero,
    numel,
    pad,
    permute,
    position,
    power,
    put,
    random,
    reduce,
    replaced,
    reshape,
    scatter,
    slice_,
    split_with_sizes,
    take,
    topk,
    transpose,
    unsqueeze,
    wrap,
)
from tshim.onnx._layers import affine, avg_pool, dropout, each, linear, softmax
from tshim.onnx._table import RULES, example, rule, rules

exp, log, sqrt, tanh, sigmoid, absolute, matmul = (
    functools.partial(op, kind) for kind in ("Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Abs", "MatMul")
)

# Arithmetic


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


# Creation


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


def _diagonals(rows: Size, columns: Size) -> Value:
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
        "eye": lambda rows, columns=None: _diagonals(rows, rows if columns is None else columns).equals(0),
        "tril": lambda x, k: where(_diagonals(*x.shape[-2:]) > k, 0, x),
        "triu": lambda x, k: where(_diagonals(*x.shape[-2:]) < k, 0, x),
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

# Shapes


@rule("flatten.using_ints")
def flatten(x: Value, start: int = 0, end: int = -1) -> Value:
    start, end = wrap(start, x.ndim), wrap(end, x.ndim) + 1
    return reshape(x, [*x.shape[:start], product(x.shape[start:end]), *x.shape[end:]])


@rule("movedim moveaxis")
def movedim(x: Value, source: Dims, target: Dims) -> Value:
    moved = dict(zip(axes(target, x.ndim), axes(source, x.ndim), strict=True))
    rest = (dim for dim in range(x.ndim) if dim not in moved.values())
    return permute(x, [moved[dim] if dim in moved else next(rest) for dim in range(x.ndim)])


@rule("stack")
def stack(parts: Sequence[Value], dim: int) -> Value:
    return cat([unsqueeze(part, dim) for part in parts], dim)


@rule("split.Tensor unsafe_split")
def split(x: Value, length: Any, dim: int) -> list[Value]:
    size: Any = x.shape[dim]
    count = max(fixed((size + length - 1) // length), 1)
    return split_with_sizes(x, [*[length] * (count - 1), size - length * (count - 1)], dim)


@rule("tensor_split.sections tensor_split.indices")
def tensor_split(x: Value, cuts: Any, dim: int) -> list[Value]:
    if not isinstance(cuts, list):
        size, count = x.shape[dim], fixed(cuts)
        return split_with_sizes(x, [(size + count - 1 - n) // count for n in range(count)], dim)
    return [slice_(x, dim, start, end) for start, end in itertools.pairwise([None, *cuts, None])]


@rule("narrow.default")
def narrow(x: Value, dim: int, start: Any, length: Size) -> Value:
    start = start + x.shape[dim] if fixed(compute("lt", start, 0)) else start
    return slice_(x, dim, start, start + length)


@rule("roll")
def roll(x: Value, shifts: Sequence[Any], dims: Sequence[int]) -> Value:
    if not dims:
        return reshape(roll(flatten(x), shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        cut = (0 - shift) % x.shape[dim]
        x = op("Concat", slice_(x, dim, cut, None), slice_(x, dim, 0, cut), axis=dim, shape=x.shape)
    return x


@rule("unfold")
def unfold(x: Value, dim: int, size: Any, step: Any, dilation: int = 1) -> Value:
    dim = wrap(dim, x.ndim)
    starts = iota((x.shape[dim] - (size - 1) * dilation - 1) // step + 1) * step
    return movedim(take(x, dim, unsqueeze(starts, 1) + iota(size) * dilation), dim + 1, -1)


@rule("im2col")
def im2col(x: Value, *options: Sequence[int]) -> Value:
    kernel, dilation, (rows, columns), stride = (each(sizes, 2) for sizes in options)
    x, first = pad(x, [columns, columns, rows, rows]) if rows or columns else x, x.ndim - 2
    for n in range(2):
        x = unfold(x, first + n, kernel[n], stride[n], dilation[n])
    return flatten(flatten(movedim(x, [-2, -1], [-4, -3]), -2, -1), -4, -2)


@rule("col2im")
def col2im(x: Value, size: Sequence[Size], *options: Sequence[int]) -> Value:
    (height, width), (rows, columns) = each(size, 2), each(options[2], 2)
    channels = x.shape[-2] // product(each(options[0], 2))
    padded = full([*x.shape[:-2], channels, height + 2 * rows, width + 2 * columns], 0)
    summed = put(padded, lambda places: im2col(places, *options[:2], [0], options[3]), x, "add")
    return pad(summed, [-columns, -columns, -rows, -rows])


@rule("diag_embed")
def diag_embed(x: Value, offset: Any, a: int = -2, b: int = -1) -> Value:
    offset = fixed(offset)
    x = pad(x, [0, abs(offset)]).to(x.dtype)
    spread = where(_diagonals(x.shape[-1], x.shape[-1]).equals(offset), unsqueeze(x, -1 if offset > 0 else -2), 0)
    return movedim(spread, [-2, -1], [a, b])


@rule("diagonal")
def diagonal(x: Value, offset: Any, a: int, b: int) -> Value:
    x, offset = movedim(x, [a, b], [-2, -1]), fixed(offset)
    x = slice_(x, -1 if offset > 0 else -2, abs(offset), None)
    steps = iota(item(minimum(tensor(x.shape[-2], INT64), x.shape[-1])))
    return index(x, [*[None] * (x.ndim - 2), steps, steps])


@rule("pad")
def pad_by_mode(x: Value, widths: Sequence[Any], mode: str, value: Any) -> Value:
    if mode != "circular":
        return pad(x, widths, "edge" if mode == "replicate" else mode, value if mode == "constant" else None)
    for n, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        size = x.shape[-n]
        x = take(x, -n, remainder(iota(size + before + after) - before, tensor(size, INT64)))
    return x


@rule("pixel_shuffle")
def pixel_shuffle(x: Value, factor: Any) -> Value:
    *batch, channels, height, width = x.shape
    x = reshape(x, [*batch, channels // (factor * factor), factor, factor, height, width])
    return reshape(movedim(x, [-4, -3], [-3, -1]), [*x.shape[:-4], height * factor, width * factor])


@rule("pixel_unshuffle")
def pixel_unshuffle(x: Value, factor: Any) -> Value:
    *batch, height, width = x.shape
    x = reshape(x, [*batch, height // factor, factor, width // factor, factor])
    return flatten(movedim(x, [-3, -1], [-4, -3]), -5, -3)


@rule("repeat_interleave.self_int repeat_interleave.self_Tensor")
def repeat_interleave(x: Value, counts: Any, dim: int | None, **_hint: Any) -> Value:
    x, dim = (flatten(x), 0) if dim is None else (x, wrap(dim, x.ndim))
    if not isinstance(counts, Value):
        return flatten(expand(unsqueeze(x, dim + 1), replaced(x.shape, dim, x.shape[dim], counts)), dim, dim + 1)
    ends = cumsum(expand(counts.to(INT64), [x.shape[dim]]), 0)
    passed = at_most(ends, unsqueeze(iota(item(take(ends, 0, -1))), 1))
    return take(x, dim, reduce("Sum", passed, 1))


@rule("meshgrid")
def meshgrid(parts: Sequence[Value], indexing: str = "ij") -> list[Value]:
    rank = len(parts)
    grids = broadcast(*(reshape(part, replaced([1] * rank, n, numel(part))) for n, part in enumerate(parts)))
    return [transpose(grid, 0, int(indexing == "xy" and rank > 1)) for grid in grids]


def _at_least(rank: int, x: Value) -> Value:
    return reshape(x, [*[1] * (rank - x.ndim), *x.shape])


rules(
    {
        "t numpy_T matrix_H": lambda x: permute(x, range(x.ndim)[::-1]),
        "mT mH adjoint": lambda x: transpose(x, -2, -1),
        "ravel": flatten,
        "diag": lambda x, offset: diag_embed(x, offset) if x.ndim == 1 else diagonal(x, offset, 0, 1),
        "_shape_as_tensor": lambda x: vector(x.shape),
        "unflatten": lambda x, dim, sizes: reshape(x, replaced(x.shape, wrap(dim, x.ndim), *sizes)),
        "view_as reshape_as": lambda x, other: reshape(x, other.shape),
        "expand_as": lambda x, other: expand(x, other.shape),
        "broadcast_tensors": lambda parts: broadcast(*parts),
        "hstack": lambda parts: cat([_at_least(1, part) for part in parts], int(parts[0].ndim > 1)),
        "vstack": lambda parts: cat([_at_least(2, part) for part in parts], 0),
        "chunk unsafe_chunk": lambda x, count, dim: split(x, (x.shape[dim] + count - 1) // count, dim),
        "unbind": lambda x, dim: [take(x, dim, n) for n in range(fixed(x.shape[dim]))],
        "fliplr": lambda x: flip(x, [1]),
        "flipud": lambda x: flip(x, [0]),
        "constant_pad_nd": lambda x, widths, value: pad(x, widths, value=value),
        "channel_shuffle": lambda x, groups: reshape(
            transpose(reshape(x, replaced(x.shape, 1, groups, -1)), 1, 2), x.shape
        ),
    }
)

# Indexing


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

# Reductions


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
    return transpose(reduce("Prod", where(_diagonals(size, size) > 0, 1, rows), -1), dim, -1)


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

# Products and layers


def _add_product(x: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    if a.ndim == b.ndim == 2 and a.is_float and is_static(alpha, beta):
        return op("Gemm", a, b, x if beta else None, alpha=float(alpha), beta=float(beta))
    return matmul(a, b) * alpha if beta == 0 else matmul(a, b) * alpha + x * beta


@rule("tensordot")
def tensordot(a: Value, b: Value, left: list[int], right: list[int]) -> Value:
    if left:
        a, b = movedim(a, left, range(-len(left), 0)), movedim(b, right, range(len(right)))
    rows, columns = a.shape[: a.ndim - len(left)], b.shape[len(right) :]
    a, b = reshape(a, [product(rows), -1]), reshape(b, [-1, product(columns)])
    return reshape(matmul(a, b), [*rows, *columns])


@rule("scaled_dot_product_attention")
def attention(
    query: Value, key: Value, value: Value, mask: Value | None, p: float, causal: bool, scale: Any, enable_gqa: bool
) -> Value:
    if enable_gqa:
        key, value = (repeat_interleave(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = matmul(query * scale, transpose(key, -2, -1))
    if causal:
        scores = where(_diagonals(query.shape[-2], key.shape[-2]) > 0, -math.inf, scores)
    if mask is None:
        return matmul(dropout(softmax(scores, -1), p, True), value)
    bias = where(mask, tensor(0, scores.dtype), -math.inf) if mask.dtype == BOOL else mask
    # A query that may see no key gives zeros, where a softmax would give NaN.
    sees = any_(bias > -math.inf, -1, True)
    return matmul(dropout(where(sees, softmax(scores + bias, -1), 0), p, True), value)


@rule("rms_norm")
def rms_norm(x: Value, shape: Sequence[Size], weight: Value | None, eps: float | None) -> Value:
    wide = x.to(FLOAT32) if x.dtype.itemsize == 2 else x
    eps = float(ml_dtypes.finfo(wide.dtype).eps) if eps is None else eps
    return affine(wide / sqrt(reduce("Mean", wide * wide, range(-len(shape), 0), True) + eps), weight, None)


@rule("_local_response_norm")
def local_response_norm(x: Value, size: int, alpha: float, beta: float, k: float) -> Value:
    squares = pad(reshape(x * x, [x.shape[0], 1, x.shape[1], -1]), [0, 0, size // 2, (size - 1) // 2])
    means = reshape(avg_pool(squares, [size, 1], [1], [0], False, True), x.shape)
    return x / power(means * alpha + k, tensor(beta, x.dtype))


@rule("lstm_cell")
def lstm_cell(x: Value, state: list[Value], w_in: Value, w_state: Value, b_in: Any, b_state: Any) -> list[Value]:
    gates = linear(x, w_in, b_in) + linear(state[0], w_state, b_state)
    enter, keep, new, show = split(gates, w_state.shape[1], -1)
    cell = sigmoid(keep) * state[1] + sigmoid(enter) * tanh(new)
    return [sigmoid(show) * tanh(cell), cell]


@rule("gru_cell")
def gru_cell(x: Value, state: Value, w_in: Value, w_state: Value, b_in: Any, b_state: Any) -> Value:
    a, b = (split(part, w_state.shape[1], -1) for part in (linear(x, w_in, b_in), linear(state, w_state, b_state)))
    new = tanh(a[2] + sigmoid(a[0] + b[0]) * b[2])
    return new + sigmoid(a[1] + b[1]) * (state - new)


@rule("embedding_bag")
def embedding_bag(
    weight: Value, indices: Value, offsets: Value, _scaled: bool, mode: int, _sparse: bool, *options: Any
) -> list[Value]:
    shares, has_last, ignored = (*options, None)[:3]
    rows, indices = take(weight, 0, indices), indices.to(INT64)
    # There is a bag for each offset, and one more for what comes before the first.
    marks = scatter(full([numel(indices) + 1], 0, INT64), 0, offsets.to(INT64), 1, "add")
    bags = slice_(cumsum(marks, 0), 0, 0, numel(indices))
    bags = bags if ignored is None else where(indices.equals(ignored % weight.shape[0]), 0, bags)
    rows = rows * unsqueeze(shares, 1) if shares else rows
    blank, places = full([numel(offsets) + 1, weight.shape[1]], 0), expand(unsqueeze(bags, 1), rows.shape)
    found = scatter_reduce(blank, 0, places, rows, ("sum", "mean", "amax")[mode], False)
    return [slice_(found, 0, 1, -1 if has_last else None)]


@rule("affine_grid_generator")
def affine_grid(theta: Value, size: Sequence[Any], aligned: bool) -> Value:
    def centres(count: Any) -> Value:
        span = maximum(tensor(count - aligned, theta.dtype), 1)
        return (iota(count).to(theta.dtype) * 2 - (count - 1)) / span

    grid = meshgrid([centres(count) for count in size[2:]])
    points = stack([*grid[::-1], full(grid[0].shape, 1)], -1)
    return reshape(matmul(flatten(points, 0, -2), transpose(theta, 1, 2)), [size[0], *size[2:], len(grid)])


@rule("_grouped_mm")
def grouped_mm(rows: Value, matrices: Value, ends: Value | None, bias: Value | None, _dtype: Any) -> Value:
    """ONNX has no ragged product, so each row meets all the matrices, and one result is kept."""
    if (rows.ndim, matrices.ndim) != (2, 3) or ends is None or bias is not None:
        raise Unsupported("it has a translation only for groups of rows, without a bias")
    steps = iota(rows.shape[0])
    groups = reduce("Sum", at_most(ends.to(INT64), unsqueeze(steps, 1)), 1)
    return index(matmul(rows, matrices), [minimum(groups, matrices.shape[0] - 1), steps])


@rule("bilinear")
def bilinear(a: Value, b: Value, weight: Value, bias: Value | None) -> Value:
    return linear(flatten(unsqueeze(a, -1) * unsqueeze(b, -2), -2), flatten(weight, 1), bias)


def _loss(losses: Value, reduction: int) -> Value:
    return reduce("Mean" if reduction == 1 else "Sum", losses) if reduction else losses


@rule("nll_loss nll_loss_nd")
def nll_loss(x: Value, target: Value, weight: Value | None, reduction: int, ignored: int) -> Value:
    dim, counted = int(x.ndim > 1), ~target.equals(ignored)
    target = where(counted, target, 0).to(INT64)
    shares = where(counted, take(weight, 0, target) if weight else tensor(1, x.dtype), 0)
    losses = where(counted, -take(gather(x, dim, unsqueeze(target, dim)), dim, 0) * shares, 0)
    return reduce("Sum", losses) / reduce("Sum", shares) if reduction == 1 else _loss(losses, reduction)


@rule("cross_entropy_loss")
def cross_entropy(x: Value, target: Value, weight: Any, reduction: int, ignored: int, smoothing: float) -> Value:
    if smoothing or target.is_float:
        raise Unsupported("label smoothing and probabilities as targets are not implemented")
    return nll_loss(softmax(x, int(x.ndim > 1), "LogSoftmax"), target, weight, reduction, ignored)


rules(
    {
        "addmm addmv baddbmm": _add_product,
        "native_layer_norm": lambda *args: [RULES["layer_norm"](*args, False)],
        "_native_batch_norm_legit_no_training": lambda *args: [RULES["batch_norm"](*args[:5], False, *args[5:], False)],
        "outer": lambda a, b: unsqueeze(a.to(example().dtype), 1) * b,
        "_weight_norm": lambda v, g, dim: v * (g / norm(v, 2, [n for n in range(v.ndim) if n != dim], True)),
        "cosine_similarity": lambda a, b, dim, eps: reduce(
            "Sum", product(x / maximum(norm(x, 2, dim, True), eps) for x in broadcast(a, b)), dim
        ),
        "pairwise_distance": lambda a, b, p, eps, keepdim: norm(a - b + eps, p, -1, keepdim),
        "cdist": lambda a, b, p, mode: norm(unsqueeze(a, -2) - unsqueeze(b, -3), p, -1),
        "mse_loss": lambda a, b, reduction: _loss((a - b) * (a - b), reduction),
        "l1_loss": lambda a, b, reduction: _loss(absolute(a - b), reduction),
    }
)

_SYNONYMS = """absolute=abs arccos=acos arcsin=asin arctan=atan arctan2=atan2 clip=clamp divide=div true_divide=div
multiply=mul subtract=sub negative=neg greater=gt greater_equal=ge less=lt less_equal=le not_equal=ne fix=trunc sgn=sign
special_expit=sigmoid special_erf=erf"""
rules({name: RULES[other] for name, other in (pair.split("=") for pair in _SYNONYMS.split())})
