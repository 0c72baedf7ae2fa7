"""Zeroing part of a parameter through a mask."""

from collections.abc import Iterable
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn.modules.module import Module
from tshim.nn.utils._hooks import find_hook, take_hook
from tshim.nn.utils._pruning_methods import (
    BasePruningMethod,
    CustomFromMask,
    Identity,
    L1Unstructured,
    LnStructured,
    PruningContainer,
    RandomStructured,
    RandomUnstructured,
    scores_for,
)


def identity(module: Module, name: str) -> Module:
    """Set up pruning with a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: Module, name: str, amount: float) -> Module:
    """Prune random entries among those left."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: Module, name: str, amount: float, importance_scores: Tensor | None = None) -> Module:
    """Prune the smallest entries among those left."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Module, name: str, amount: float, dim: int) -> Module:
    """Prune random channels among those left."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Module, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> Module:
    """Prune the channels of least n-norm among those left."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: Module, name: str, mask: Tensor) -> Module:
    """Prune where the mask is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: Any,
    importance_scores: dict[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several (module, name) tensors as if they were one vector."""
    if not isinstance(parameters, Iterable) or not isinstance(importance_scores, dict | None):
        raise TypeError("global_unstructured() takes an iterable of (module, name), and importance_scores as a dict")
    method = pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f'Only "unstructured" PRUNING_TYPE can be global, got "{method.PRUNING_TYPE}"')
    method._tensor_name = "all"
    targets = [(module, name, getattr(module, name)) for module, name in parameters]
    scores = [scores_for(tensor, (importance_scores or {}).get((module, name))) for module, name, tensor in targets]
    masks = [getattr(module, f"{name}_mask", tshim.ones_like(tensor)) for module, name, tensor in targets]
    joined = (tshim.cat([tensor.reshape(-1) for tensor in tensors]) for tensors in (scores, masks))
    parts = PruningContainer(method).compute_mask(*joined).split([mask.numel() for mask in masks])
    for (module, name, tensor), part in zip(targets, parts, strict=True):
        custom_from_mask(module, name, part.view(tensor.shape))


def remove(module: Module, name: str) -> Module:
    """Make the zeros permanent, and drop the mask and the hook."""
    missing = f"Parameter '{name}' of module {module} has to be pruned before pruning can be removed"
    take_hook(module, BasePruningMethod, missing, _tensor_name=name).remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any module in the tree is being pruned."""
    return any(find_hook(part, BasePruningMethod) is not None for part in module.modules())
