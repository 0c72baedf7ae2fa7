"""Dynamic loss scaling, which keeps small float16 gradients from rounding to zero."""

import collections
import enum
import warnings
from collections.abc import Iterable
from typing import Any

import tshim
from tshim import Tensor
from tshim._core import faults
from tshim._core.device import available
from tshim._registry import aten

__all__ = ["GradScaler", "OptState"]


class OptState(enum.Enum):
    """How far an optimizer has come since the last `update`."""

    READY, UNSCALED, STEPPED = range(3)


def _no_progress() -> dict[str, Any]:
    return {"stage": OptState.READY, "found_inf_per_device": {}}


def _step_if_finite(optimizer: Any, flags: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An optimizer made with `fused=True` reads the flag on its device, so the host does not wait."""
    if len(flags) > 1 or not getattr(optimizer, "_step_supports_amp_scaling", False):
        return None if any(flag.item() for flag in flags) else optimizer.step(*args, **kwargs)
    optimizer.grad_scale, optimizer.found_inf = None, flags[0]
    try:
        return optimizer.step(*args, **kwargs)
    finally:
        del optimizer.grad_scale, optimizer.found_inf


class GradScaler:
    """Enlarges the loss so that small float16 gradients do not round to zero, and undoes that before the step.

    Each iteration calls `scale(loss).backward()`, `step(optimizer)` and `update()`. A step whose gradients are not
    finite is skipped. To clip gradients, call `unscale_(optimizer)` first.

    Args:
        device: The type of device. If "cuda" is not available, it warns and is disabled.
        init_scale: The first factor.
        growth_factor: Multiplies the scale after `growth_interval` good steps in a row.
        backoff_factor: Multiplies the scale after a skipped step.
        growth_interval: How many good steps that takes.
        enabled: If False, nothing is scaled and `step` just steps.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.Parameter(torch.ones(2))
        >>> optimizer, scaler = torch.optim.SGD([weight], lr=0.1), torch.amp.GradScaler("cpu")
        >>> scaler.scale(weight.sum()).backward()
        >>> scaler.step(optimizer)
        >>> scaler.update()
        >>> weight.detach()
        tensor([0.9000, 0.9000])
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not available("cuda"):
            warnings.warn("GradScaler was asked for 'cuda', which is not available. Disabling it.", stacklevel=2)
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError(f"expected backoff_factor < 1 < growth_factor, got {backoff_factor}, {growth_factor}")
        # Training libraries read these attributes by PyTorch's names.
        self._device, self._enabled, self._growth_interval = device, enabled, growth_interval
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._init_scale, self._init_growth_tracker = init_scale, 0
        # The two tensors are made on the device of the first loss.
        self._scale: Any = None
        self._growth_tracker: Any = None
        self._per_optimizer_states: dict[int, dict[str, Any]] = collections.defaultdict(_no_progress)

    def _lazy_init_scale_growth_tracker(self, dev: Any) -> None:
        self._scale = tshim.full((), self._init_scale, dtype=tshim.float32, device=dev)
        self._growth_tracker = tshim.full((), self._init_growth_tracker, dtype=tshim.int32, device=dev)

    def _require_scale(self, method: str) -> None:
        if self._scale is None:
            raise AssertionError(f"Attempted {method} but _scale is None: call scaler.scale(loss) before it")

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of a collection of them, times the current scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            if self._scale is None:
                self._lazy_init_scale_growth_tracker(outputs.device)
            return outputs * self._scale.to(outputs.device)
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"only tensors and iterables of them can be scaled, not {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def _unscale_grads_(
        self, optimizer: Any, inv_scale: Tensor, found_inf: Tensor, allow_fp16: bool
    ) -> dict[Any, Tensor]:
        by_device = collections.defaultdict(list)
        for group in optimizer.param_groups:
            for grad in (param.grad for param in group["params"] if param.grad is not None):
                if grad.dtype is tshim.float16 and not allow_fp16:
                    raise ValueError("Attempting to unscale FP16 gradients. Keep the parameters in float32.")
                by_device[grad.device].append(grad)
        flags = {device: found_inf.to(device, copy=True) for device in by_device}
        with tshim.no_grad():
            for device, grads in by_device.items():
                aten._amp_foreach_non_finite_check_and_unscale_(grads, flags[device], inv_scale.to(device))
        return flags

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now, so that they can be clipped or read before `step`."""
        if not self._enabled:
            return
        self._require_scale("unscale_")
        progress = self._per_optimizer_states[id(optimizer)]
        if progress["stage"] is not OptState.READY:
            earlier = "step()" if progress["stage"] is OptState.STEPPED else "unscale_()"
            raise RuntimeError(f"{earlier} has already been called on this optimizer: call update() before unscale_()")
        inverse = self._scale.double().reciprocal().float()
        flags = self._unscale_grads_(optimizer, inverse, tshim.zeros_like(self._scale), False)
        progress.update(stage=OptState.UNSCALED, found_inf_per_device=flags)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if that is still to do. If all are finite, return `optimizer.step(...)`."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("an enabled GradScaler cannot step with a closure, whose gradients it would not see")
        self._require_scale("step")
        progress = self._per_optimizer_states[id(optimizer)]
        if progress["stage"] is OptState.STEPPED:
            raise RuntimeError("step() has already been called on this optimizer: call update() first")
        if progress["stage"] is OptState.READY:
            self.unscale_(optimizer)
        flags = progress["found_inf_per_device"].values()
        if not flags:
            raise AssertionError("No inf checks were recorded: none of this optimizer's parameters has a gradient")
        try:
            result = _step_if_finite(optimizer, list(flags), args, kwargs)
        except Exception as error:
            # On the CPU this iteration would have ended before unscaling, and the next one must still unscale.
            if faults.is_late(error):
                del self._per_optimizer_states[id(optimizer)]
            raise
        progress["stage"] = OptState.STEPPED
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End the iteration, and choose the next scale or take the one given."""
        if not self._enabled:
            return
        self._require_scale("update")
        if new_scale is None:
            states = self._per_optimizer_states.values()
            flags = [flag.to(self._scale.device) for each in states for flag in each["found_inf_per_device"].values()]
            if not flags:
                raise AssertionError("No inf checks were recorded: call step() before update()")
            rule = self._growth_factor, self._backoff_factor, self._growth_interval
            aten._amp_update_scale_(self._scale, self._growth_tracker, sum(flags[1:], flags[0]), *rule)
        elif not isinstance(new_scale, Tensor):
            self._scale.fill_(new_scale)
        elif new_scale.numel() != 1 or new_scale.requires_grad:
            raise AssertionError("new_scale must be a number, or a 1-element tensor that does not require grad")
        else:
            self._scale.copy_(new_scale.reshape(()))
        self._per_optimizer_states.clear()

    def _get_scale_async(self) -> Tensor | None:
        return self._scale  # type: ignore[no-any-return]

    def _get_growth_tracker(self) -> int:
        return self._init_growth_tracker if self._growth_tracker is None else int(self._growth_tracker)

    def _found_inf_per_device(self, optimizer: Any) -> dict[Any, Tensor]:
        return self._per_optimizer_states[id(optimizer)]["found_inf_per_device"]  # type: ignore[no-any-return]

    def get_scale(self) -> float:
        """The current scale, which is 1 when scaling is off."""
        if not self._enabled:
            return 1.0
        return self._init_scale if self._scale is None else float(self._scale)

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def is_enabled(self) -> bool:
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        """The scale and its rule as Python numbers. It is empty when scaling is off."""
        if not self._enabled:
            return {}
        rule = {name: getattr(self, f"_{name}") for name in _RULE}
        return {"scale": self.get_scale(), **rule, "_growth_tracker": self._get_growth_tracker()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a `state_dict`. Nothing happens when scaling is off."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("this state dict is empty: it came from a GradScaler that was disabled")
        vars(self).update({f"_{name}": state_dict[name] for name in _RULE})
        self._init_scale, self._init_growth_tracker = state_dict["scale"], state_dict["_growth_tracker"]
        if self._scale is not None:
            self._lazy_init_scale_growth_tracker(self._scale.device)

    def __getstate__(self) -> dict[str, Any]:
        if self._per_optimizer_states:
            raise AssertionError("a GradScaler can only be pickled between iterations, after update()")
        numbers = {"_init_scale": self.get_scale(), "_init_growth_tracker": self._get_growth_tracker()}
        return vars(self) | numbers | {"_scale": None, "_growth_tracker": None}


_RULE = ("growth_factor", "backoff_factor", "growth_interval")
