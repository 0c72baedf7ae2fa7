"""Schedules given as functions of the epoch."""

import types
from collections.abc import Callable, Sequence
from typing import Any

from tshim.optim.lr_scheduler.base import LRScheduler, _warn_get_lr_called_within_step, checked, per_group, read
from tshim.optim.optimizer import Optimizer


def callable_state(function: Any) -> dict[str, Any] | None:
    """A callable object's attributes are saved. A plain function has nothing to save."""
    return None if function is None or isinstance(function, types.FunctionType) else dict(vars(function))


class _FromFunctions(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = per_group(checked(optimizer), "lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda should be a function, or a list of functions, got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [rate * function(self.last_epoch) for rate, function in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": [callable_state(function) for function in self.lr_lambdas]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=False):
            vars(function).update(state or {})
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_FromFunctions):
    """Scales the learning rate by a function of your own, such as a warm-up. Call its `step()` after the optimizer's.

    Formula:
        lr = initial_lr * lr_lambda(t), after t steps

    Args:
        optimizer: The optimizer whose rates are set.
        lr_lambda: A function from t to a factor, or a list with one for each parameter group.
        last_epoch: The number of the last step that was taken, for resuming. -1 starts afresh.

    Example:
        >>> import tshim as torch
        >>> optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
        >>> scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: min(1.0, (t + 1) / 4))
        >>> scheduler.get_last_lr()
        [0.25]
        >>> optimizer.step()
        >>> scheduler.step()
        >>> scheduler.get_last_lr()
        [0.5]
    """

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FromFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        rates = read(self.optimizer, "lr")
        return rates if self._is_initial else self._scaled(rates)
