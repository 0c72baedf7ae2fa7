"""Losses over classes and their probabilities."""

import math
import warnings
from typing import Any

from tshim._core import dtypes
from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim.nn._reduction import get_enum
from tshim.nn.functional._checks import chosen_reduction, reduction_number, without_gradient


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of the right class.

    Formula:
        loss[n] = -weight[target[n]] * input[n, target[n]]

    Args:
        input: Log-probabilities, as `log_softmax` gives.
        target: The right classes.
        weight: A factor for each class, of shape (C,). The mean over class indices is then divided by the targets'
            total weight.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        ignore_index: A target that adds nothing to the loss, and is not counted in the mean.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.

    Shape:
        input: (N, C), (C,) for one sample, or (N, C, ...) for a loss at each position.
        target: int64 indices in [0, C), shaped like the input without C.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.nll_loss(torch.tensor([[-0.1, -2.4], [-0.5, -0.9]]), torch.tensor([0, 1]))
        tensor(0.5000)
    """
    without_gradient("nll_loss_forward", "weight", weight)
    return aten.nll_loss_nd(input, target, weight, reduction_number(size_average, reduce, reduction), ignore_index)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss for choosing one of C classes: `log_softmax` and `nll_loss` in one.

    Formula:
        loss = -log(softmax(input)[target]), or -sum(target * log(softmax(input))) for probabilities

    Args:
        input: Raw scores, not probabilities.
        target: The right classes.
        weight: A factor for each class, of shape (C,). The mean over class indices is then divided by the targets'
            total weight.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        ignore_index: A target that adds nothing to the loss, and is not counted in the mean.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.
        label_smoothing: The share of the target that is spread evenly over all C classes.

    Shape:
        input: (N, C), (C,) for one sample, or (N, C, ...) for a loss at each position.
        target: int64 indices in [0, C), shaped like the input without C.
        Or target holds probabilities, and has the input's shape.

    Example:
        >>> import tshim as torch
        >>> logits = torch.tensor([[2.0, 0.0, 0.0], [0.0, 0.0, 0.0]])
        >>> torch.nn.functional.cross_entropy(logits, torch.tensor([0, 2]), reduction="none")
        tensor([0.2395, 1.0986])
    """
    if weight is not None and input.shape != target.shape:
        without_gradient("nll_loss_forward", "weight", weight)
    number = reduction_number(size_average, reduce, reduction)
    return aten.cross_entropy_loss(input, target, weight, number, ignore_index, label_smoothing)


def _check_projection(input: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    if input.ndim not in (1, 2):
        raise RuntimeError(f"expected input with dimensionality 1 or 2, got {input.ndim}")
    if weight.ndim < 2 or weight.shape[-1] != input.shape[-1]:
        raise RuntimeError(f"expected linear_weight of shape (C, ..., {input.shape[-1]}), got {tuple(weight.shape)}")
    if weight.ndim > 2 and input.ndim == 1:
        raise RuntimeError(f"a K-dimensional linear_weight, {tuple(weight.shape)}, requires batched input")
    if bias is not None and bias.shape != weight.shape[:-1]:
        raise RuntimeError(f"expected linear_bias shape {tuple(weight.shape[:-1])}, got {tuple(bias.shape)}")


def _in_chunks(
    input: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    ignore_index: int,
    options: Any,
) -> Tensor:
    without_gradient("nll_loss_forward", "weight", weight)
    dtype = aten.promote_types(input.dtype, options.acc_dtype or input.dtype)

    def widened(tensor: Any) -> Any:
        return tensor.to(dtype) if tensor is not None and tensor.dtype is input.dtype else tensor

    rows, classes = (input, target) if input.ndim == 2 else (input[None], target.reshape(-1))
    settings = get_enum(reduction), ignore_index, options.rows_per_chunk(*rows.shape, matrix.shape[0])
    losses = aten._linear_cross_entropy(*map(widened, (rows, matrix, bias, classes, weight)), *settings)
    return (losses if input.ndim == 2 else losses.reshape(())).to(input.dtype)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy(linear(input, linear_weight), target)`. With `options`, the logits are never held whole."""
    _check_projection(input, linear_weight, linear_bias)
    outputs = linear_weight.shape[:-1]
    if ignore_index is not None and target.shape == (*input.shape[:-1], *outputs):
        raise RuntimeError("ignore_index cannot be specified when target contains probabilities")
    ignore_index = -100 if ignore_index is None else ignore_index
    if options is not None:
        if len(outputs) == 1 and target.dtype is dtypes.int64 and label_smoothing == 0:
            return _in_chunks(input, linear_weight, linear_bias, target, weight, reduction, ignore_index, options)
        warnings.warn(
            "linear_cross_entropy: ``options`` ignored. Chunks need a 2-D weight, class indices and no smoothing.",
            stacklevel=2,
        )
    matrix = linear_weight.reshape(math.prod(outputs), input.shape[-1])
    logits = aten.linear(input, matrix, None if linear_bias is None else linear_bias.flatten()).unflatten(-1, outputs)
    return cross_entropy(logits, target, weight, None, ignore_index, None, reduction, label_smoothing)


def _check_same_size(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape})")


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of probabilities of one class. Each logarithm is at least -100."""
    number = reduction_number(size_average, reduce, reduction)
    _check_same_size(input, target)
    without_gradient("binary_cross_entropy", "weight", weight)
    return aten.binary_cross_entropy(input, target, weight, number)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The loss for yes-or-no labels. It stays accurate for scores whose sigmoid would round to 0 or 1.

    Formula:
        loss = -weight * (pos_weight * target * log(sigmoid(input)) + (1 - target) * log(1 - sigmoid(input)))

    Args:
        input: Raw scores, not probabilities.
        target: Floats from 0 to 1.
        weight: A factor for each loss, broadcast against them.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.
        pos_weight: A factor for the positive term, usually one for each class. Above 1 it favours recall.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> scores, labels = torch.tensor([2.0, 0.0]), torch.tensor([1.0, 0.0])
        >>> torch.nn.functional.binary_cross_entropy_with_logits(scores, labels, reduction="none")
        tensor([0.1269, 0.6931])
    """
    number = reduction_number(size_average, reduce, reduction)
    _check_same_size(input, target)
    without_gradient("binary_cross_entropy_with_logits", "weight", weight)
    without_gradient("binary_cross_entropy_with_logits", "pos_weight", pos_weight)
    return aten.binary_cross_entropy_with_logits(input, target, weight, pos_weight, number)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross entropy of each class's logit, averaged over the classes in the last dimension."""
    return aten._multilabel_soft_margin_loss(input, target, weight, reduction_number(size_average, reduce, reduction))


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities `input`. "batchmean" gives the divergence per sample."""
    if reduction == "mean" and size_average is None and reduce is None:
        warnings.warn("reduction: 'mean' divides by the number of classes too. 'batchmean' does not.", stacklevel=2)
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction != "batchmean":
        return aten.kl_div(input, target, get_enum(reduction), log_target=log_target)
    total = aten.kl_div(input, target, get_enum("sum"), log_target=log_target)
    return total / input.shape[0] if input.ndim else total


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of each target under all its alignments with (T, N, C) `log_probs`."""
    return aten.ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, get_enum(reduction), zero_infinity)
