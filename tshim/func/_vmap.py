"""Running a function of one sample on a whole batch.

This is also `_functorch.vmap`. tensordict replaces `_process_batched_inputs`, `_create_batched_inputs` and
`_unwrap_batched` there, to map over the batch dimensions of its containers, so they have PyTorch's signatures.
"""

import functools
from collections.abc import Callable
from typing import Any

from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._dispatch.vmap import VMAP
from tshim._execute.draws import Draws
from tshim._registry import aten
from tshim._tape import batches
from tshim._tape.batches import Level, levels_of
from tshim._tape.transforms import Transform, TransformType
from tshim.utils._pytree import TreeSpec, _broadcast_to_and_flatten, tree_flatten, tree_unflatten

Dims = list[int | None]


class _Call(Transform):
    """One call of the mapped function, with each input and the samples that stand for it."""

    def __init__(self, size: int, randomness: str) -> None:
        super().__init__(TransformType.Vmap)
        self.batch = Level(size, randomness)
        self.inputs: list[tuple[Tensor, Tensor]] = []


def _call_at(vmap_level: int) -> _Call:
    for each in state.transforms:
        if isinstance(each, _Call) and each.batch.start == vmap_level:
            return each
    raise RuntimeError(f"no open vmap has the level {vmap_level}")


def _get_name(func: Callable[..., Any]) -> str:
    return getattr(func, "__name__", None) or repr(func)


def _for_each_leaf(dims: Any, structure: TreeSpec, what: str) -> Dims:
    found = _broadcast_to_and_flatten(dims, structure)
    if found is None or not all(dim is None or type(dim) is int for dim in found):
        raise ValueError(f"vmap: {what}={dims} is not compatible with the structure {structure}")
    return found


def _size_along(value: Any, dim: int) -> int:
    if not isinstance(value, Tensor):
        raise ValueError(f"vmap: cannot map over a {type(value).__name__}: give it in_dim=None")
    if not -value.ndim <= dim < value.ndim:
        raise ValueError(f"vmap: got in_dim={dim} for an input of dimensionality {value.ndim}")
    return value.size(dim)


def _add_batch_dim(tensor: Tensor, in_dim: int, vmap_level: int) -> Tensor:
    call, whole = _call_at(vmap_level), tensor.movedim(in_dim, 0) if in_dim else tensor
    samples = batches.hide(whole, call.batch)
    call.inputs.append((whole, samples))
    return samples


def _remove_batch_dim(tensor: Tensor, vmap_level: int, batch_size: int, out_dim: int) -> Tensor:
    stacked = batches.reveal(tensor, _call_at(vmap_level).batch)
    return stacked.movedim(0, out_dim) if out_dim else stacked


def _maybe_remove_batch_dim(
    name: str, batched_output: Any, vmap_level: int, batch_size: int, out_dim: int | None
) -> Any:
    is_tensor = isinstance(batched_output, Tensor)
    if out_dim is None:
        if is_tensor and _call_at(vmap_level).batch in levels_of(batched_output):
            raise ValueError(f"vmap: an output of {name} with out_dim=None must be the same for all samples")
        return batched_output
    if not is_tensor:
        raise ValueError(f"vmap: {name} must only return Tensors, got type {type(batched_output).__name__}")
    return _remove_batch_dim(batched_output, vmap_level, batch_size, out_dim)


def _process_batched_inputs(
    in_dims: Any, args: tuple[Any, ...], func: Callable[..., Any]
) -> tuple[int, Dims, list[Any], TreeSpec]:
    leaves, structure = tree_flatten(args)
    dims = _for_each_leaf(in_dims, structure, "in_dims")
    sizes = [_size_along(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True) if dim is not None]
    if len(set(sizes)) != 1:
        raise ValueError(f"vmap: Expected at least one mapped tensor, and all of one size, but got sizes {sizes}")
    return sizes[0], dims, leaves, structure


def _create_batched_inputs(flat_in_dims: Dims, flat_args: list[Any], vmap_level: int, args_spec: TreeSpec) -> Any:
    pairs = zip(flat_args, flat_in_dims, strict=True)
    return tree_unflatten([v if dim is None else _add_batch_dim(v, dim, vmap_level) for v, dim in pairs], args_spec)


def _output_dims(out_dims: Any, structure: TreeSpec) -> Dims:
    is_single = structure.is_leaf() and isinstance(out_dims, tuple) and len(out_dims) == 1
    return _for_each_leaf(out_dims[0] if is_single else out_dims, structure, "out_dims")


def _unwrap_batched(
    batched_outputs: Any, out_dims: Any, vmap_level: int, batch_size: int, func: Callable[..., Any]
) -> Any:
    leaves, structure = tree_flatten(batched_outputs)
    name, pairs = _get_name(func), zip(leaves, _output_dims(out_dims, structure), strict=True)
    stacked = [_maybe_remove_batch_dim(name, leaf, vmap_level, batch_size, dim) for leaf, dim in pairs]
    return tree_unflatten(stacked, structure)


def _joined(chunks: list[Any], out_dims: Any) -> Any:
    flat = [tree_flatten(chunk) for chunk in chunks]
    structure, columns = flat[0][1], zip(*(leaves for leaves, _ in flat), strict=True)
    pairs = zip(columns, _output_dims(out_dims, structure), strict=True)
    return tree_unflatten([parts[0] if dim is None else aten.cat(parts, dim) for parts, dim in pairs], structure)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Turn a function of one sample into a function of a batch, with no Python loop.

    Formula:
        vmap(func)(x) = stack([func(sample) for sample in x])

    Args:
        func: Takes tensors, and returns one or several. It cannot read their values, as `.item()` does.
        in_dims: The batch's dimension in every argument, or a tuple with one for each. None shares that argument.
        out_dims: Where the batch's dimension goes in the results.
        randomness: Whether samples draw the "same" or "different" numbers. With "error", a draw raises.
        chunk_size: The most samples to compute at once.

    Shape:
        If func maps (...) to (***), the result maps (N, ...) to (N, ***).

    Example:
        >>> import tshim as torch
        >>> rows = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> torch.vmap(torch.dot, in_dims=(0, None))(rows, torch.tensor([1.0, 10.0]))
        tensor([21., 43.])
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"Only allowed values for randomness are 'error', 'different', or 'same'. Got {randomness}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size should be None or greater than 0. (got {chunk_size})")

    def run(size: int, dims: Dims, leaves: list[Any], structure: TreeSpec, kwargs: dict[str, Any]) -> Any:
        call = _Call(size, randomness)
        # No two calls share a number, since libraries keep the samples that they have made for one.
        level, number = call.batch, call.batch.start
        with call:
            with VMAP.using((*state.levels, level)):
                outputs = func(*_create_batched_inputs(dims, leaves, number, structure), **kwargs)
                for whole, samples in call.inputs:
                    if samples._version:
                        whole.copy_(batches.reveal(samples, level))  # the function wrote to its argument
            return _unwrap_batched(outputs, out_dims, number, size, func)

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        size, dims, leaves, structure = _process_batched_inputs(in_dims, args, func)
        if chunk_size is None or chunk_size >= size:
            return run(size, dims, leaves, structure, kwargs)
        chunks, draws = [], Draws.of(leaves) if randomness == "same" else None
        for start in range(0, size, chunk_size):
            if draws is not None:
                draws.restore()
            count = min(chunk_size, size - start)
            part = [v if dim is None else v.narrow(dim, start, count) for v, dim in zip(leaves, dims, strict=True)]
            chunks.append(run(count, dims, part, structure, kwargs))
        return _joined(chunks, out_dims)

    return mapped
