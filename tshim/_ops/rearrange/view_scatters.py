"""Copies of a tensor with one of its views replaced."""

from collections.abc import Callable

from tshim._core.sizes import Shape
from tshim._core.tensor import Tensor
from tshim._registry import aten, composite


def _with_its_storage(self: Tensor) -> Tensor:
    """A copy with the same strides and offset, on a copy of the whole storage."""
    spec, length = self._spec, self._storage.nbytes // self.itemsize
    if spec.expanded or (spec.dense and spec.numel == length):
        return self.clone()
    return self.as_strided((length,), (1,), 0).clone().as_strided(spec.shape, spec.strides, self.storage_offset())


def _replaced(self: Tensor, src: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    copy = _with_its_storage(self)
    part = view(copy)
    if part.shape != src.shape:
        raise RuntimeError(f"src has the shape {list(src.shape)}, and the part that it replaces {list(part.shape)}")
    part.copy_(src)
    return copy


@composite("slice_scatter")
def slice_scatter(self: Tensor, src: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    return _replaced(self, src, lambda copy: aten.slice(copy, dim, start, end, step))


@composite("select_scatter")
def select_scatter(self: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    return _replaced(self, src, lambda copy: copy.select(dim, index))


@composite("diagonal_scatter")
def diagonal_scatter(self: Tensor, src: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    return _replaced(self, src, lambda copy: copy.diagonal(offset, dim1, dim2))


@composite("as_strided_scatter")
def as_strided_scatter(self: Tensor, src: Tensor, size: Shape, stride: Shape, storage_offset: int | None) -> Tensor:
    return _replaced(self, src, lambda copy: copy.as_strided(size, stride, storage_offset))
