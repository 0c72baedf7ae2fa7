"""Lowering the rate when a metric stops improving."""

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from tshim.optim.lr_scheduler.base import LRScheduler, checked, per_group, read, warn_about_epoch, write
from tshim.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Lowers the learning rate when a metric stops improving. Call `step(metric)` after each validation.

    Formula:
        lr = max(lr * factor, min_lr), after more than `patience` epochs in a row with no improvement

    Args:
        optimizer: The optimizer whose rates are set.
        mode: "min" if a lower metric is better, and "max" if a higher one is.
        factor: What the rate is multiplied by, below 1.
        patience: How many epochs without improvement to put up with.
        threshold: By how much the metric must beat its best to count.
        threshold_mode: "rel" takes that as a share of the best, and "abs" as an amount.
        cooldown: How many epochs after a cut are not counted.
        min_lr: The lowest rate, or a list with one for each parameter group.
        eps: A cut that is no larger than this is not made.

    Example:
        >>> import tshim as torch
        >>> optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
        >>> scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
        >>> for loss in (0.5, 0.6, 0.7):
        ...     scheduler.step(loss)
        ...     print(scheduler.get_last_lr())
        [1.0]
        [1.0]
        [0.1]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"Factor should be < 1.0, got {factor}")
        self.optimizer = checked(optimizer)
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.min_lrs = per_group(optimizer, "min_lr", min_lr)
        self.last_epoch, self._last_lr = 0, read(optimizer, "lr")
        self._init_is_better(mode, threshold, threshold_mode)
        self._reset()

    def _init_is_better(self, mode: str, threshold: float, threshold_mode: str) -> None:
        if mode not in ("min", "max"):
            raise ValueError(f"mode {mode} is unknown: choose 'min' or 'max'")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(f"threshold mode {threshold_mode} is unknown: choose 'rel' or 'abs'")
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.mode_worse = math.inf if mode == "min" else -math.inf

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the rate was lowered too recently for bad epochs to count."""
        return self.cooldown_counter > 0

    def _is_better(self, a: float, best: float) -> bool:
        change = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + change) if self.threshold_mode == "rel" else best + change
        return a < bar if self.mode == "min" else a > bar

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take one epoch's metric."""
        metric = float(metrics)
        if epoch is not None:
            warn_about_epoch()
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        improved = self._is_better(metric, self.best)
        self.best = metric if improved else self.best
        self.num_bad_epochs = 0 if improved or self.in_cooldown else self.num_bad_epochs + 1
        self.cooldown_counter -= self.in_cooldown
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = read(self.optimizer, "lr")

    def _reduce_lr(self, epoch: int) -> None:
        groups = self.optimizer.param_groups
        if len(groups) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(f"The optimizer now has {len(groups)} param groups: update `min_lrs` to match")
            self.min_lrs = [self.default_min_lr] * len(groups)
        for group, floor in zip(groups, self.min_lrs, strict=True):
            rate: Any = float(group["lr"])
            if rate - (lowered := max(rate * self.factor, floor)) > self.eps:
                write(group, "lr", lowered)
