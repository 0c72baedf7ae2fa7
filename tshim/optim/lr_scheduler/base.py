"""The protocol that all schedulers follow."""

import warnings
from typing import Any

from tshim import Tensor
from tshim.optim.optimizer import Optimizer, not_stepped

Group = dict[str, Any]


def snapshot(value: Any) -> Any:
    """Copy a tensor setting, which the next step would overwrite."""
    return value.clone() if isinstance(value, Tensor) else value


def read(optimizer: Optimizer, key: str) -> list[Any]:
    """Return one setting of every parameter group."""
    return [snapshot(group[key]) for group in optimizer.param_groups]


def write(group: Group, key: str, value: Any) -> None:
    """Change a setting. A tensor changes in place, so that compiled code that holds it sees the change."""
    if isinstance(group[key], Tensor):
        group[key].fill_(value.reshape(()) if isinstance(value, Tensor) else value)
    else:
        group[key] = value


def per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """Expand an argument that is one value for all parameter groups, or a list of one for each."""
    count = len(optimizer.param_groups)
    values = value if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"Expected {count} values of {name}, one for each parameter group, but got {len(values)}")
    return [snapshot(item) for item in values]


def checked(optimizer: Any) -> Optimizer:
    """Refuse anything but an optimizer."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def warn_about_epoch() -> None:
    """Warn the caller of `step` who passed an epoch."""
    warnings.warn("The epoch parameter in `scheduler.step()` is deprecated: call it with no argument", stacklevel=3)


class LRScheduler:
    """Sets each parameter group's learning rate on each `step`. A subclass defines `get_lr`."""

    _get_lr_called_within_step = False
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param 'initial_lr' is not specified in param_groups[{index}]: "
                    "load the optimizer's state before resuming with last_epoch"
                )
        self.base_lrs = read(optimizer, "initial_lr")
        self.last_epoch: Any = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def state_dict(self) -> dict[str, Any]:
        """Return all attributes but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        vars(self).update(state_dict)

    def get_last_lr(self) -> list[Any]:
        """Return the rates that the last step set."""
        return self._last_lr

    def get_lr(self) -> list[Any]:
        """Compute the rates for `last_epoch`. Only `step` should call this."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def step(self, epoch: int | None = None) -> None:
        """Advance by one epoch. Call it after the optimizer's step."""
        if self._step_count == 1 and id(self.optimizer) in not_stepped and not hasattr(self.optimizer, "_opt_called"):
            message = "Detected call of `lr_scheduler.step()` before `optimizer.step()`, which skips the first rate"
            warnings.warn(message, stacklevel=2)
        self._step_count += 1
        if epoch is not None:
            warn_about_epoch()
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr))

    def _set_rates(self, compute: Any) -> None:
        self._get_lr_called_within_step = True
        try:
            rates = compute()
        finally:
            self._get_lr_called_within_step = False
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            write(group, "lr", rate)
        self._last_lr = read(self.optimizer, "lr")


class _LRScheduler(LRScheduler):
    """The older name, which many libraries still subclass."""


def _warn_get_lr_called_within_step(lr_scheduler: LRScheduler) -> None:
    if not lr_scheduler._get_lr_called_within_step:
        warnings.warn("get_lr() computes the next rates: for the current ones, use `get_last_lr()`", stacklevel=3)
