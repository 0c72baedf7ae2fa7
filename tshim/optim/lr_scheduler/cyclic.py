"""Schedules that rise and fall."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tshim.optim.lr_scheduler.base import Group, LRScheduler, _warn_get_lr_called_within_step, checked, per_group, write
from tshim.optim.lr_scheduler.lambdas import callable_state
from tshim.optim.optimizer import Optimizer

PerGroup = float | Sequence[float]


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"Expected positive integer {name}, but got {value}")


class _WithMomentum(LRScheduler):
    """Moves the momentum, or Adam's first beta, against the rate."""

    def _start_momentum(self, optimizer: Optimizer, base: PerGroup, peak: PerGroup, fresh: bool) -> tuple[Any, Any]:
        self.use_beta1 = "betas" in optimizer.defaults
        if not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError("optimizer must support momentum or beta1, unless cycle_momentum=False")
        lows, highs = per_group(optimizer, "base_momentum", base), per_group(optimizer, "max_momentum", peak)
        for group, low, high in zip(optimizer.param_groups if fresh else (), lows, highs, strict=False):
            self._set_momentum(group, high)
            group.update(max_momentum=high, base_momentum=low)
        return lows, highs

    def _set_momentum(self, group: Group, value: float) -> None:
        if self.use_beta1:
            group["betas"] = (value, *group["betas"][1:])
        else:
            group["momentum"] = value


