"""The operators that PyTorch takes apart before a mode sees them. Each rule gets the schema's arguments in order.

These include `linear`, `matmul`, `reshape`, `to`, subscripts, convolutions, norms, pooling, `dropout` and
`cross_entropy`. Any operator without a rule is shown whole.
"""

import math
from collections.abc import Callable
from typing import Any

from tshim import ops
from tshim._compat.torch_dispatch import lowering
from tshim._compat.torch_dispatch.common import dispatches
from tshim._core import formats, sizes
from tshim._core.device import resolve
from tshim._core.stack import unwatched
from tshim._core.tensor import Tensor
from tshim._core.trees import map_tensors, tensors_in
from tshim._dispatch import dispatch
from tshim._registry import aten
from tshim._registry.table import Entry

_RULES: dict[str, Callable[..., Any]] = {}
_SYNONYMS = dict(
    pair.split("=")
    for pair in """absolute=abs arccos=acos arcsin=asin arctan=atan arctan2=atan2 clip=clamp concat=cat concatenate=cat
    divide=div true_divide=div multiply=mul subtract=sub negative=neg greater=gt greater_equal=ge less=lt less_equal=le
    not_equal=ne linalg_matmul=matmul __and__=bitwise_and __or__=bitwise_or __xor__=bitwise_xor max.other=maximum
    min.other=minimum swapaxes=transpose swapdims=transpose""".split()
)
# Products that are shown as the steps of their own definitions, so that their matrix products can be seen.
_BY_DEFINITION = frozenset(
    """einsum tensordot bilinear inner linalg_multi_dot chain_matmul lstm_cell gru_cell rnn_relu_cell
    rnn_tanh_cell""".split()
)


def run(entry: Entry, values: dict[str, Any]) -> Any:
    """The result, or NotImplemented for an operator that is shown as it is."""
    if entry.is_out:
        return NotImplemented
    if synonym := _SYNONYMS.get(entry.name) or _SYNONYMS.get(entry.base):
        named = {each.name: values[each.name] for each in entry.schema.arguments if each.keyword_only}
        return getattr(aten, synonym)(*(value for name, value in values.items() if name not in named), **named)
    if entry.base in _BY_DEFINITION:
        return lowering.forward(entry, values)
    if (rule := _RULES.get(entry.name) or _RULES.get(entry.base)) is None:
        return NotImplemented
    # A product of two matrices is `mm` whatever their sizes, which a subclass such as an edge list reads its own way.
    is_mm = entry.base == "matmul" and all(each.ndim == 2 for each in values.values())
    if entry.base in _CHECKED and not (is_mm and any(map(dispatches, values.values()))):
        with unwatched():  # so that wrong shapes get the operator's own errors
            dispatch.function_of(entry)(**_for_checking(values))
    return rule(*values.values())


def _for_checking(values: Any) -> Any:
    """The arguments on `meta`. A subclass may give a meaning to mixed dtypes, so beside one all are the same."""
    blank = lowering.on_meta(values)
    if not any(map(dispatches, tensors_in(values))):
        return blank
    with unwatched():
        return map_tensors(blank, lambda tensor: tensor.float() if tensor.ndim else tensor)


