"""Muon."""

from typing import Any

from tshim._ops.optimizers import matrices
from tshim.optim._stepping import RuleOptimizer, check_non_negative
from tshim.optim.optimizer import Group, ParamsT

__all__ = ["Muon"]


class Muon(RuleOptimizer):
    """For matrices: moves along the momentum's nearest orthogonal matrix, found by Newton-Schulz iteration."""

    _rule = matrices.muon
    _state = ("momentum_buffer",)
    _options = ("lr", "momentum", "eps", "ns_steps")
    _decoupled = True

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        check_non_negative({"momentum value": momentum})
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn must be 'original' or 'match_rms_adamw', not {adjust_lr_fn!r}")
        rule: dict[str, Any] = dict(lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov)
        rule |= dict(ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps, adjust_lr_fn=adjust_lr_fn)
        super().__init__(params, rule)
        for group in self.param_groups:
            for param in group["params"]:
                if param.ndim != 2:
                    raise ValueError(f"Muon only supports 2D parameters, but got one of shape {list(param.shape)}")

    def _settings(self, group: Group) -> dict[str, Any]:
        if len(group["ns_coefficients"]) != 3 or group["ns_steps"] >= 100:
            raise ValueError("Muon needs exactly 3 ns_coefficients, and ns_steps must be less than 100")
        switches = {"nesterov": bool(group["nesterov"]), "match_adamw": group["adjust_lr_fn"] == "match_rms_adamw"}
        return super()._settings(group) | dict(zip("abc", group["ns_coefficients"], strict=True)) | switches
