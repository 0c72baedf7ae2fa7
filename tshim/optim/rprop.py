"""Resilient backpropagation."""

from typing import Any

from tshim import Tensor
from tshim._ops.optimizers import descent
from tshim.optim._stepping import (
    Batch,
    RuleOptimizer,
    Tensors,
    apply,
    filled_like,
)
from tshim.optim.optimizer import Group, ParamsT

__all__ = ["Rprop", "rprop"]


class Rprop(RuleOptimizer):
    """Moves each number by its own step size, which grows while the gradient keeps its sign and shrinks otherwise."""

    _rule = descent.rprop
    _state = ("step", "prev", "step_size")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Invalid eta values: {etas[0]}, {etas[1]}")
        rule: dict[str, Any] = dict(lr=lr, etas=etas, step_sizes=step_sizes)
        how = dict(foreach=foreach, maximize=maximize, differentiable=differentiable, capturable=capturable)
        super().__init__(params, rule | how)

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor | None:
        return filled_like(param, group["lr"]) if name == "step_size" else super()._initial(name, param, group)

    def _settings(self, group: Group) -> dict[str, Any]:
        names = "etaminus", "etaplus", "step_size_min", "step_size_max"
        return super()._settings(group) | dict(zip(names, (*group["etas"], *group["step_sizes"]), strict=True))


def rprop(
    params: Tensors,
    grads: Tensors,
    prevs: Tensors,
    step_sizes: Tensors,
    state_steps: Tensors,
    foreach: bool | None = None,
    capturable: bool = False,
    maximize: bool = False,
    differentiable: bool = False,
    has_complex: bool = False,
    *,
    step_size_min: float,
    step_size_max: float,
    etaminus: float,
    etaplus: float,
) -> None:
    """One step of `Rprop` on lists of tensors."""
    state = {"step": state_steps, "prev": prevs, "step_size": step_sizes}
    settings = dict(etaminus=etaminus, etaplus=etaplus, step_size_min=step_size_min, step_size_max=step_size_max)
    settings["maximize"] = bool(maximize)
    apply(descent.rprop, [Batch(params, grads, state, settings)])