def rule(*names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        _RULES.update(dict.fromkeys(names, function))
        return function

    return register


_CHECKED = frozenset("linear matmul narrow chunk outer mT conv1d conv2d conv3d dropout".split())


def _shape_after(name: str, x: Tensor, *args: Any) -> list[int]:
    with unwatched():
        return list(getattr(aten, name)(lowering.on_meta(x), *args).shape)


@rule("reshape")
def reshape(x: Tensor, shape: list[int]) -> Any:
    try:
        _shape_after("view", x, shape)
    except RuntimeError:
        shape = _shape_after("reshape", x, shape)
        return aten._unsafe_view(aten.clone(x, memory_format=formats.contiguous_format), shape)
    return aten.view(x, shape)


@rule("flatten.using_ints")
def flatten(x: Tensor, start: int, end: int) -> Any:
    shape = _shape_after("flatten", x, start, end)
    return x if len(shape) == x.ndim else reshape(x, shape)


@rule("movedim", "moveaxis")
def movedim(x: Tensor, source: Any, destination: Any) -> Any:
    with unwatched():  # each size is the number of its own dimension, plus 2
        probe = aten.empty(list(range(2, x.ndim + 2)), device="meta")
        order = [size - 2 for size in aten.movedim(probe, source, destination).shape]
    return aten.permute(x, order)


@rule("contiguous")
def contiguous(x: Tensor, memory_format: Any) -> Any:
    return x if x.is_contiguous(memory_format) else aten.clone(x, memory_format=memory_format)


def _to(x: Tensor, dtype: Any, place: Any, copy: bool, memory_format: Any) -> Any:
    changes = {"dtype": dtype} if dtype not in (None, x.dtype) else {}
    changes |= {"device": place} if place is not None and resolve(place) is not x.device else {}
    if memory_format not in (None, formats.preserve_format) and (changes or copy or not x.is_contiguous(memory_format)):
        changes["memory_format"] = memory_format
    return aten._to_copy(x, **changes) if changes or copy else x


@rule("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if bias is not None and x.ndim == weight.ndim == 2:
        return aten.addmm(bias, x, aten.t(weight))
    if bias is not None and bias.ndim == 1 and weight.ndim == 2 and x.is_contiguous():
        rows = aten.view(x, [math.prod(x.shape[:-1]), x.shape[-1]])
        return aten.view(aten.addmm(bias, rows, aten.t(weight)), [*x.shape[:-1], weight.shape[0]])
    product = matmul(x, aten.t(weight))
    return product if bias is None else aten.add(product, bias)


@rule("matmul")
def matmul(a: Tensor, b: Tensor) -> Any:
    if a.ndim <= 2 and b.ndim <= 2:
        if b.ndim == 1:
            return (aten.dot if a.ndim == 1 else aten.mv)(a, b)
        return aten.mm(a, b) if a.ndim == 2 else aten.squeeze(aten.mm(aten.unsqueeze(a, 0), b), 0)
    shape = _shape_after("matmul", *_for_checking([a, b]))
    if b.ndim <= 2:
        return aten._unsafe_view(matmul(reshape(a, [math.prod(a.shape[:-1]), a.shape[-1]]), b), shape)
    a = aten.unsqueeze(a, 0) if a.ndim == 1 else a
    batch = sizes.broadcast(a.shape[:-2], b.shape[:-2])
    a, b = (reshape(aten.expand(m, [*batch, *m.shape[-2:]]), [math.prod(batch), *m.shape[-2:]]) for m in (a, b))
    return aten._unsafe_view(aten.bmm(a, b), shape)


def _convolution(dims: int, x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups = (
        each * dims if type(each) is list and len(each) == 1 else each for each in options
    )
    if isinstance(padding, str):
        reaches = [
            step * (size - 1) * (padding == "same") for step, size in zip(dilation, weight.shape[2:], strict=True)
        ]
        padding = [reach // 2 for reach in reaches]
        if any(reach % 2 for reach in reaches):
            x = aten.constant_pad_nd(x, [side for reach in reversed(reaches) for side in (0, reach % 2)])
    batch = x if x.ndim == dims + 2 else aten.unsqueeze(x, 0)
    result = aten.convolution(batch, weight, bias, stride, padding, dilation, transposed, extra, groups)
    return result if batch is x else aten.squeeze(result, 0)


for _dims in (1, 2, 3):
    _RULES[f"conv{_dims}d"] = lambda x, w, b, stride, padding, dilation, groups, dims=_dims: _convolution(
        dims, x, w, b, stride, padding, dilation, False, [0], groups
    )
    _RULES[f"conv_transpose{_dims}d"] = lambda x, w, b, stride, padding, extra, groups, dilation, dims=_dims: (
        _convolution(dims, x, w, b, stride, padding, dilation, True, extra, groups)
    )


@rule("dropout")
def dropout(x: Tensor, p: float, train: bool) -> Any:
    if not train or p == 0 or x.numel() == 0:
        return x
    if p == 1:
        return aten.mul(x, 0)
    if x.device.policy.stream == "philox":
        return ops.aten.native_dropout.default(x, p, train)[0]
    noise = ops.aten.bernoulli_.float(ops.aten.empty_like.default(x), 1 - p)
    return aten.mul(x, ops.aten.div_.Scalar(noise, 1 - p))


@rule("cross_entropy_loss")
def cross_entropy(x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int, smoothing: float) -> Any:
    if smoothing or target.is_floating_point() or x.ndim not in (1, 2, 4):
        return NotImplemented
    return nll_loss(aten.log_softmax(x, int(x.ndim > 1)), target, weight, reduction, ignored)


@rule("nll_loss", "nll_loss_nd")
def nll_loss(x: Tensor, target: Tensor, *options: Any) -> Any:
    if x.ndim not in (1, 2, 4):
        return NotImplemented
    return (aten.nll_loss2d_forward if x.ndim == 4 else aten.nll_loss_forward)(x, target, *options)[0]


@rule("adaptive_avg_pool2d")
def adaptive_avg_pool2d(x: Tensor, size: list[int]) -> Any:
    return aten.mean(x, [-1, -2], True) if size == [1, 1] and x.ndim in (3, 4) else aten._adaptive_avg_pool2d(x, size)


@rule("group_norm")
def group_norm(x: Tensor, groups: int, weight: Any, bias: Any, eps: float, cudnn: bool) -> Any:
    if x.ndim < 2 or not x.is_contiguous():
        return NotImplemented
    return aten.native_group_norm(x, weight, bias, *x.shape[:2], math.prod(x.shape[2:]), groups, eps)[0]


@rule("narrow")
def narrow(x: Tensor, dim: int, start: Any, length: int) -> Any:
    start = int(start) + (x.shape[dim] if start < 0 else 0)
    return aten.slice(x, dim, start, start + length)


@rule("item")
def item(x: Tensor) -> Any:
    return aten._local_scalar_dense(x) if x.numel() == 1 else NotImplemented


def _normalising(name: str) -> Callable[..., Any]:
    return lambda x, dim, dtype: getattr(aten, name)(_to(x, dtype, None, False, None), dim, False)


_RULES |= {
    "to.dtype": lambda x, dtype, blocking, copy, format: _to(x, dtype, None, copy, format),
    "to.device": lambda x, place, dtype, blocking, copy, format: _to(x, dtype, place, copy, format),
    "to.other": lambda x, other, blocking, copy, format: _to(x, other.dtype, other.device, copy, format),
    "to.dtype_layout": lambda x, dtype, layout, place, pin, blocking, copy, format: (
        _to(x, dtype, place, copy, format) if layout in (None, x.layout) else NotImplemented
    ),
    "type_as": lambda x, other: _to(x, other.dtype, other.device, False, None),
    "view_as": lambda x, other: aten.view(x, other.shape),
    "reshape_as": lambda x, other: reshape(x, list(other.shape)),
    "expand_as": lambda x, other: aten.expand(x, other.shape),
    "broadcast_to": aten.expand,
    "unflatten.int": lambda x, dim, parts: aten.view(x, _shape_after("unflatten", x, dim, parts)),
    "numpy_T": lambda x: aten.permute(x, list(range(x.ndim))[::-1]),
    "mT": lambda x: aten.transpose(x, -2, -1),
    "chunk": lambda x, count, dim: aten.split(x, -(-x.shape[dim] // count), dim) if x.numel() else NotImplemented,
    "outer": lambda a, b: aten.mul(reshape(a, [a.numel(), 1]), b),
    "square": lambda x: aten.pow(x, 2),
    "is_nonzero": lambda x: bool(item(x)) if x.numel() == 1 else NotImplemented,
    "softmax.int": _normalising("_softmax"),
    "log_softmax.int": _normalising("_log_softmax"),
    "layer_norm": lambda *args: aten.native_layer_norm(*args[:-1])[0],
    "batch_norm": lambda *args: aten.native_batch_norm(*args[:-1])[0],
    "max_pool2d": lambda *args: aten.max_pool2d_with_indices(*args)[0],
    "max_pool3d": lambda *args: aten.max_pool3d_with_indices(*args)[0],
    "log_sigmoid": lambda x: aten.log_sigmoid_forward(x)[0],
    "relu6": lambda x: aten.hardtanh(x, 0, 6),
    "pad": lambda x, pad, mode, value: (
        aten.constant_pad_nd(x, pad, value or 0.0) if mode == "constant" else NotImplemented
    ),
}
for _name in ("std", "var"):
    _RULES[f"{_name}.dim"] = lambda x, dim, unbiased, keepdim, name=_name: getattr(aten, name)(
        x, dim, correction=int(unbiased), keepdim=keepdim
    )
