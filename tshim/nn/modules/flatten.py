"""Merging and splitting dimensions."""

from typing import Any

from tshim import Tensor
from tshim.nn.modules._common import describe
from tshim.nn.modules.module import Module


class Flatten(Module):
    """Merges a range of dimensions, by default all but the batch. `torch.flatten` merges the batch too.

    Args:
        start_dim, end_dim: The first and the last dimension to merge.

    Shape:
        With the defaults, (N, a, b, ...) -> (N, a * b * ...)

    Example:
        >>> import tshim as torch
        >>> torch.nn.Flatten()(torch.ones(2, 3, 4)).shape
        torch.Size([2, 12])
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)

    extra_repr = describe("start_dim", "end_dim")


class Unflatten(Module):
    """Splits one dimension into several."""

    def __init__(self, dim: int, unflattened_size: Any) -> None:
        super().__init__()
        if not isinstance(unflattened_size, tuple | list) or not all(isinstance(n, int) for n in unflattened_size):
            raise TypeError(f"unflattened_size must be a tuple of ints, got {unflattened_size!r}")
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)

    extra_repr = describe("dim", "unflattened_size")
