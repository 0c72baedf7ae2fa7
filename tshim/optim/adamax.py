"""Adamax."""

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

__all__ = ["Adamax", "adamax"]


class Adamax(RuleOptimizer):
    """`Adam` with a decaying maximum of the gradient's size in place of its root mean square."""

    _rule = adam.adamax
    _state = ("step", "exp_avg", "exp_inf")
    _options = ("lr", "eps")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        check_non_negative({"epsilon value": eps})
        check_betas(betas)
        rule: dict[str, Any] = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        how = dict(foreach=foreach, maximize=maximize, differentiable=differentiable, capturable=capturable)
        super().__init__(params, rule | how)


def adamax(
    params: Tensors,
    grads: Tensors,
    exp_avgs: Tensors,
    exp_infs: Tensors,
    state_steps: Tensors,
    foreach: bool | None = None,
    maximize: bool = False,
    differentiable: bool = False,
    capturable: bool = False,
    has_complex: bool = False,
    *,
    eps: float,
    beta1: float,
    beta2: float,
    lr: float,
    weight_decay: float,
) -> None:
    """One step of `Adamax` on lists of tensors."""
    state = {"step": state_steps, "exp_avg": exp_avgs, "exp_inf": exp_infs}
    settings = dict(lr=lr, eps=eps, beta1=beta1, beta2=beta2, maximize=bool(maximize)) | decay(weight_decay)
    apply(adam.adamax, [Batch(params, grads, state, settings)])
