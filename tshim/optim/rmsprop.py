"""RMSprop."""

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
    may_act,
)
from tshim.optim.optimizer import Group, ParamsT

__all__ = ["RMSprop", "rmsprop"]


class RMSprop(RuleOptimizer):
    """Gradient descent that divides each element's gradient by its recent root mean square.

    Formula:
        g = grad + weight_decay * p
        v = alpha * v + (1 - alpha) * g**2
        b = momentum * b + g / (sqrt(v) + eps)
        p -= lr * b

    Args:
        params: The tensors to train, or dicts that each have "params" and their own values for the options below.
        lr: The learning rate.
        alpha: How slowly v forgets.
        eps: Keeps the divisor above zero.
        weight_decay: The strength of an L2 penalty.
        momentum: How much of the last direction b is kept.
        centered: Take the square of g's moving average from v, which makes it a variance.
        capturable: Keep the count of steps on the parameters' device.
        foreach: Chooses among PyTorch's implementations of the same update.
        maximize: Climb the gradient, to make the objective larger.
        differentiable: Let autograd record the step.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
        >>> optimizer = torch.optim.RMSprop([weight], lr=0.01)
        >>> (weight * weight).sum().backward()
        >>> optimizer.step()
        >>> weight.detach()
        tensor([2.9000, 3.9000])
    """

    _rule = squares.rmsprop
    _state = ("step", "square_avg")
    _options = ("lr", "alpha", "eps", "momentum")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        check_non_negative({"epsilon value": eps, "momentum value": momentum, "alpha value": alpha})
        rule: dict[str, Any] = dict(
            lr=lr, momentum=momentum, alpha=alpha, eps=eps, centered=centered, weight_decay=weight_decay
        )
        how = dict(capturable=capturable, foreach=foreach, maximize=maximize, differentiable=differentiable)
        super().__init__(params, rule | how)

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return self._state + ("momentum_buffer",) * may_act(group["momentum"]) + ("grad_avg",) * bool(group["centered"])

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor | None:
        return None if name == "momentum_buffer" and group["momentum"] == 0 else super()._initial(name, param, group)

    def _settings(self, group: Group) -> dict[str, Any]:
        return super()._settings(group) | {"centered": bool(group["centered"])}


def rmsprop(
    params: Tensors,
    grads: Tensors,
    square_avgs: Tensors,
    grad_avgs: Tensors,
    momentum_buffer_list: Tensors,
    state_steps: Tensors,
    foreach: bool | None = None,
    maximize: bool = False,
    differentiable: bool = False,
    capturable: bool = False,
    has_complex: bool = False,
    *,
    lr: float,
    alpha: float,
    eps: float,
    weight_decay: float,
    momentum: float,
    centered: bool,
) -> None:
    """One step of `RMSprop` on lists of tensors."""
    state = {"step": state_steps, "square_avg": square_avgs}
    state |= {"momentum_buffer": momentum_buffer_list} if momentum != 0 else {}
    state |= {"grad_avg": grad_avgs} if centered else {}
    settings = dict(lr=lr, alpha=alpha, eps=eps, momentum=momentum, maximize=bool(maximize), centered=bool(centered))
    settings |= decay(weight_decay)
    apply(squares.rmsprop, [Batch(params, grads, state, settings)])
