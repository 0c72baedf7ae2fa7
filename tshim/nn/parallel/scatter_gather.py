"""Dividing nested inputs among devices, and joining the outputs."""

from collections.abc import Sequence
from typing import Any

import tshim
from tshim._core.device import CPU, device
from tshim._core.tensor import Tensor
from tshim._devices import locate

__all__ = ["gather", "scatter", "scatter_kwargs"]

Target = int | str | device


def _device(target: Target) -> device:
    return CPU if target == -1 else locate(None, target)


def _is_namedtuple(obj: Any) -> bool:
    return isinstance(obj, tuple) and hasattr(obj, "_fields") and hasattr(obj, "_asdict")


is_namedtuple = _is_namedtuple


def _like(model: Any, items: Any) -> Any:
    return type(model)(*items) if _is_namedtuple(model) else type(model)(items)


def scatter(inputs: Any, target_gpus: Sequence[Target], dim: int = 0) -> Any:
    """For each device, `inputs` with one chunk of each tensor. Other values are shared, and -1 is the CPU."""
    if isinstance(inputs, Tensor):
        chunks = inputs.chunk(len(target_gpus), dim)
        return tuple(chunk.to(_device(target)) for chunk, target in zip(chunks, target_gpus, strict=False))
    if not isinstance(inputs, tuple | list | dict) or not inputs:
        return [inputs] * len(target_gpus)
    items = inputs.items() if isinstance(inputs, dict) else inputs
    return [_like(inputs, part) for part in zip(*(scatter(item, target_gpus, dim) for item in items), strict=False)]


def scatter_kwargs(
    inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, target_gpus: Sequence[Target], dim: int = 0
) -> tuple[tuple[Any, ...], tuple[dict[str, Any], ...]]:
    """`scatter` of a call's arguments: as many tuples as dicts."""
    tuples, dicts = (list(scatter(each, target_gpus, dim)) if each else [] for each in (inputs, kwargs))
    count = max(len(tuples), len(dicts))
    return (*tuples, *[()] * (count - len(tuples))), (*dicts, *({} for _ in range(count - len(dicts))))


def gather(outputs: Sequence[Any], target_device: Target, dim: int = 0) -> Any:
    """Outputs of one structure as one, whose tensors are concatenated on a device. Scalars become a vector."""
    first = outputs[0]
    if isinstance(first, Tensor):
        moved = [each.to(_device(target_device)) for each in outputs]
        return tshim.cat(moved, dim) if first.ndim else tshim.stack(moved)
    if first is None:
        return None
    if isinstance(first, dict):
        if any(len(each) != len(first) for each in outputs):
            raise ValueError("All dicts must have the same number of keys")
        return _like(first, [(key, gather([each[key] for each in outputs], target_device, dim)) for key in first])
    return _like(first, [gather(parts, target_device, dim) for parts in zip(*outputs, strict=True)])
