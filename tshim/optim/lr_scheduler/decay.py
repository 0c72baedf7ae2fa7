"""Schedules that derive each rate from the current one, so that several can act on one optimizer."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from tshim.optim.lr_scheduler.base import LRScheduler, _warn_get_lr_called_within_step, read
from tshim.optim.optimizer import Optimizer


class _Scaling(LRScheduler):
    """Multiplies all rates by one factor on each step."""

    def _step_factor(self, epoch: int) -> float:
        """The factor that leads to this epoch from the one before."""
        raise NotImplementedError

    def _total_factor(self, epoch: int) -> float:
        """The factor that leads to this epoch from the base rate."""
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        factor = self._step_factor(self.last_epoch)
        return [rate * factor for rate in read(self.optimizer, "lr")]

    def _get_closed_form_lr(self) -> list[Any]:
        return [rate * self._total_factor(self.last_epoch) for rate in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the learning rate by `gamma` every `step_size` epochs. Call its `step()` after the optimizer's.

    Formula:
        lr = initial_lr * gamma ** (t // step_size), after t steps

    Args:
        optimizer: The optimizer whose rates are set.
        step_size: How many steps each rate lasts.
        gamma: The factor.
        last_epoch: The number of the last step that was taken, for resuming. -1 starts afresh.

    Example:
        >>> import tshim as torch
        >>> optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
        >>> scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
        >>> for epoch in range(4):
        ...     optimizer.step()
        ...     scheduler.step()
        ...     print(scheduler.get_last_lr())
        [1.0]
        [0.5]
        [0.5]
        [0.25]
    """

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _step_factor(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1

    def _total_factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _step_factor(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch] if epoch in self.milestones else 1

    def _total_factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _step_factor(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _total_factor(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_Scaling):
    """Holds the rate at a fraction of its value for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor is expected to be between 0 and 1, got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _step_factor(self, epoch: int) -> float:
        if epoch == 0:
            return self.factor
        return 1 / self.factor if epoch == self.total_iters else 1

    def _total_factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Scaling):
    """Moves the rate in a straight line from one fraction of its value to another."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < start_factor <= 1:
            raise ValueError(f"start_factor is expected to be greater than 0 and at most 1, got {start_factor}")
        if not 0 <= end_factor <= 1:
            raise ValueError(f"end_factor is expected to be between 0 and 1, got {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _step_factor(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        if self._is_initial or epoch > self.total_iters:
            return 1
        rise = self.end_factor - self.start_factor
        return 1 + rise / (self.total_iters * self.start_factor + (epoch - 1) * rise)

    def _total_factor(self, epoch: int) -> float:
        rise = self.end_factor - self.start_factor
        return self.start_factor + rise * min(epoch, self.total_iters) / self.total_iters


class PolynomialLR(_Scaling):
    """Scales the rate by (1 - epoch / total_iters) ^ power."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _step_factor(self, epoch: int) -> float:
        if self._is_initial or epoch > self.total_iters:
            return 1
        return ((1 - epoch / self.total_iters) / (1 - (epoch - 1) / self.total_iters)) ** self.power

    def _total_factor(self, epoch: int) -> float:
        return (1 - min(epoch, self.total_iters) / self.total_iters) ** self.power


class CosineAnnealingLR(LRScheduler):
    """Lowers the learning rate along half a cosine. Call its `step()` after the optimizer's.

    Formula:
        lr = eta_min + (initial_lr - eta_min) * (1 + cos(pi * t / T_max)) / 2, after t steps

    Args:
        optimizer: The optimizer whose rates are set.
        T_max: How many steps the fall takes. After that the rate rises again.
        eta_min: The lowest rate.
        last_epoch: The number of the last step that was taken, for resuming. -1 starts afresh.

    Example:
        >>> import tshim as torch
        >>> optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
        >>> scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=3)
        >>> for epoch in range(3):
        ...     optimizer.step()
        ...     scheduler.step()
        ...     print(round(scheduler.get_last_lr()[0], 2))
        0.75
        0.25
        0.0
    """

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return 1 + math.cos(math.pi * epoch / self.T_max)

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        rates, epoch, floor = read(self.optimizer, "lr"), self.last_epoch, self.eta_min
        if self._is_initial:
            return rates
        if self._step_count == 1 and epoch > 0:
            return self._get_closed_form_lr()
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # no ratio leads up from the floor
            rise = 1 - math.cos(math.pi / self.T_max)
            return [rate + (base - floor) * rise / 2 for rate, base in zip(rates, self.base_lrs, strict=True)]
        return [self._height(epoch) / self._height(epoch - 1) * (rate - floor) + floor for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        return [self.eta_min + (base - self.eta_min) * self._height(self.last_epoch) / 2 for base in self.base_lrs]
