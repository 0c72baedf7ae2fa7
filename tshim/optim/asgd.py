"""Averaged stochastic gradient descent."""

from typing import Any

import tshim
from tshim import Tensor
from tshim._ops.optimizers import descent
from tshim.optim._stepping import (
    Batch,
    RuleOptimizer,
    Tensors,
    apply,
    counter,
    decay,
)
from tshim.optim.optimizer import Group, ParamsT

__all__ = ["ASGD", "asgd"]


class ASGD(RuleOptimizer):
    """Gradient descent at a falling rate. The state `ax` is the mean of the parameter's values since step `t0`."""

    _rule = descent.asgd
    _state = ("step", "eta", "mu", "ax")
    _options = ("lr", "lambd", "alpha", "t0")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        rule: dict[str, Any] = dict(lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay)
        how = dict(foreach=foreach, maximize=maximize, differentiable=differentiable, capturable=capturable)
        super().__init__(params, rule | how)

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor | None:
        if name == "ax":
            return tshim.zeros_like(param)
        return counter({"step": 0, "eta": group["lr"], "mu": 1}[name], param)


def asgd(
    params: Tensors,
    grads: Tensors,
    axs: Tensors,
    mus: Tensors,
    etas: Tensors,
    state_steps: Tensors,
    foreach: bool | None = None,
    maximize: bool = False,
    differentiable: bool = False,
    capturable: bool = False,
    has_complex: bool = False,
    *,
    lambd: float,
    lr: float,
    t0: float,
    alpha: float,
    weight_decay: float,
) -> None:
    """One step of `ASGD` on lists of tensors."""
    state = {"step": state_steps, "eta": etas, "mu": mus, "ax": axs}
    settings = dict(lr=lr, lambd=lambd, alpha=alpha, t0=t0, maximize=bool(maximize)) | decay(weight_decay)
    apply(descent.asgd, [Batch(params, grads, state, settings)])
