"""Adadelta."""

from typing import Any

from tshim import Tensor
from tshim._ops.optimizers import squares
from tshim.optim._stepping import (
    Batch,
    RuleOptimizer,
    Tensors,
    apply,
    check_non_negative,
    decay,
)
from tshim.optim.optimizer import ParamsT

__all__ = ["Adadelta", "adadelta"]


class Adadelta(RuleOptimizer):
    """Scales the gradient by the ratio of two moving root mean squares: of past updates, and of past gradients."""

    _rule = squares.adadelta
    _state = ("step", "square_avg", "acc_delta")
    _options = ("lr", "rho", "eps")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_non_negative({"epsilon value": eps})
        if not 0 <= rho <= 1:
            raise ValueError(f"Invalid rho value: {rho}")
        rule: dict[str, Any] = dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay)
        how = dict(maximize=maximize, capturable=capturable, foreach=foreach, differentiable=differentiable)
        super().__init__(params, rule | how)


def adadelta(
    params: Tensors,
    grads: Tensors,
    square_avgs: Tensors,
    acc_deltas: Tensors,
    state_steps: Tensors,
    capturable: bool = False,
    foreach: bool | None = None,
    differentiable: bool = False,
    has_complex: bool = False,
    *,
    lr: float,
    rho: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
) -> None:
    """One step of `Adadelta` on lists of tensors."""
    state = {"step": state_steps, "square_avg": square_avgs, "acc_delta": acc_deltas}
    settings = dict(lr=lr, rho=rho, eps=eps, maximize=bool(maximize)) | decay(weight_decay)
    apply(squares.adadelta, [Batch(params, grads, state, settings)])
