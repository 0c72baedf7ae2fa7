"""Functions whose Python arguments differ from their operators'."""

from typing import Any

from tshim._core.tensor import Tensor
from tshim._registry import aten


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut a tensor into a tuple of views of given sizes. `chunk` takes their number instead.

    Args:
        tensor: The tensor.
        split_size_or_sections: The size of each piece, of which the last may be smaller, or a list of sizes that add up
            to the whole.
        dim: The dimension to cut.

    Shape:
        Each piece has the tensor's shape, except in `dim`.

    Example:
        >>> import tshim as torch
        >>> torch.split(torch.arange(5), 2)
        (tensor([0, 1]), tensor([2, 3]), tensor([4]))
        >>> torch.split(torch.arange(5), [1, 4])
        (tensor([0]), tensor([1, 2, 3, 4]))
    """
    return tensor.split(split_size_or_sections, dim)


def nonzero(input: Tensor, *, out: Tensor | None = None, as_tuple: bool = False) -> Any:
    """The int64 indices of the elements that are not zero, in row-major order.

    Args:
        input: The tensor, often a boolean mask.
        out: A tensor to write the result into.
        as_tuple: Give one vector for each dimension, ready to index with.

    Shape:
        (count, input.ndim), or with `as_tuple` that many tensors of shape (count,)

    Example:
        >>> import tshim as torch
        >>> torch.nonzero(torch.tensor([[0, 7], [8, 0]]))
        tensor([[0, 1],
                [1, 0]])
    """
    if as_tuple and out is not None:
        raise RuntimeError("nonzero does not support the out kwarg when as_tuple is True")
    return aten.nonzero_numpy(input) if as_tuple else aten.nonzero(input, out=out)


def numel(input: Tensor) -> int:
    """The number of elements."""
    return aten.numel(input)
