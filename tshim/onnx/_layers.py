"""The layers that ONNX has operators of its own for, which runtimes make fast."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tshim.onnx._builder import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    Size,
    Unsupported,
    Value,
    builder,
    compute,
    constant,
    fixed,
    is_static,
    op,
    ops,
    product,
    tensor,
    vector,
    where,
)
from tshim.onnx._core import (
    cat,
    full,
    index,
    iota,
    item,
    maximum,
    minimum,
    pad,
    permute,
    put,
    reduce,
    reshape,
    slice_,
    take,
    transpose,
    unsqueeze,
    wrap,
)
from tshim.onnx._table import example, rule, rules

Sizes = Sequence[int]


def each(sizes: Sequence[Any], rank: int) -> list[Any]:
    return list(sizes) * rank if len(sizes) == 1 else list(sizes)


def _batched(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    """ONNX's layers need the batch dimension that PyTorch's may lack."""

    def run(x: Value, *args: Any) -> Any:
        if x.ndim == rank + 2:
            return function(x, *args)
        found = function(unsqueeze(x, 0), *args)
        return take(found, 0, 0) if isinstance(found, Value) else [take(part, 0, 0) for part in found]

    return run


@rule("linear")
def linear(x: Value, weight: Value, bias: Value | None) -> Value:
    if x.ndim == weight.ndim == 2 and x.is_float:
        return op("Gemm", x, weight, bias, transB=1)
    product = op("MatMul", x, transpose(weight, 0, -1))
    return product + bias if bias else product


@rule("convolution")
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Any,
    dilation: Sizes,
    transposed: bool,
    extra: Sizes,
    groups: int,
) -> Value:
    rank, kernel = x.ndim - 2, list(map(fixed, weight.shape[2:]))
    if isinstance(padding, str):
        reaches = [
            step * (size - 1) * (padding == "same") for step, size in zip(each(dilation, rank), kernel, strict=True)
        ]
        pads = [*(reach // 2 for reach in reaches), *(reach - reach // 2 for reach in reaches)]
    else:
        pads = each(padding, rank) * 2
    options = {"kernel_shape": kernel, "strides": each(stride, rank), "dilations": each(dilation, rank), "pads": pads}
    if transposed:
        return op("ConvTranspose", x, weight, bias, group=groups, output_padding=each(extra, rank), **options)
    return op("Conv", x, weight, bias, group=groups, **options)


rule("_convolution")(lambda *args: convolution(*args[:9]))


def _conv(x: Value, weight: Value, bias: Any, stride: Sizes, padding: Any, dilation: Sizes, groups: int) -> Value:
    return convolution(x, weight, bias, stride, padding, dilation, False, [0], groups)


def _conv_transpose(
    x: Value, weight: Value, bias: Any, stride: Sizes, padding: Sizes, extra: Sizes, groups: int, dilation: Sizes
) -> Value:
    return convolution(x, weight, bias, stride, padding, dilation, True, extra, groups)


def _windows(
    x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> dict[str, Any]:
    """The options of a pool. `ceil_mode` becomes padding if the sizes allow, since opsets differ on its last window."""
    rank = x.ndim - 2
    kernel, stride, padding, dilation = (each(sizes, rank) for sizes in (kernel, stride or kernel, padding, dilation))
    after = list(padding)
    if ceil_mode and is_static(*x.shape[2:]):
        result = example().result
        counts = (result[0] if isinstance(result, tuple) else result).shape[-rank:]
        for n, count in enumerate(counts):
            end = (count - 1) * stride[n] + (kernel[n] - 1) * dilation[n] + 1
            after[n] = max(padding[n], end - padding[n] - x.shape[2 + n])
        ceil_mode = any(width >= size for width, size in zip(after, kernel, strict=True))
    options = {"kernel_shape": kernel, "strides": stride, "pads": padding + (padding if ceil_mode else after)}
    return options | {"ceil_mode": int(ceil_mode), "dilations": dilation if set(dilation) != {1} else None}


def _max_pool(x: Value, *options: Any) -> Value:
    return op("MaxPool", x, **_windows(x, *options))


def _max_pool_with_indices(x: Value, *options: Any) -> list[Value]:
    values, places = ops("MaxPool", 2, x, **_windows(x, *options))
    return [values, op("Mod", places, tensor(product(x.shape[2:]), INT64))]


def _covers(x: Value, kernel: Sizes, padding: Sizes) -> bool:
    """Whether the window is the whole of `x` at every size, as with `avg_pool2d(x, x.shape[2:])`."""
    pairs = zip(each(kernel, x.ndim - 2), x.shape[2:], strict=True)
    return not any(padding) and all(a == b if is_static(a, b) else a is b for a, b in pairs)


def avg_pool(
    x: Value, kernel: Sizes, stride: Sizes, padding: Sizes, ceil_mode: bool, count_pad: bool, divisor: Any = None
) -> Value:
    if divisor is None and _covers(x, kernel, padding):
        return op("GlobalAveragePool", x)
    if divisor is not None:
        if ceil_mode:
            raise Unsupported("ONNX has no pool with both ceil_mode and divisor_override")
        return avg_pool(x, kernel, stride, padding, False, True) * (product(each(kernel, x.ndim - 2)) / divisor)
    options = _windows(x, kernel, stride, padding, [1], ceil_mode)
    if not (ceil_mode and count_pad and any(padding)):
        return op("AveragePool", x, count_include_pad=int(count_pad and any(padding)), **options)
    # The padding counts, but what a last window overhangs beyond it does not.
    widths = [width for width in reversed(each(padding, x.ndim - 2)) for _ in range(2)]
    padded = pad(x, widths)
    found = op("AveragePool", padded, **_windows(padded, kernel, stride, [0], [1], True))
    for dim, step in enumerate(options["strides"], 2):
        found = slice_(found, dim, 0, (x.shape[dim] + options["pads"][dim - 2] + step - 1) // step)
    return found


def _adaptive_pool(kind: str, x: Value, sizes: Sequence[Size]) -> Value:
    sizes = each(sizes, x.ndim - 2)
    if all(size == 1 for size in sizes):
        return op(f"Global{kind}Pool", x)
    pairs: list[Any] = list(zip(x.shape[2:], sizes, strict=True))
    if is_static(*x.shape[2:], *sizes) and not any(size % count for size, count in pairs):
        kernel = [size // count for size, count in pairs]
        return op(f"{kind}Pool", x, kernel_shape=kernel, strides=kernel)
    for dim, (size, count) in enumerate(pairs, 2):
        # Windows differ in length, so each is read at the longest, and repeats its last element.
        steps = unsqueeze(iota(count), 1)
        start, end = steps * size / count, ((steps + 1) * size + count - 1) / count
        places = start + iota(size // count + 2)
        found = take(transpose(x, dim, -1), -1, minimum(places, end - 1))
        if kind == "Max":
            x = transpose(reduce("Max", found, -1), dim, -1)
        else:
            x = transpose(reduce("Sum", where(places < end, found, 0) / (end - start), -1), dim, -1)
    return x


def _nearest(exact: bool, x: Value, sizes: Any, factors: Any) -> Value:
    if sizes and not factors and is_static(*sizes, *x.shape[2:]):
        whole = [new / old for new, old in zip(sizes, x.shape[2:], strict=True)]
    else:
        whole = [] if sizes else list(map(fixed, factors))
    if whole and all(factor == int(factor) for factor in whole):
        return _resize(
            x, None, whole, mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric"
        )
    # Runtimes round other ratios in their own ways, and would pick other pixels than PyTorch does.
    for n, (old, new) in enumerate(zip(x.shape[2:], sizes or _scaled(x, factors), strict=True)):
        ratio = tensor(1 / factors[n], FLOAT32) if factors else tensor(old, FLOAT32) / new
        places = op("Floor", (iota(new).to(FLOAT32) + 0.5 * exact) * ratio).to(INT64)
        x = take(x, n + 2, minimum(places, old - 1))
    return x


def _scaled(x: Value, factors: Sequence[float]) -> list[Size]:
    from_floats = (size * factor for size, factor in zip(x.shape[2:], factors, strict=True))
    return [compute("floor", size) for size in from_floats]


def _resize(x: Value, sizes: Sequence[Size] | None, factors: Any, **options: Any) -> Value:
    nothing = constant([], FLOAT32) if builder().opset < 13 else None
    if sizes:
        shape = [*x.shape[:2], *sizes]
        return op("Resize", x, nothing, nothing, vector(shape), shape=shape, **options)
    scales = constant([1, 1, *map(fixed, factors)], FLOAT32)
    return op("Resize", x, nothing, scales, shape=[*x.shape[:2], *_scaled(x, factors)], **options)


def _smooth(mode: str, antialias: bool, x: Value, sizes: Any, aligned: bool, factors: Any) -> Value:
    options: dict[str, Any] = {"coordinate_transformation_mode": "align_corners" if aligned else "half_pixel"}
    if antialias:
        if aligned:
            raise Unsupported("ONNX's Resize filters in another way when corners are aligned")
        options |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
    if aligned or not factors:
        return _resize(x, sizes or _scaled(x, factors), None, mode=mode, **options)
    # ONNX holds factors in float32, and 0.7 so rounded makes 10 pixels 6. The next float32 up does not.
    rounded = np.asarray(list(map(fixed, factors)), FLOAT32)
    factors = np.where(rounded.astype(float) < factors, np.nextafter(rounded, np.float32(np.inf)), rounded)
    return _resize(x, None, factors.tolist(), mode=mode, **options)


for _rank, _name in enumerate(("linear", "bilinear", "trilinear"), 1):
    _POOLS: dict[str, Any] = {
        f"conv{_rank}d": _conv,
        f"conv_transpose{_rank}d": _conv_transpose,
        f"max_pool{_rank}d": _max_pool,
        f"max_pool{_rank}d_with_indices": _max_pool_with_indices,
        f"avg_pool{_rank}d": avg_pool,
        f"adaptive_avg_pool{_rank}d": functools.partial(_adaptive_pool, "Average"),
        f"adaptive_max_pool{_rank}d": lambda x, sizes: [_adaptive_pool("Max", x, sizes)],
    }
    rules({name: _batched(function, _rank) for name, function in _POOLS.items()})
    rule(f"upsample_nearest{_rank}d.vec")(functools.partial(_nearest, False))
    rule(f"_upsample_nearest_exact{_rank}d.vec")(functools.partial(_nearest, True))
    rule(f"upsample_{_name}{_rank}d.vec")(functools.partial(_smooth, "linear", False))
rules(
    {
        "upsample_bicubic2d.vec": functools.partial(_smooth, "cubic", False),
        "_upsample_bilinear2d_aa.vec": functools.partial(_smooth, "linear", True),
        "_upsample_bicubic2d_aa.vec": functools.partial(_smooth, "cubic", True),
    }
)


@rule("grid_sampler")
def grid_sample(x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> Value:
    if x.ndim != 4 and builder().opset < 20:
        raise Unsupported("for volumes it needs opset_version=20 or later")
    modes = ("linear", "nearest", "cubic") if builder().opset >= 20 else ("bilinear", "nearest", "bicubic")
    outside = ("zeros", "border", "reflection")[padding]
    return op("GridSample", x, grid, mode=modes[mode], padding_mode=outside, align_corners=int(aligned))


# Normalization and activations


def standardized(x: Value, dims: Sequence[int], eps: float) -> Value:
    wide = x.to(FLOAT32) if x.dtype.itemsize == 2 else x
    centred = wide - reduce("Mean", wide, dims, True)
    return (centred / op("Sqrt", reduce("Mean", centred * centred, dims, True) + eps)).to(x.dtype)


def affine(x: Value, weight: Value | None, bias: Value | None, trailing: int = 0) -> Value:
    x = x * reshape(weight, [*weight.shape, *[1] * trailing]) if weight else x
    return x + reshape(bias, [*bias.shape, *[1] * trailing]) if bias else x


@rule("layer_norm")
def layer_norm(x: Value, shape: Sequence[Size], weight: Any, bias: Any, eps: float, _cudnn: bool) -> Value:
    if builder().opset < 17:
        return affine(standardized(x, range(-len(shape), 0), eps), weight, bias)
    weight, bias = (weight or full(shape, 1)).to(x.dtype), bias and bias.to(x.dtype)
    return op("LayerNormalization", x, weight, bias, axis=-len(shape), epsilon=float(eps))


@rule("batch_norm")
def batch_norm(
    x: Value,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    _momentum: float,
    eps: float,
    _cudnn: bool,
) -> Value:
    if training:
        return affine(standardized(x, [0, *range(2, x.ndim)], eps), weight, bias, x.ndim - 2)
    tensors = weight or full(mean.shape, 1), bias or full(mean.shape, 0), mean, variance
    return op("BatchNormalization", x, *(part.to(x.dtype) for part in tensors), epsilon=float(eps))


@rule("group_norm")
def group_norm(x: Value, groups: Size, weight: Any, bias: Any, eps: float, _cudnn: bool = False) -> Value:
    grouped = reshape(x, [x.shape[0], groups, -1])
    found = op("InstanceNormalization", grouped, full([groups], 1), full([groups], 0), epsilon=float(eps))
    return affine(reshape(found, x.shape), weight, bias, x.ndim - 2)


@rule("instance_norm")
def instance_norm(
    x: Value, weight: Any, bias: Any, mean: Any, variance: Any, own: bool, momentum: float, eps: float, _cudnn: bool
) -> Value:
    if not own:
        return batch_norm(x, weight, bias, mean, variance, False, momentum, eps, _cudnn)
    weight, bias = weight or full(x.shape[1:2], 1), bias or full(x.shape[1:2], 0)
    return op("InstanceNormalization", x, weight.to(x.dtype), bias.to(x.dtype), epsilon=float(eps))


def softmax(x: Value, dim: int, kind: str = "Softmax") -> Value:
    if not x.ndim:
        return reshape(softmax(reshape(x, [1]), 0, kind), [])
    if builder().opset >= 13 or wrap(dim, x.ndim) == x.ndim - 1:
        return op(kind, x, axis=dim)
    # Before opset 13 it spans all the dimensions from `axis` on.
    return transpose(op(kind, transpose(x, dim, -1), axis=-1), dim, -1)


def gelu(x: Value, approximate: str) -> Value:
    if builder().opset >= 20:
        return op("Gelu", x, approximate=approximate)
    if approximate == "tanh":
        return x * 0.5 * (op("Tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * (op("Erf", x / math.sqrt(2)) + 1) * 0.5


def _elu(x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if (scale, input_scale) == (1, 1):
        return op("Elu", x, alpha=float(alpha))
    return where(x > 0, x, (op("Exp", x * input_scale) - 1) * alpha) * scale


rules(
    {
        "relu": lambda x: op("Relu", x) if x.is_float else maximum(x, 0),
        "leaky_relu": lambda x, slope: op("LeakyRelu", x, alpha=float(fixed(slope))),
        "prelu": lambda x, slopes: op("PRelu", x, reshape(slopes, [-1, *[1] * (x.ndim - 2)])),
        "elu": _elu,
        "celu": lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
        "selu": lambda x: op("Selu", x),
        "hardsigmoid": lambda x: op("HardSigmoid", x, alpha=1 / 6),
        "softplus": lambda x, beta, limit: where(x * beta > limit, x, op("Softplus", x * beta) / beta),
        "gelu": gelu,
        "softmax special_softmax _softmax": lambda x, dim, widen=False: softmax(x, dim),
        "log_softmax special_log_softmax _log_softmax": lambda x, dim, widen=False: softmax(x, dim, "LogSoftmax"),
    },
    promote=1,
)


@rule("dropout")
def dropout(x: Value, p: float, train: bool) -> Value:
    if not train or p == 0:
        return x
    if builder().opset < 12:
        raise Unsupported("in training it needs opset_version=12 or later")
    return x * 0 if p == 1 else op("Dropout", x, tensor(p, FLOAT32), constant(True, BOOL))


@rule("alpha_dropout feature_alpha_dropout")
def _in_eval(x: Value, p: float, train: bool) -> Value:
    if train and p:
        raise Unsupported("it has a translation only in eval() mode")
    return x


# Detection


@rule("torchvision::nms")
def nms(boxes: Value, scores: Value, threshold: float) -> Value:
    operands = unsqueeze(boxes.to(FLOAT32), 0), unsqueeze(unsqueeze(scores.to(FLOAT32), 0), 0)
    limits = vector([2**31 - 1]), reshape(tensor(threshold, FLOAT32), [1])
    return take(op("NonMaxSuppression", *operands, *limits, shape=[None, 3]), 1, 2)


@rule("torchvision::roi_align")
def roi_align(x: Value, rois: Value, scale: float, height: int, width: int, ratio: int, aligned: bool) -> Value:
    if aligned and builder().opset < 16:
        raise Unsupported("with aligned=True it needs opset_version=16 or later")
    mode = None if builder().opset < 16 else "half_pixel" if aligned else "output_half_pixel"
    options: dict[str, Any] = {
        "output_height": height,
        "output_width": width,
        "sampling_ratio": max(ratio, 0),
        "spatial_scale": float(scale),
    }
    boxes, images = slice_(rois, 1, 1, None), take(rois, 1, 0).to(INT64)
    return op("RoiAlign", x, boxes, images, coordinate_transformation_mode=mode, **options)


# Recurrent layers

# For each: ONNX's operator, the order in which it has PyTorch's gates, and its options for one direction.
_RECURRENT: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "rnn_tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "rnn_relu": ("RNN", [0], {"activations": ["Relu"]}),
}


def _layers(name: str, x: Value, lengths: Value | None, hx: Any, weights: list[Value], *settings: Any) -> list[Value]:
    biased, layers, p, train, both = settings
    (kind, order, options), sides, stride = _RECURRENT[name], 1 + both, 4 if biased else 2
    if len(weights) != layers * sides * stride:
        raise Unsupported("ONNX's LSTM has no proj_size")
    states, width = hx if isinstance(hx, list) else [hx], fixed(weights[1].shape[1])
    options = {key: value * sides for key, value in options.items()} if kind == "RNN" else options
    options = options | {"hidden_size": width, "direction": "bidirectional" if both else "forward"}

    def stacked(layer: int, position: int) -> Value:
        parts = [weights[(layer * sides + side) * stride + position] for side in range(sides)]
        gates = reshape(cat(parts, 0), [sides, len(order), width, *parts[0].shape[1:]])
        return reshape(take(gates, 1, order), [sides, *parts[0].shape])

    last = []
    for layer in range(layers):
        x = dropout(x, p, train and layer > 0)
        bias = cat([stacked(layer, 2), stacked(layer, 3)], 1) if biased else None
        first = [slice_(state, 0, layer * sides, (layer + 1) * sides) for state in states]
        steps, *ends = ops(
            kind, 1 + len(states), x, stacked(layer, 0), stacked(layer, 1), bias, lengths, *first, **options
        )
        x = reshape(permute(steps, [0, 2, 1, 3]), [*x.shape[:2], sides * width])
        last.append(ends)
    return [x, *(cat(parts, 0) for parts in zip(*last, strict=True))]


def _recurrent(name: str, x: Value, *args: Any) -> list[Value]:
    *args, batch_first = args  # type: ignore[assignment]
    output, *states = _layers(name, transpose(x, 0, int(batch_first)), None, *args)
    return [transpose(output, 0, int(batch_first)), *states]


def _unpacked(data: Value, counts: Value, filling: Any) -> tuple[Value, Value]:
    """A packed sequence by step and sample, and the mask of the places that it has."""
    present = iota(item(take(counts, 0, 0))) < unsqueeze(counts, 1)
    blank = full([*present.shape, *data.shape[1:]], filling, data.dtype)
    return put(blank, lambda places: index(places, [present]), data), present


def _packed_recurrent(name: str, data: Value, counts: Value, *args: Any) -> list[Value]:
    x, present = _unpacked(data, counts, 0)
    output, *states = _layers(name, x, reduce("Sum", present.to(INT32), 0), *args)
    return [index(output, [present]), *states]


@rule("_pack_padded_sequence")
def pack(x: Value, lengths: Value, batch_first: bool) -> list[Value]:
    longest = item(reduce("Max", lengths))
    present = unsqueeze(iota(longest), 1) < lengths
    return [index(slice_(transpose(x, 0, int(batch_first)), 0, 0, longest), [present]), reduce("Sum", present, 1)]


@rule("_pad_packed_sequence")
def unpack(data: Value, counts: Value, batch_first: bool, filling: Any, steps: Size) -> list[Value]:
    x, present = _unpacked(data, counts, filling)
    if steps is not counts.shape[0] and not (isinstance(steps, int) and steps <= 0):
        x = pad(x, [*[0] * (2 * x.ndim - 1), steps - x.shape[0]], value=filling)
    return [transpose(x, 0, int(batch_first)), reduce("Sum", present, 0)]


rules({f"{name}.input": functools.partial(_recurrent, name) for name in _RECURRENT})
rules({f"{name}.data": functools.partial(_packed_recurrent, name) for name in _RECURRENT})
