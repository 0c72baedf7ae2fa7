"""Products and layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes

from tshim.onnx._builder import (
    BOOL,
    FLOAT32,
    INT64,
    Size,
    Unsupported,
    Value,
    at_most,
    is_static,
    op,
    product,
    tensor,
    where,
)
from tshim.onnx._core import (
    any_,
    broadcast,
    cumsum,
    expand,
    full,
    gather,
    index,
    iota,
    maximum,
    minimum,
    numel,
    pad,
    power,
    reduce,
    reshape,
    scatter,
    slice_,
    take,
    transpose,
    unsqueeze,
)
from tshim.onnx._decompositions.creation import diagonal_numbers
from tshim.onnx._decompositions.functions import absolute, matmul, sigmoid, sqrt, tanh
from tshim.onnx._decompositions.indexing import scatter_reduce
from tshim.onnx._decompositions.reductions import norm
from tshim.onnx._decompositions.shapes import flatten, meshgrid, movedim, repeat_interleave, split, stack
from tshim.onnx._layers import affine, avg_pool, dropout, linear, softmax
from tshim.onnx._table import RULES, example, rule, rules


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
        scores = where(diagonal_numbers(query.shape[-2], key.shape[-2]) > 0, -math.inf, scores)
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
