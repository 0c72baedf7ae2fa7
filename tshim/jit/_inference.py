"""Inputs for a scripted module that was never called, from the first layer that it has."""

from collections.abc import Iterator
from typing import Any

from tshim import nn
from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim.nn.modules.conv import _ConvNd

# A convolution takes any size of image, but a Linear further on may not. The usual sizes are tried in turn.
_SIDES = {1: (32, 128, 1024, 16000), 2: (32, 28, 64, 224), 3: (16, 32)}
_NAMES = ("depth", "height", "width")


def guesses(module: nn.Module) -> Iterator[tuple[Tensor, list[str | None]]]:
    """Inputs that the first layer with weights would take, each with the symbols of its free dimensions."""
    first: Any = next((m for m in module.modules() if m._parameters and not _passes_shape_on(m)), None)
    if isinstance(first, nn.Linear):
        yield aten.ones(2, first.in_features, dtype=first.weight.dtype, device=first.weight.device), ["batch", None]
    elif isinstance(first, _ConvNd):
        count = len(first.kernel_size)
        for side in _SIDES[count]:
            shape = (2, first.in_channels, *[side] * count)
            free = ["batch", None, *(_NAMES[-count:] if count > 1 else ["length"])]
            yield aten.ones(shape, dtype=first.weight.dtype, device=first.weight.device), free


def _passes_shape_on(module: nn.Module) -> bool:
    """Whether to look past this module: a norm, or one whose own parameters sit beside its layers."""
    norms = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)
    return isinstance(module, norms) or (bool(module._modules) and not isinstance(module, (nn.Linear, _ConvNd)))
