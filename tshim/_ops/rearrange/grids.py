"""Giving tensors more dimensions, and pairing up their elements."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.mistakes import warn
from tshim._core.tensor import Tensor, from_host
from tshim._registry import aten, composite


def _define_atleast(ndim: int) -> None:
    def widen(tensor: Tensor) -> Tensor:
        # NumPy's order for new dimensions: two in front, and the third behind.
        for dim in (0, 0, 2)[tensor.ndim : ndim]:
            tensor = tensor.unsqueeze(dim)
        return tensor

    @composite(f"atleast_{ndim}d")
    def atleast(given: Tensor | Sequence[Tensor], /) -> Any:
        return widen(given) if isinstance(given, Tensor) else tuple(map(widen, given))


_define_atleast(1)
_define_atleast(2)
_define_atleast(3)


@composite("broadcast_tensors")
def broadcast_tensors(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    shape = sizes.broadcast(*(tensor.shape for tensor in tensors))
    return tuple(tensor if tensor.shape == shape else tensor.expand(shape) for tensor in tensors)


@composite("meshgrid")
def meshgrid(tensors: Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    if indexing is None:
        warn("torch.meshgrid: pass the indexing argument. It is 'ij' when left out.")
    elif indexing not in ("ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    if not tensors:
        raise RuntimeError("meshgrid expects a non-empty list of tensors")
    if any(t.dtype is not tensors[0].dtype or t.device is not tensors[0].device for t in tensors):
        raise RuntimeError("meshgrid expects all tensors to have the same dtype and device")
    if any(tensor.ndim > 1 for tensor in tensors):
        raise RuntimeError("meshgrid: Expected 0D or 1D tensor in the tensor list")
    dims = list(range(len(tensors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [tensors[dim].numel() for dim in dims]
    return tuple(
        tensor.view([size if other == dim else 1 for other, size in enumerate(shape)]).expand(shape)
        for tensor, dim in zip(tensors, dims, strict=True)
    )


def _check_vector(name: str, tensor: Tensor) -> None:
    if tensor.ndim != 1:
        raise RuntimeError(f"{name}: Expect a 1D vector, but got shape {list(tensor.shape)}")


@composite("cartesian_prod")
def cartesian_prod(tensors: Sequence[Tensor]) -> Tensor:
    for tensor in tensors:
        _check_vector("cartesian_prod", tensor)
    if len(tensors) == 1:
        return tensors[0]
    return aten.stack([grid.flatten() for grid in meshgrid(tensors, "ij")], 1)


@composite("combinations")
def combinations(self: Tensor, r: int, with_replacement: bool) -> Tensor:
    _check_vector("combinations", self)
    if r < 0:
        raise RuntimeError(f"combinations: Expect a non-negative number, but got {r}")
    if r == 0:
        return self.new_empty(0)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    index = np.fromiter(choose(range(len(self)), r), np.dtype((np.int64, (r,))))
    return aten.take(self, from_host(index, self.device))


@composite("_dim_arange")
def dim_arange(like: Tensor, dim: int) -> Tensor:
    return aten.arange(like.size(dim), dtype=dtypes.int64, device=like.device)


@composite("_shape_as_tensor")
def shape_as_tensor(self: Tensor) -> Tensor:
    return from_host(np.array(self.shape, np.int64))
