"""Adafactor."""

from typing import Any

from tshim import Tensor
from tshim._ops.optimizers import matrices
from tshim._ops.optimizers.fused import unscale
from tshim.optim._stepping import (
    Batch,
    RuleOptimizer,
    Tensors,
    apply,
    check_non_negative,
    decay,
)
from tshim.optim.optimizer import Group, ParamsT

__all__ = ["Adafactor", "adafactor"]


class Adafactor(RuleOptimizer):
    """Keeps only the row and column means of a matrix's squared gradient, and steps in proportion to its size."""

    _rule = matrices.adafactor
    _state = ("step", "row_var", "col_var", "variance")
    _options = ("lr", "beta2_decay", "d")
    _decoupled = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        check_non_negative({"epsilon1 value": eps[0] or 0, "epsilon2 value": eps[1]})
        if not beta2_decay <= 0:
            raise ValueError(f"beta2_decay should be <= 0 but is: {beta2_decay}")
        if not d >= 1:
            raise ValueError(f"Clipping threshold d should be >= 1 but is: {d}")
        rule: dict[str, Any] = dict(lr=lr, beta2_decay=beta2_decay, eps=eps, d=d, weight_decay=weight_decay)
        how = dict(foreach=foreach, maximize=maximize)
        super().__init__(params, rule | how)

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor | None:
        if name == "step" or name == "variance":
            return super()._initial(name, param, group) if name == "step" or param.ndim < 2 else None
        if param.ndim < 2:
            return None
        *batch, rows, columns = param.shape
        return param.new_zeros((*batch, rows, 1) if name == "row_var" else (*batch, 1, columns))

    def _settings(self, group: Group) -> dict[str, Any]:
        return super()._settings(group) | _floors(*group["eps"])


def _floors(eps1: float | None, eps2: float) -> dict[str, Any]:
    return {"default_eps1": True, "eps2": eps2} if eps1 is None else {"eps1": eps1, "eps2": eps2}


def adafactor(
    params: Tensors,
    grads: Tensors,
    row_vars: list[Tensor | None],
    col_vars: list[Tensor | None],
    variances: list[Tensor | None],
    state_steps: Tensors,
    foreach: bool | None = None,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    has_complex: bool = False,
    *,
    d: float,
    lr: float,
    beta2_decay: float,
    weight_decay: float,
    eps1: float | None,
    eps2: float,
    maximize: bool,
) -> None:
    """One step of `Adafactor` on lists of tensors."""
    state: dict[str, Any] = {"step": state_steps, "row_var": row_vars, "col_var": col_vars, "variance": variances}
    settings = dict(lr=lr, beta2_decay=beta2_decay, d=d, maximize=bool(maximize)) | _floors(eps1, eps2)
    settings |= decay(weight_decay, decoupled=True) | unscale(grads, grad_scale, found_inf)
    apply(matrices.adafactor, [Batch(params, grads, state, settings)])
