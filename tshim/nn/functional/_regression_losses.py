"""Losses between predicted and observed quantities."""

import warnings
from typing import Any

from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim.nn._reduction import get_enum
from tshim.nn.functional._checks import chosen_reduction, reduction_number


def _compare(operator: Any, input: Tensor, target: Tensor, weight: Tensor | None, reduction: str, *extra: Any) -> Any:
    if input.shape != target.shape:
        warnings.warn(
            f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). "
            "They are broadcast together, which is rarely what was meant.",
            stacklevel=3,
        )
    number = get_enum(reduction)
    if weight is None:
        return operator(input, target, number, *extra)
    if weight.shape != input.shape:
        raise ValueError(f"Weights and input must have the same size, not {weight.shape} and {input.shape}")
    losses = operator(input, target, 0, *extra) * weight
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses
    # PyTorch's Huber loss alone divides by the number of elements.
    return losses.mean() if operator is aten.huber_loss else losses.sum() / weight.sum()


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error, by default averaged over every element.

    Formula:
        loss = weight * (input - target) ** 2

    Args:
        input: The predictions.
        target: The true values.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.
        weight: A factor for each element, of the input's shape. The mean is then divided by its sum.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.mse_loss(torch.tensor([0.5, 3.0]), torch.zeros(2))
        tensor(4.6250)
    """
    return _compare(aten.mse_loss, input, target, weight, chosen_reduction(size_average, reduce, reduction))


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    return _compare(aten.l1_loss, input, target, weight, chosen_reduction(size_average, reduce, reduction))


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded into a parabola below `beta`."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if beta == 0:
        return _compare(aten.l1_loss, input, target, None, reduction)
    return _compare(aten.smooth_l1_loss, input, target, None, reduction, beta)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error up to `delta`, and a straight line from there on."""
    return _compare(aten.huber_loss, input, target, weight, reduction, delta)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-08,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of counts under Poisson rates. `full` adds Stirling's estimate of `log(target!)`."""
    return aten.poisson_nll_loss(input, target, log_input, full, eps, reduction_number(size_average, reduce, reduction))


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-06,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of `target` under normal distributions with the means `input` and variances `var`."""
    if not isinstance(var, Tensor):
        var = input.new_ones(()) * var
    elif input.ndim and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    elif var.ndim != input.ndim or [v for v, i in zip(var.shape, input.shape, strict=True) if v != i] not in ([], [1]):
        raise ValueError(f"var is of incorrect size: {var.shape} may differ from {input.shape} in one size, which is 1")
    return aten._gaussian_nll_loss(input, target, var, full, eps, get_enum(reduction))
