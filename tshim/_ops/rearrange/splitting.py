"""NumPy's ways to split a tensor into views."""

from collections.abc import Sequence

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.sizes import Shape, wrap_dim
from tshim._core.tensor import Tensor
from tshim._registry import aten, composite


@composite("tensor_split")
def tensor_split(self: Tensor, cuts: int | Shape | Tensor, /, dim: int) -> tuple[Tensor, ...]:
    if self.ndim == 0:
        raise RuntimeError("tensor_split expected at least a 1-dimensional tensor, but got a tensor with 0 dims")
    if isinstance(cuts, Tensor):
        if cuts.device is not CPU or cuts.dtype is not dtypes.int64 or cuts.ndim > 1:
            raise RuntimeError("tensor_split: a tensor of indices or sections must be int64, 0-d or 1-d, and on cpu")
        cuts = tuple(cuts.tolist()) if cuts.ndim else int(cuts)
    size = self.shape[wrap_dim(dim, self.ndim)]
    if not isinstance(cuts, tuple):
        if cuts <= 0:
            raise RuntimeError(f"number of sections must be larger than 0, got {cuts}")
        # The first parts are one longer, until the remainder is used up.
        cuts = tuple(part * (size // cuts) + min(part, size % cuts) for part in range(1, cuts))
    return tuple(aten.slice(self, dim, start, end) for start, end in zip((0, *cuts), (*cuts, size), strict=True))


def _split_evenly(name: str, self: Tensor, cuts: int | Shape, dim: int) -> tuple[Tensor, ...]:
    if self.ndim <= dim:
        raise RuntimeError(f"{name} requires a tensor with at least {dim + 1} dimensions, but this has {self.ndim}")
    if not isinstance(cuts, tuple) and (cuts == 0 or self.shape[dim] % cuts):
        raise RuntimeError(f"{name}: dimension {dim} has size {self.shape[dim]}, which is not divisible by {cuts}")
    return tensor_split(self, cuts, dim)


@composite("hsplit")
def hsplit(self: Tensor, cuts: int | Shape, /) -> tuple[Tensor, ...]:
    return _split_evenly("hsplit", self, cuts, int(self.ndim > 1))


@composite("vsplit")
def vsplit(self: Tensor, cuts: int | Shape, /) -> tuple[Tensor, ...]:
    if self.ndim < 2:
        raise RuntimeError(f"vsplit requires a tensor with at least 2 dimensions, but this has {self.ndim}")
    return _split_evenly("vsplit", self, cuts, 0)


@composite("dsplit")
def dsplit(self: Tensor, cuts: int | Shape, /) -> tuple[Tensor, ...]:
    return _split_evenly("dsplit", self, cuts, 2)


@composite("unflatten_dense_tensors")
def unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    parts, start = [], 0
    for tensor in tensors:
        count = tensor.numel()
        parts.append(flat.narrow(0, start, count).view(tensor.shape) if count else flat.new_empty(0))
        start += count
    return tuple(parts)
