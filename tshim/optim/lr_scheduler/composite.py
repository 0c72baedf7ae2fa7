"""Schedules made of other schedules."""

import bisect
from collections.abc import Sequence
from typing import Any

from tshim.optim.lr_scheduler.base import LRScheduler, read, write
from tshim.optim.lr_scheduler.plateau import ReduceLROnPlateau
from tshim.optim.optimizer import Optimizer


class _Composite(LRScheduler):
    def _adopt(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} expects at least one scheduler")
        for index, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name}: the scheduler at index {index} has no `optimizer` attribute")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} does not support `ReduceLROnPlateau`, whose step needs a metric")
            optimizer = optimizer or scheduler.optimizer
            if scheduler.optimizer != optimizer:
                raise ValueError(f"{name} expects all schedulers to belong to the same optimizer; {index} does not")
        self._schedulers, self.optimizer = schedulers, schedulers[0].optimizer

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=False):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class SequentialLR(_Composite):
    """Hands over from each scheduler to the next at a milestone."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self._adopt(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedulers need one milestone fewer, but got {len(milestones)}")
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        # Every scheduler took a step when it was built. Only the first should have.
        for group in optimizer.param_groups:
            write(group, "lr", group["initial_lr"])
        self.recursive_undo()
        schedulers[0]._initial_step()
        self._last_lr = schedulers[0].get_last_lr()

    def recursive_undo(self, sched: Any = None) -> None:
        """Take back the epoch that each nested scheduler counted when it was built."""
        scheduler = self if sched is None else sched
        if hasattr(scheduler, "_schedulers"):
            for nested in scheduler._schedulers:
                self.recursive_undo(nested)
        elif hasattr(scheduler, "last_epoch"):
            scheduler.last_epoch -= 1

    def step(self) -> None:  # type: ignore[override]
        """Advance the scheduler whose turn it is."""
        self.last_epoch += 1
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        active = self._schedulers[turn]
        if turn and self._milestones[turn - 1] == self.last_epoch:
            active._update_lr(0)
        else:
            active.step()
        self._last_lr = active.get_last_lr()


class ChainedScheduler(_Composite):
    """Applies several schedulers on each step."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        self._adopt(schedulers, optimizer)
        self._last_lr = read(self.optimizer, "lr")

    def step(self) -> None:  # type: ignore[override]
        """Advance every scheduler, in order."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = read(self.optimizer, "lr")
