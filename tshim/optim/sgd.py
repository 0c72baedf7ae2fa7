"""Stochastic gradient descent."""

from collections.abc import Iterator, Sequence
from typing import Any

import tshim
from tshim import Tensor
from tshim._ops.optimizers import descent
from tshim._ops.optimizers.fused import unscale
from tshim.optim._stepping import Batch, RuleOptimizer, Tensors, apply, check_non_negative, decay, may_act
from tshim.optim.optimizer import Group, ParamsT

__all__ = ["SGD", "sgd"]


def _by_age(batch: Batch, created: Sequence[int]) -> Iterator[Batch]:
    """Parameters with new buffers step apart. `restart` is a number, so that the first step needs no other kernel."""
    if created:
        yield batch.only(created)._replace(settings=batch.settings | {"restart": 1.0})
        batch = batch.only(sorted(set(range(len(batch.params))).difference(created)))
    if batch.params:
        yield batch._replace(settings=batch.settings | {"restart": 0.0})


def _buffer_for(param: Tensor, grad: Any) -> Tensor:
    """The momentum of a sparse gradient is sparse too."""
    return tshim.zeros_like(param if grad is None or grad.layout is tshim.strided else grad)


class SGD(RuleOptimizer):
    """Gradient descent, with momentum if it is asked for.

    Formula:
        g = grad + weight_decay * p
        b = momentum * b + (1 - dampening) * g, and b = g on the first step
        p -= lr * b, or with `nesterov` p -= lr * (g + momentum * b)

    Args:
        params: The tensors to train, or dicts that each have "params" and their own values for the options below.
        lr: The learning rate.
        momentum: How much of the last direction b is kept. With 0, b is just g.
        dampening: Shrinks what each gradient adds to b.
        weight_decay: The strength of an L2 penalty.
        nesterov: Look one step ahead. It needs momentum, and no dampening.
        maximize: Climb the gradient, to make the objective larger.
        foreach, fused: Choose among PyTorch's implementations of the same update. With `fused`, a `GradScaler` lets the
            step skip itself on the device.
        differentiable: Let autograd record the step.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
        >>> optimizer = torch.optim.SGD([weight], lr=0.1)
        >>> (weight * weight).sum().backward()
        >>> optimizer.step()
        >>> weight.detach()
        tensor([2.4000, 3.2000])
    """

    _rule = descent.sgd
    _options = ("lr", "momentum", "dampening")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        check_non_negative({"momentum value": momentum})
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        rule = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov)
        how = dict(maximize=maximize, foreach=foreach, differentiable=differentiable, fused=fused)
        super().__init__(params, rule | how)

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if may_act(group["momentum"]) else ()

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor | None:
        return _buffer_for(param, param.grad) if group["momentum"] != 0 else None

    def _may_prepare(self, group: Group) -> bool:
        is_new = any(param not in self.state for param in group["params"])
        return super()._may_prepare(group) and is_new and group["dampening"] == 0

    def _settings(self, group: Group) -> dict[str, Any]:
        return super()._settings(group) | {"nesterov": bool(group["nesterov"])}

    def _batches(self, group: Group, batch: Batch, created: Sequence[int]) -> Iterator[Batch]:
        return _by_age(batch, created)


def sgd(
    params: Tensors,
    d_p_list: Tensors,
    momentum_buffer_list: list[Tensor | None],
    has_sparse_grad: bool = False,
    foreach: bool | None = None,
    fused: bool | None = None,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    *,
    weight_decay: float,
    momentum: float,
    lr: float,
    dampening: float,
    nesterov: bool,
    maximize: bool,
) -> None:
    """One step of `SGD` on lists of tensors. A buffer that is None is created in the list."""
    settings: dict[str, Any] = dict(
        lr=lr, momentum=momentum, dampening=dampening, nesterov=bool(nesterov), maximize=bool(maximize)
    )
    settings |= decay(weight_decay) | unscale(d_p_list, grad_scale, found_inf)
    state, created = {}, []
    if momentum != 0:
        created = [n for n, buffer in enumerate(momentum_buffer_list) if buffer is None]
        rows = zip(params, d_p_list, momentum_buffer_list, strict=True)
        state["momentum_buffer"] = [_buffer_for(param, grad) if old is None else old for param, grad, old in rows]
    apply(descent.sgd, list(_by_age(Batch(params, d_p_list, state, settings), created)))
    for position in created:
        momentum_buffer_list[position] = state["momentum_buffer"][position]
