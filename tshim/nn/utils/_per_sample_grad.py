"""The gradient of each sample of a batch, from one backward pass."""

import functools
from collections.abc import Callable
from typing import Any

from tshim._core.packages import upward
from tshim._core.tensor import Tensor
from tshim.nn.modules.module import Module
from tshim.utils._pytree import tree_leaves, tree_map_only


def _store(parameter: Any, scale: int, grads: Tensor) -> None:
    earlier = getattr(parameter, "grad_sample", None)
    parameter.grad_sample = grads * scale if earlier is None else earlier + grads * scale


def _copy_for_each(parameter: Tensor, size: int, scale: int) -> Tensor:
    copies = parameter.detach().expand(size, *parameter.shape).requires_grad_()
    copies.register_hook(functools.partial(_store, parameter, scale))
    return copies


def call_for_per_sample_grads(
    module: Module, *, batch_size: int | None = None, loss_reduction: str = "sum", batch_first: bool = True
) -> Callable[..., Any]:
    """A function that calls `module`. Its backward pass fills each parameter's `grad_sample`, and not its `grad`.

    With `loss_reduction="mean"`, the gradients are multiplied by the size of the batch.
    """
    if loss_reduction not in ("sum", "mean"):
        raise RuntimeError(f"Expected loss_reduction argument to be sum or mean, got {loss_reduction}")
    if not isinstance(module, Module):
        raise RuntimeError(f"Module passed must be nn.Module, got {type(module).__name__}")
    if batch_size is not None and (not isinstance(batch_size, int) or batch_size < 1):
        raise RuntimeError(f"Batch size must be None or a positive integer, got {batch_size!r}")
    if any(getattr(parameter, "grad_sample", None) is not None for parameter in module.parameters()):
        raise RuntimeError("A parameter has a grad_sample from an earlier pass: set it to None first")
    dim = 0 if batch_first else 1

    def call(*args: Any, **kwargs: Any) -> Any:
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        sizes = {tensor.shape[dim] for tensor in tensors} if batch_size is None else {batch_size}
        if len(sizes) != 1:
            raise RuntimeError(f"Pass batch_size: the tensors among the arguments have the sizes {sorted(sizes)}")
        (size,) = sizes
        batched = [tensor for tensor in tensors if tensor.ndim > dim and tensor.shape[dim] == size]

        def one(weights: dict[str, Tensor], samples: list[Tensor]) -> Any:
            alone = {id(tensor): sample.unsqueeze(dim) for tensor, sample in zip(batched, samples, strict=True)}
            given = tree_map_only(Tensor, lambda tensor: alone.get(id(tensor), tensor), (args, kwargs))
            result = upward.func.functional_call(module, weights, *given)
            return tree_map_only(Tensor, lambda tensor: tensor.squeeze(dim), result)

        scale = size if loss_reduction == "mean" else 1
        weights = {name: _copy_for_each(p, size, scale) for name, p in module.named_parameters() if p.requires_grad}
        return upward.func.vmap(one, (0, dim), dim, randomness="different")(weights, batched)

    return call
