"""Rectified Adam."""

from typing import Any

from tshim import Tensor
from tshim._ops.optimizers import adam
from tshim.optim._stepping import (
    Batch,
    RuleOptimizer,
    Tensors,
    apply,
    check_betas,
    check_non_negative,
    decay,
)
from tshim.optim.optimizer import ParamsT

__all__ = ["RAdam", "radam"]


class RAdam(RuleOptimizer):
    """`Adam` that trusts its second moment only as far as the number of steps behind it warrants."""

    _rule = adam.radam
    _state = ("step", "exp_avg", "exp_avg_sq")
    _options = ("lr", "eps")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_non_negative({"epsilon value": eps})
        check_betas(betas)
        rule: dict[str, Any] = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        how = dict(
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            decoupled_weight_decay=decoupled_weight_decay,
            differentiable=differentiable,
        )
        super().__init__(params, rule | how)


def radam(
    params: Tensors,
    grads: Tensors,
    exp_avgs: Tensors,
    exp_avg_sqs: Tensors,
    state_steps: Tensors,
    decoupled_weight_decay: bool = False,
    foreach: bool | None = None,
    differentiable: bool = False,
    capturable: bool = False,
    has_complex: bool = False,
    maximize: bool = False,
    *,
    beta1: float,
    beta2: float,
    lr: float,
    weight_decay: float,
    eps: float,
) -> None:
    """One step of `RAdam` on lists of tensors."""
    state = {"step": state_steps, "exp_avg": exp_avgs, "exp_avg_sq": exp_avg_sqs}
    settings = dict(lr=lr, eps=eps, beta1=beta1, beta2=beta2, maximize=bool(maximize))
    settings |= decay(weight_decay, decoupled_weight_decay)
    apply(adam.radam, [Batch(params, grads, state, settings)])
