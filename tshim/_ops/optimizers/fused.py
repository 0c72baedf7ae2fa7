"""PyTorch's `_fused_*` operators, on the same rules. Their callers have advanced the step counts already."""

from typing import Any

from tshim._core.tensor import Tensor
from tshim._ops.optimizers.adam import adam
from tshim._ops.optimizers.descent import sgd
from tshim._ops.optimizers.rule import Rule
from tshim._ops.optimizers.squares import adagrad
from tshim._registry import aten, composite

Tensors = list[Tensor]


def unscale(grads: Tensors, grad_scale: Tensor | None, found_inf: Tensor | None) -> dict[str, Tensor]:
    """Divide the gradients by a GradScaler's scale. Gives the setting that makes a rule skip an overflowed step."""
    if grad_scale is not None and grads:
        divisor = grad_scale if found_inf is None else grad_scale.masked_fill(found_inf.reshape(()) != 0, 1)
        aten._foreach_div_(grads, divisor.reshape(()))
    return {} if found_inf is None else {"found_inf": found_inf}


def _apply(rule: Rule, params: Tensors, grads: Tensors, state: dict[str, Tensors], amp: Any, **settings: Any) -> None:
    if params:
        settings |= unscale(grads, *amp)
        rule.operator(*rule.arguments(params, grads, state, counted=True, decays=True, **settings))


def _define_adam(name: str, decoupled: bool) -> None:
    @composite(name)
    def fused_adam(
        self: Tensors,
        grads: Tensors,
        exp_avgs: Tensors,
        exp_avg_sqs: Tensors,
        max_exp_avg_sqs: Tensors,
        state_steps: Tensors,
        lr: Any,
        beta1: float,
        beta2: float,
        weight_decay: float,
        eps: float,
        amsgrad: bool,
        maximize: bool,
        grad_scale: Tensor | None,
        found_inf: Tensor | None,
    ) -> None:
        state = {"step": state_steps, "exp_avg": exp_avgs, "exp_avg_sq": exp_avg_sqs}
        state |= {"max_exp_avg_sq": max_exp_avg_sqs} if amsgrad else {}
        settings = dict(lr=lr, beta1=beta1, beta2=beta2, weight_decay=weight_decay, eps=eps, amsgrad=amsgrad)
        _apply(adam, self, grads, state, (grad_scale, found_inf), maximize=maximize, decoupled=decoupled, **settings)


_define_adam("_fused_adam_", decoupled=False)
_define_adam("_fused_adamw_", decoupled=True)


@composite("_fused_sgd_")
def fused_sgd(
    self: Tensors,
    grads: Tensors,
    momentum_buffer_list: Tensors,
    weight_decay: float,
    momentum: float,
    lr: Any,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Tensor | None,
    found_inf: Tensor | None,
) -> None:
    state = {"momentum_buffer": momentum_buffer_list} if momentum_buffer_list else {}
    if self and not state and momentum != 0:
        raise RuntimeError("_fused_sgd_: a momentum needs a buffer for each parameter")
    settings = dict(lr=lr, weight_decay=weight_decay, momentum=momentum, dampening=dampening, nesterov=nesterov)
    _apply(sgd, self, grads, state, (grad_scale, found_inf), maximize=maximize, restart=int(is_first_step), **settings)


@composite("_fused_adagrad_")
def fused_adagrad(
    self: Tensors,
    grads: Tensors,
    state_sums: Tensors,
    state_steps: Tensors,
    lr: Any,
    lr_decay: float,
    weight_decay: float,
    eps: float,
    maximize: bool,
    grad_scale: Tensor | None,
    found_inf: Tensor | None,
) -> None:
    settings = dict(lr=lr, lr_decay=lr_decay, weight_decay=weight_decay, eps=eps, maximize=maximize)
    _apply(adagrad, self, grads, {"step": state_steps, "sum": state_sums}, (grad_scale, found_inf), **settings)
