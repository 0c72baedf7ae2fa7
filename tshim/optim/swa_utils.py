"""Averaging a model's weights over training: stochastic weight averaging, and exponential moving averages."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import tshim
from tshim import Tensor
from tshim.nn import Module
from tshim.nn.modules.batchnorm import _BatchNorm
from tshim.optim.lr_scheduler.base import LRScheduler, _warn_get_lr_called_within_step, checked, per_group, read
from tshim.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Both take the averages, the model's current values, and the number of models averaged so far.
Average = Callable[[Tensor, Tensor, Any], Tensor]
AverageInPlace = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """Return an `avg_fn` that keeps the fraction `decay` of the average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"Invalid decay value {decay}: it must be between 0 and 1")
    return tshim.no_grad()(lambda average, current, count: decay * average + (1 - decay) * current)  # type: ignore


def get_swa_avg_fn() -> Average:
    """Return an `avg_fn` that weighs all models equally."""
    return tshim.no_grad()(lambda average, current, count: average + (current - average) / (count + 1))  # type: ignore


def _for_lists(one: Average, weight: Callable[[Any], Any]) -> AverageInPlace:
    def update(averages: Sequence[Tensor], currents: Sequence[Tensor], count: Any) -> None:
        with tshim.no_grad():
            if averages[0].is_floating_point() or averages[0].is_complex():
                share = weight(count)
                if isinstance(share, Tensor):
                    share = [share.to(averages[0].dtype)] * len(averages)
                tshim._foreach_lerp_(averages, currents, share)
            else:
                tshim._foreach_copy_(averages, [one(*pair, count) for pair in zip(averages, currents, strict=True)])

    return update


def get_ema_multi_avg_fn(decay: float = 0.999) -> AverageInPlace:
    """Return a `multi_avg_fn` that keeps the fraction `decay` of the average."""
    return _for_lists(get_ema_avg_fn(decay), lambda count: 1 - decay)


def get_swa_multi_avg_fn() -> AverageInPlace:
    """Return a `multi_avg_fn` that weighs all models equally."""
    return _for_lists(
        get_swa_avg_fn(), lambda count: 1 / ((count.double() if isinstance(count, Tensor) else count) + 1)
    )


class AveragedModel(Module):
    """A copy of a model, in `module`, whose parameters average those that `update_parameters` is shown.

    The average is the plain mean, unless `avg_fn` or `multi_avg_fn` gives another. Buffers are averaged too with
    `use_buffers`, and copied otherwise.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: AverageInPlace | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("Only one of avg_fn and multi_avg_fn should be provided")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", tshim.zeros((), dtype=tshim.int64, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run the averaged model."""
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take the model's current values into the average."""
        averaged: list[tuple[Tensor, Tensor]] = list(zip(self.module.parameters(), model.parameters(), strict=False))
        copied = list(zip(self.module.buffers(), model.buffers(), strict=False))
        if self.use_buffers:
            averaged, copied = averaged + copied, []
        if self.n_averaged == 0:
            averaged, copied = [], averaged + copied
        with tshim.no_grad():
            for averages, currents in _by_kind(averaged):
                count = self.n_averaged.to(averages[0].device)
                if self.avg_fn is None:
                    (self.multi_avg_fn or get_swa_multi_avg_fn())(averages, currents, count)
                else:
                    pairs = zip(averages, currents, strict=True)
                    tshim._foreach_copy_(averages, [self.avg_fn(*pair, count) for pair in pairs])
            for averages, currents in _by_kind(copied):
                tshim._foreach_copy_(averages, currents)
            self.n_averaged.add_(1)


def _by_kind(pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterable[tuple[list[Tensor], list[Tensor]]]:
    groups: dict[Any, tuple[list[Tensor], list[Tensor]]] = {}
    for average, current in pairs:
        averages, currents = groups.setdefault((average.device, average.dtype), ([], []))
        averages.append(average.detach())
        currents.append(current.detach().to(average.device))
    return groups.values()


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Recompute the running statistics of batch normalisation, as the mean over one pass through the data."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    training = model.training
    try:
        with tshim.no_grad():
            for layer in momenta:
                layer.reset_running_stats()
                layer.momentum = None
            model.train()
            for batch in loader:
                inputs = batch[0] if isinstance(batch, list | tuple) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(training)


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` over `anneal_epochs`, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float,
        anneal_epochs: int = 10,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        last_epoch: int = -1,
    ) -> None:
        targets = per_group(checked(optimizer), "swa_lr", swa_lr)
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be equal or greater than 0, got {anneal_epochs}")
        for group, target in zip(optimizer.param_groups, targets, strict=True):
            group["swa_lr"] = target
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def anneal_func(self, t: float) -> float:
        """Return the share of the way to `swa_lr` that is covered after this share of the annealing epochs."""
        return t if self._anneal_strategy == "linear" else (1 - math.cos(math.pi * t)) / 2

    def _remaining(self, step: int) -> float:
        return 1 - self.anneal_func(min(max(step / self.anneal_epochs, 0), 1)) if self.anneal_epochs else 0

    def get_lr(self) -> list[Any]:
        _warn_get_lr_called_within_step(self)
        before, now = self._remaining(self._step_count - 2), self._remaining(self._step_count - 1)
        pairs = zip(read(self.optimizer, "lr"), read(self.optimizer, "swa_lr"), strict=True)
        return [target + (rate - target) * now / before if before else target for rate, target in pairs]
