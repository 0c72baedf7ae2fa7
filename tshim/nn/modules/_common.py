"""What most layers do alike: describe their settings, and make and initialise their parameters."""

import math
from collections.abc import Callable
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn import init
from tshim.nn.parameter import Parameter


def settings(module: Any, *names: str, bare: int = 0, **defaults: Any) -> str:
    """List the named attributes, the first `bare` without their names, then those that differ from `defaults`."""
    changed = [name for name, default in defaults.items() if getattr(module, name) != default]
    values = [getattr(module, name) for name in (*names, *changed)]
    labels = [""] * bare + [f"{name}=" for name in (*names[bare:], *changed)]
    return ", ".join(f"{label}{value}" for label, value in zip(labels, values, strict=True))


def describe(*names: str, bare: int = 0, **defaults: Any) -> Callable[[Any], str]:
    """Make an `extra_repr` method that lists these settings."""

    def extra_repr(self: Any) -> str:
        return settings(self, *names, bare=bare, **defaults)

    return extra_repr


def new_parameter(*shape: int, device: Any, dtype: Any) -> Parameter:
    """Allocate a parameter, leaving its values for `reset_parameters`."""
    return Parameter(tshim.empty(shape, device=device, dtype=dtype))


def reset_weight_and_bias(weight: Tensor, bias: Tensor | None) -> None:
    """Draw both from U(-k, k) with k = 1/√fan_in, the default of linear and convolution layers."""
    init.kaiming_uniform_(weight, a=math.sqrt(5))
    if bias is not None:
        fan_in = math.prod(weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        init.uniform_(bias, -bound, bound)


def add_scale_and_shift(module: Any, shape: tuple[int, ...], scale: bool, shift: bool, device: Any, dtype: Any) -> None:
    """Give a normalisation layer its `weight` and `bias`. There is never a shift without a scale."""
    for name, wanted in (("weight", scale), ("bias", scale and shift)):
        module.register_parameter(name, new_parameter(*shape, device=device, dtype=dtype) if wanted else None)


def reset_scale_and_shift(module: Any) -> None:
    """Make a normalisation layer's affine map the identity."""
    if module.weight is not None:
        init.ones_(module.weight)
    if module.bias is not None:
        init.zeros_(module.bias)
