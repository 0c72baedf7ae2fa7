"""An optax transformation as an optimizer."""

from collections.abc import Callable
from typing import Any

import tshim
from tshim import Tensor
from tshim._ops.optimizers.external import Transformation
from tshim._registry import aten
from tshim.optim.optimizer import Group, Optimizer, ParamsT


class OptaxOptimizer(Optimizer):
    """See `from_optax`. A group's state is kept under its first parameter, as a list of the optax state's arrays."""

    def __init__(self, params: ParamsT, transformation: Any) -> None:
        if not all(callable(getattr(transformation, name, None)) for name in ("init", "update")):
            raise TypeError(f"expected an optax transformation, such as optax.adam(1e-3), but got {transformation!r}")
        self.transformation = transformation
        self._by_names: dict[Any, Transformation] = {}
        super().__init__(params, {"lr": 1.0})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"transformation": self.transformation, "_by_names": {}}

    def _placed(self, value: Any, param: Tensor, name: Any) -> Any:
        # Counts and keys must keep their dtypes.
        return value.to(param.device) if isinstance(value, Tensor) else super()._placed(value, param, name)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. The loss that `closure` returns reaches the transformation as `value`."""
        loss = None
        if closure is not None:
            with tshim.enable_grad():
                loss = closure()
        with tshim.no_grad():
            for group in self.param_groups:
                self._step_group(group, None if loss is None else tshim.as_tensor(loss))
        return loss

    def _step_group(self, group: Group, loss: Tensor | None) -> None:
        params, lr = group["params"], group["lr"]
        grads = [param.grad for param in params]
        if all(grad is None for grad in grads):
            return
        names = tuple(group["param_names"]) if "param_names" in group else None
        how = self._by_names.get(names) or self._by_names.setdefault(names, Transformation(self.transformation, names))
        own = self.state.get(params[0]) or {"optax": list(aten._optax_init(params, how))}
        aten._optax_step_(
            params, grads, own["optax"], *((0.0, lr) if isinstance(lr, Tensor) else (lr, None)), loss, how
        )
        self.state[params[0]] = own


def from_optax(params: ParamsT, transformation: Any) -> Optimizer:
    """An optimizer that applies an optax transformation, in one kernel for each parameter group.

    The transformation sees a group as a list of arrays, or as a dict if `params` is `model.named_parameters()`. Each
    group's "lr" starts at 1 and multiplies the updates, so that schedulers work. A parameter without a gradient counts
    as having one of zeros, and is left unchanged.

        optimizer = from_optax(model.parameters(), optax.chain(optax.clip_by_global_norm(1.0), optax.lion(3e-4)))
    """
    return OptaxOptimizer(params, transformation)
