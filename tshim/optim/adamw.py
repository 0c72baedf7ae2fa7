"""Adam with decoupled weight decay."""

from typing import Any

from tshim import Tensor
from tshim.optim._stepping import Tensors
from tshim.optim.adam import Adam, adam
from tshim.optim.optimizer import ParamsT

__all__ = ["AdamW", "adamw"]


class AdamW(Adam):
    """`Adam` whose weight decay shrinks the weights directly, and so stays out of the moving averages.

    Formula:
        p *= 1 - lr * weight_decay
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        p -= lr * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + eps), at step t

    Args:
        params: The tensors to train, or dicts that each have "params" and their own values for the options below.
        lr: The learning rate.
        betas: How slowly the averages m and v forget.
        eps: Keeps the divisor above zero.
        weight_decay: How fast the weights shrink. Unlike in `Adam`, it is on by default.
        amsgrad: Divide by the largest v so far.
        maximize: Climb the gradient, to make the objective larger.
        foreach, fused: Choose among PyTorch's implementations of the same update. With `fused`, a `GradScaler` lets the
            step skip itself on the device.
        capturable: Keep the count of steps on the parameters' device.
        differentiable: Let autograd record the step.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
        >>> optimizer = torch.optim.AdamW([weight], lr=0.1)
        >>> (weight * weight).sum().backward()
        >>> optimizer.step()
        >>> weight.detach()
        tensor([2.8970, 3.8960])
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        how: dict[str, Any] = dict(foreach=foreach, capturable=capturable, differentiable=differentiable, fused=fused)
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True, **how
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True


def adamw(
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
    *,
    amsgrad: bool,
    beta1: float | Tensor,
    beta2: float | Tensor,
    lr: float | Tensor,
    weight_decay: float,
    eps: float,
    maximize: bool,
) -> None:
    """One step of `AdamW` on lists of tensors."""
    settings: dict[str, Any] = dict(beta1=beta1, beta2=beta2, lr=lr, weight_decay=weight_decay, eps=eps)
    settings |= dict(amsgrad=amsgrad, maximize=maximize, grad_scale=grad_scale, found_inf=found_inf)
    adam(params, grads, exp_avgs, exp_avg_sqs, max_exp_avg_sqs, state_steps, decoupled_weight_decay=True, **settings)