class CyclicLR(_WithMomentum):
    """Moves the rate between two bounds in a triangle wave, whose height may shrink."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        base_lrs = per_group(checked(optimizer), "base_lr", base_lr)
        if scale_fn is None:
            if mode not in ("triangular", "triangular2", "exp_range"):
                raise ValueError(f"mode is invalid and scale_fn is None: got {mode!r}")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs, strict=True):
                write(group, "lr", rate)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode, self._scale_fn_custom = mode, gamma, scale_mode, scale_fn
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            bounds = self._start_momentum(optimizer, base_momentum, max_momentum, fresh=last_epoch == -1)
            self.base_momentums, self.max_momentums = bounds
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """Return the wave's relative height at a cycle or iteration."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self._exp_range_scale_fn(self.gamma, x)
        return self._triangular2_scale_fn(x) if self.mode == "triangular2" else self._triangular_scale_fn(x)

    # PyTorch's pickles name these three.
    @staticmethod
    def _triangular_scale_fn(x: float) -> float:
        return 1.0

    @staticmethod
    def _triangular2_scale_fn(x: float) -> float:
        return 0.5 ** (x - 1)

    @staticmethod
    def _exp_range_scale_fn(gamma: float, x: float) -> float:
        return gamma**x

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        progress = 1 + self.last_epoch / self.total_size
        cycle = math.floor(progress)
        phase = progress - cycle
        wave = phase / self.step_ratio if phase <= self.step_ratio else (phase - 1) / (self.step_ratio - 1)
        height = self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(
                self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=True
            ):
                self._set_momentum(group, high - (high - low) * wave * height)
        return [low + (high - low) * wave * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": callable_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["_scale_fn_custom"] is not None:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})


def _phase(end_step: float, lr: tuple[str, str], momentum: tuple[str, str]) -> dict[str, Any]:
    """A stretch of the cycle, naming the group settings that it runs between."""
    rates = {"start_lr": f"{lr[0]}_lr", "end_lr": f"{lr[1]}_lr"}
    momenta = {"start_momentum": f"{momentum[0]}_momentum", "end_momentum": f"{momentum[1]}_momentum"}
    return {"end_step": end_step} | rates | momenta


class OneCycleLR(_WithMomentum):
    """Raises the learning rate to `max_lr` once, then lowers it far below where it began.

    Call its `step()` after every batch. It replaces the optimizer's own rate.

    Formula:
        lr goes from max_lr / div_factor up to max_lr, and down to max_lr / (div_factor * final_div_factor)

    Args:
        optimizer: The optimizer whose rates are set.
        max_lr: The peak, or a list with one for each parameter group.
        total_steps: The length of the cycle. Stepping past it raises.
        epochs, steps_per_epoch: In place of `total_steps`, which is then their product.
        pct_start: The share of the cycle that is spent rising.
        anneal_strategy: The curve of each phase: "cos" or "linear".
        cycle_momentum: Move the momentum, or Adam's first beta, opposite to the rate.
        base_momentum, max_momentum: The momentum at the peak, and at both ends.
        div_factor: The peak over the first rate.
        final_div_factor: The first rate over the last.
        three_phase: Fall back to the first rate as fast as it rose, and only then to the last.
        last_epoch: The number of the last step that was taken, for resuming. -1 starts afresh.

    Example:
        >>> import tshim as torch
        >>> optimizer = torch.optim.SGD([torch.zeros(1)], momentum=0.9)
        >>> scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=1.0, total_steps=10)
        >>> for batch in range(4):
        ...     print(round(scheduler.get_last_lr()[0], 2))
        ...     optimizer.step()
        ...     scheduler.step()
        0.04
        0.52
        1.0
        0.95
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        peaks = per_group(checked(optimizer), "max_lr", max_lr)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("You must define either total_steps OR (epochs AND steps_per_epoch)")
            _check_count("epochs", epochs)
            _check_count("steps_per_epoch", steps_per_epoch)
            total_steps = epochs * steps_per_epoch
        _check_count("total_steps", total_steps)
        if not isinstance(pct_start, float) or not 0 <= pct_start <= 1:
            raise ValueError(f"Expected float between 0 and 1 pct_start, but got {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be one of 'cos' or 'linear', got {anneal_strategy!r}")
        self.total_steps, self._anneal_func_type, self.cycle_momentum = total_steps, anneal_strategy, cycle_momentum
        phases = self._schedule_phases = [_phase(pct_start * total_steps - 1, ("initial", "max"), ("max", "base"))]
        if three_phase:
            phases.append(_phase(2 * pct_start * total_steps - 2, ("max", "initial"), ("base", "max")))
            phases.append(_phase(total_steps - 1, ("initial", "min"), ("max", "max")))
        else:
            phases.append(_phase(total_steps - 1, ("max", "min"), ("base", "max")))
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group.update(initial_lr=peak / div_factor, max_lr=peak, min_lr=peak / div_factor / final_div_factor)
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, fresh=last_epoch == -1)
        super().__init__(optimizer, last_epoch)

    def _anneal_func(self, start: float, end: float, pct: float) -> float:
        # Old pickles and state dicts hold one of the two functions below, by its name.
        chosen = vars(self).get("anneal_func") or getattr(self, f"_annealing_{self._anneal_func_type}")
        return chosen(start, end, pct)

    @staticmethod
    def _annealing_linear(start: float, end: float, pct: float) -> float:
        return start + (end - start) * pct

    @staticmethod
    def _annealing_cos(start: float, end: float, pct: float) -> float:
        return end + (start - end) / 2 * (1 + math.cos(math.pi * pct))

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        step, phases = self.last_epoch, self._schedule_phases
        if step > self.total_steps:
            raise ValueError(f"Tried to step {step} times, but total_steps is {self.total_steps}")
        index = next((i for i, phase in enumerate(phases) if step <= phase["end_step"]), len(phases) - 1)
        phase, began = phases[index], phases[index - 1]["end_step"] if index else 0
        done = (step - began) / (phase["end_step"] - began)

        def annealed(group: Group, setting: str) -> float:
            return self._anneal_func(group[phase[f"start_{setting}"]], group[phase[f"end_{setting}"]], done)

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            self._set_momentum(group, annealed(group, "momentum"))
        return [annealed(group, "lr") for group in self.optimizer.param_groups]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate along half a cosine and starts again, each time `T_mult` times more slowly."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _check_count("T_0", T_0)
        _check_count("T_mult", T_mult)
        if not isinstance(eta_min, int | float):
            raise ValueError(f"Expected float or int eta_min, but got {eta_min!r}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        height = 1 + math.cos(math.pi * self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height / 2 for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Advance by one epoch, or go to a given one, which may be fractional."""
        if epoch is None and self.last_epoch >= 0:
            epoch = self.last_epoch + 1
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = epoch or 0
            self._seek(epoch)
        self.last_epoch = math.floor(epoch)
        self._set_rates(self.get_lr)

    def _seek(self, epoch: float) -> None:
        if epoch < 0:
            raise ValueError(f"Expected non-negative epoch, but got {epoch}")
        if self.T_mult == 1:
            self.T_cur, self.T_i = epoch % self.T_0, self.T_0
            return
        # The periods form a geometric series.
        restarts = int(math.log(epoch / self.T_0 * (self.T_mult - 1) + 1, self.T_mult))
        self.T_i = self.T_0 * self.T_mult**restarts
        self.T_cur = epoch - (self.T_i - self.T_0) // (self.T_mult - 1)
