"""Viewing a model's parameters as one vector."""

from collections.abc import Iterable

import tshim
from tshim import Tensor


def _on_one_device(parameters: Iterable[Tensor]) -> list[Tensor]:
    listed = list(parameters)
    if len({parameter.device for parameter in listed}) > 1:
        raise TypeError("Found two parameters on different devices: one vector cannot hold both")
    return listed


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Flatten and concatenate."""
    return tshim.cat([parameter.view(-1) for parameter in _on_one_device(parameters)])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its stretch of the vector."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"expected torch.Tensor, but got: {type(vec).__name__}")
    rest = vec.detach()
    for parameter in _on_one_device(parameters):
        parameter.data, rest = rest[: parameter.numel()].view(parameter.shape), rest[parameter.numel() :]
