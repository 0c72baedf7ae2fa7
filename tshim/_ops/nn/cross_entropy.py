"""The negative log-likelihood of classes, and cross entropy, which takes the log-softmax itself."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.sizes import is_symbolic
from tshim._core.spec import spec_of
from tshim._ops.helpers import Array, from_whole_chunks, in_whole_chunks, index_dtype, require_within
from tshim._ops.nn.common import MEAN, NONE, Call, count, reduced, widened
from tshim._ops.nn.softmax import log_probabilities, peak
from tshim._registry import Promote, kernel


def _check_weight(x: Any, weight: Any) -> None:
    classes = x.shape[x.ndim > 1]
    if weight is not None and weight.shape != (classes,):
        raise RuntimeError(
            f"weight tensor should be defined either for all {classes} classes or no classes, "
            f"but has the shape {list(weight.shape)}"
        )


def _check_classes(call: Call) -> None:
    x, target, weight = call["x"], call["target"], call["weight"]
    if x.ndim == 0:
        raise ValueError("Expected an input with 1 or more dimensions, got a 0-d tensor")
    batch = target.shape[0] if target.ndim else 0
    if x.ndim > 1 and batch != x.shape[0]:
        raise ValueError(f"Expected input batch_size ({x.shape[0]}) to match target batch_size ({batch}).")
    if x.ndim <= 2 and target.ndim > 1:
        raise RuntimeError("0D or 1D target tensor expected, multi-target not supported")
    if x.ndim == 1 and target.numel != 1:
        raise ValueError(f"An input with no batch dimension takes one target, not {target.numel}")
    if x.ndim > 1 and target.shape != (x.shape[0], *x.shape[2:]):
        raise RuntimeError(f"Expected target size {[x.shape[0], *x.shape[2:]]}, got {list(target.shape)}")
    if target.dtype is not dtypes.int64 and (target.dtype is not dtypes.uint8 or x.ndim > 2):
        raise RuntimeError(f"expected scalar type Long but found {target.dtype.label}: class indices must be int64")
    _check_weight(x, weight)
    if weight is not None and weight.dtype is not x.dtype:
        raise RuntimeError(f"expected scalar type {x.dtype.label} but found {weight.dtype.label} for the weight")


def _class_axis(x: Array) -> int:
    return min(x.ndim - 1, 1)


def _per_class(weight: Array, x: Array) -> Array:
    return widened(weight).reshape(weight.shape + (1,) * (x.ndim - 2))


def _picked(x: Array, classes: Array) -> Array:
    axis = _class_axis(x)
    if x.shape[axis] == 0:
        return x.sum(axis)
    return jnp.take_along_axis(x, jnp.expand_dims(classes, axis), axis, mode="clip").squeeze(axis)


def _surprise_parts(logits: Array, classes: Array) -> tuple[Array, Array, Array]:
    axes = (_class_axis(logits),)
    shift = peak(logits, axes)
    total = jnp.exp(logits - shift).sum(axes, keepdims=True)
    return jnp.log(total).squeeze(axes) - (_picked(logits, classes) - shift.squeeze(axes)), shift, total


@jax.custom_jvp
def _surprise(logits: Array, classes: Array) -> Array:
    """`-log_softmax(logits)` at the given classes, with nothing as large as the logits written to memory."""
    return _surprise_parts(logits, classes)[0]


@_surprise.defjvp
def _surprise_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Transposed, this is one pass over the logits. The gather's own derivative would scatter into zeros and add.
    logits, classes = primals
    axis = _class_axis(logits)
    value, shift, total = _surprise_parts(logits, classes)
    chosen = lax.broadcasted_iota(classes.dtype, logits.shape, axis) == jnp.expand_dims(classes, axis)
    slope = jnp.exp(logits - shift) / total
    return value, (jnp.where(chosen, slope - 1, slope) * tangents[0]).sum(axis)


def _targets(x: Array, target: Array, ignore_index: int) -> tuple[Array, Array]:
    """The classes, with 0 in place of those to ignore, and the mask of the ones that count."""
    target = target.astype(index_dtype()).reshape(target.shape if x.ndim > 1 else ())
    counted = target != ignore_index
    classes = jnp.where(counted, target, 0)
    require_within(jnp, classes, 0, x.shape[_class_axis(x)], IndexError, "Target {} is out of bounds.")
    return classes, counted


def _shares(x: Array, weight: Array | None, classes: Array) -> Array:
    return jnp.ones(classes.shape, x.dtype) if weight is None else jnp.take(widened(weight), classes, mode="clip")


def _total(losses: Array, shares: Array, counted: Array, reduction: int) -> tuple[Array, Array]:
    losses, total = jnp.where(counted, losses, 0), jnp.where(counted, shares, 0).sum()
    if reduction == NONE:
        return losses, total if losses.ndim == 0 else jnp.zeros_like(total)
    return losses.sum() / total if reduction == MEAN else losses.sum(), total


def _node(call: Call) -> str:
    ndim = call["x"].ndim
    if ndim <= 2:
        return "NllLossBackward0"
    return "ViewBackward0" if ndim != 4 and call["reduction"] == NONE else "NllLoss2DBackward0"


def _options(*dimensions: int) -> dict[str, Any]:
    def check(call: Call) -> None:
        if dimensions and call["x"].ndim not in dimensions:
            raise RuntimeError(f"the input should be {' or '.join(f'{n}D' for n in dimensions)}, not {call['x'].ndim}D")
        _check_classes(call)

    return {"check": check, "accepts": dtypes.FLOATS, "opmath": True, "node": _node, "saves": ("x", "target", "weight")}


@kernel("nll_loss_forward", **_options(1, 2), differentiable=(True, False))
@kernel("nll_loss2d_forward", **_options(4), differentiable=(True, False))
def nll_loss_forward(
    x: Array, /, target: Array, weight: Array | None, reduction: int, ignore_index: int
) -> tuple[Array, Array]:
    classes, counted = _targets(x, target, ignore_index)
    shares = _shares(x, weight, classes)
    return _total(-_picked(x, classes) * shares, shares, counted, reduction)


@kernel("nll_loss", **_options(1, 2))
@kernel("nll_loss2d", **_options(4))
@kernel("nll_loss_nd", **_options())
def nll_loss(x: Array, /, target: Array, weight: Array | None, reduction: int, ignore_index: int) -> Array:
    return nll_loss_forward(x, target, weight, reduction, ignore_index)[0]


def _check_cross_entropy(call: Call) -> None:
    x, target = call["x"], call["target"]
    if call["label_smoothing"] > 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {call['label_smoothing']}")
    if x.shape != target.shape:
        return _check_classes(call)
    if not target.dtype.is_floating_point:
        raise RuntimeError(
            f"a target of the input's shape holds class probabilities, so cannot be {target.dtype.label}"
        )
    if call["ignore_index"] >= 0:
        raise RuntimeError("ignore_index is not supported for floating point target")
    if x.ndim == 0:
        raise IndexError("Dimension out of range: a 0-d input has no dimension of classes")
    return _check_weight(x, call["weight"])


def _cross_entropy_node(call: Call) -> str:
    if call["x"].shape == call["target"].shape:
        return "DivBackward1" if call["reduction"] == MEAN else "NegBackward0"
    return "AddBackward0" if call["label_smoothing"] > 0 else _node(call)


def _against_probabilities(x: Array, target: Array, weight: Array | None, reduction: int, smoothing: float) -> Array:
    axis, dtype = _class_axis(x), jnp.result_type(x, target, *([] if weight is None else [weight]))
    target = widened(target)
    if smoothing > 0:
        target = target * (1 - smoothing) + smoothing / count(x.shape[axis], target)
    terms = log_probabilities(widened(x), (axis,)) * target
    losses = -(terms if weight is None else terms * _per_class(weight, x)).sum(axis)
    return reduced(losses, reduction).astype(dtype)


@kernel(
    "cross_entropy_loss",
    check=_check_cross_entropy,
    accepts=dtypes.FLOATS,
    node=_cross_entropy_node,
    saves=("target", "weight"),
)
def cross_entropy_loss(
    x: Array, /, target: Array, weight: Array | None, reduction: int, ignore_index: int, label_smoothing: float
) -> Array:
    if x.shape == target.shape:
        return _against_probabilities(x, target, weight, reduction, label_smoothing)
    logits, axis = widened(x), _class_axis(x)
    classes, counted = _targets(x, target, ignore_index)
    shares = _shares(logits, weight, classes)
    losses = _surprise(logits, classes) * shares
    if label_smoothing > 0:
        logs = log_probabilities(logits, (axis,))
        spread = -(logs if weight is None else logs * _per_class(weight, x)).mean(axis)
        losses = (1 - label_smoothing) * losses + label_smoothing * spread
    return _total(losses, shares, counted, reduction)[0].astype(x.dtype)


@kernel(
    "_linear_cross_entropy(Tensor input, Tensor linear_weight, Tensor? linear_bias, Tensor target, Tensor? weight, "
    "int reduction, int ignore_index, int chunk) -> Tensor",
    promote=Promote.SAME,
    operands=("x", "linear_weight", "linear_bias", "weight"),
    accepts=dtypes.FLOATS,
    opmath=True,
    node="NllLossBackward0",
)
def _linear_cross_entropy(
    x: Array,
    /,
    linear_weight: Array,
    linear_bias: Array | None,
    target: Array,
    weight: Array | None,
    reduction: int,
    ignore_index: int,
    chunk: int,
) -> Array:
    """The cross entropy of (N, C) logits of which, forward and backward, only `chunk` rows exist at a time."""
    logits = spec_of(dtypes.from_numpy(x.dtype), CPU, (x.shape[0], linear_weight.shape[0]))
    _check_weight(logits, weight)
    if target.shape != x.shape[:1]:
        raise ValueError(f"Expected input batch_size ({x.shape[0]}) to match the target, {list(target.shape)}.")
    classes, counted = _targets(logits, target, ignore_index)

    @jax.checkpoint
    def loss(row: tuple[Array, Array]) -> Array:
        scores = linear_weight @ row[0]
        return _surprise(scores if linear_bias is None else scores + linear_bias, row[1])

    if is_symbolic(x.shape[0]):
        chunks = tuple(in_whole_chunks(each, 0, chunk) for each in (x, classes))
        losses = from_whole_chunks(lax.map(jax.vmap(loss), chunks), 0, x.shape[0])
    else:
        losses = lax.map(loss, (x, classes), batch_size=chunk)
    shares = _shares(x, weight, classes)
    return _total(losses * shares, shares, counted, reduction)[0]
