"""Adam."""

from typing import Any

from tshim import Tensor
from tshim._ops.optimizers import adam as rules
from tshim._ops.optimizers.fused import unscale
from tshim.optim._stepping import Batch, RuleOptimizer, Tensors, apply, check_betas, check_non_negative, decay
from tshim.optim.optimizer import Group, ParamsT

__all__ = ["Adam", "adam"]


class Adam(RuleOptimizer):
    """Gradient descent in which each element's step is scaled by the recent size of its gradient.

    Formula:
        g = grad + weight_decay * p
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        p -= lr * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + eps), at step t

    Args:
        params: The tensors to train, or dicts that each have "params" and their own values for the options below.
        lr: The learning rate.
        betas: How slowly the averages m and v forget.
        eps: Keeps the divisor above zero.
        weight_decay: The strength of an L2 penalty.
        amsgrad: Divide by the largest v so far.
        foreach, fused: Choose among PyTorch's implementations of the same update. With `fused`, a `GradScaler` lets the
            step skip itself on the device.
        maximize: Climb the gradient, to make the objective larger.
        capturable: Keep the count of steps on the parameters' device.
        differentiable: Let autograd record the step.
        decoupled_weight_decay: Shrink the weights directly, as `AdamW` does.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
        >>> optimizer = torch.optim.Adam([weight], lr=0.1)
        >>> (weight * weight).sum().backward()
        >>> optimizer.step()
        >>> weight.detach()
        tensor([2.9000, 3.9000])
    """

    _rule = rules.adam
    _state = ("step", "exp_avg", "exp_avg_sq")
    _options = ("lr", "eps")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        check_non_negative({"epsilon value": eps})
        check_betas(betas)
        if not any(all(isinstance(beta, kind) for beta in betas) for kind in (float, Tensor)):
            raise ValueError(f"betas must be either both floats or both Tensors, but got {betas}")
        pair = tuple(beta.squeeze() if isinstance(beta, Tensor) and beta.ndim else beta for beta in betas)
        rule = dict(lr=lr, betas=pair, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
        how = dict(foreach=foreach, capturable=capturable, differentiable=differentiable, fused=fused)
        super().__init__(params, rule | how | {"decoupled_weight_decay": decoupled_weight_decay})

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return (*self._state, "max_exp_avg_sq") if group["amsgrad"] else self._state

    def _settings(self, group: Group) -> dict[str, Any]:
        return super()._settings(group) | {"amsgrad": bool(group["amsgrad"])}


def adam(
    params: Tensors,
    grads: Tensors,
    exp_avgs: Tensors,
    exp_avg_sqs: Tensors,
    max_exp_avg_sqs: Tensors,
    state_steps: Tensors,
    foreach: bool | None = None,
    capturable: bool = False,
    differentiable: bool = False,
    fused: bool | None = None,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    has_complex: bool = False,
    decoupled_weight_decay: bool = False,
    *,
    amsgrad: bool,
    beta1: float | Tensor,
    beta2: float | Tensor,
    lr: float | Tensor,
    weight_decay: float,
    eps: float,
    maximize: bool,
) -> None:
    """One step of `Adam` on lists of tensors."""
    state = {"step": state_steps, "exp_avg": exp_avgs, "exp_avg_sq": exp_avg_sqs}
    state |= {"max_exp_avg_sq": max_exp_avg_sqs} if amsgrad else {}
    settings = dict(lr=lr, eps=eps, beta1=beta1, beta2=beta2, maximize=bool(maximize), amsgrad=bool(amsgrad))
    settings |= decay(weight_decay, decoupled_weight_decay) | unscale(grads, grad_scale, found_inf)
    apply(rules.adam, [Batch(params, grads, state, settings)])
