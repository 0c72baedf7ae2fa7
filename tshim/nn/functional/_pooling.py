"""Max, average, adaptive, fractional and power-average pooling, and unpooling.

Each kind is written once, in a function that builds it for one, two or three spatial dimensions.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tshim._core.tensor import Tensor
from tshim._registry import aten

Sizes = int | Sequence[int]
# None keeps a dimension's size.
OutputSizes = int | Sequence[int | None]
Pool = Callable[..., Any]

avg_pool2d, avg_pool3d = aten.avg_pool2d, aten.avg_pool3d


def _named(rank: int, function: Pool) -> Pool:
    function.__name__ = function.__qualname__ = function.__name__.replace("Nd", f"{rank}d")
    return function


def _each(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, Iterable) else [value] * rank


def _output_size(input: Tensor, size: OutputSizes, rank: int) -> Any:
    if rank == 1 or not isinstance(size, Sequence):
        return size
    if input.ndim <= len(size):
        raise ValueError(f"Input dimension should be at least {len(size) + 1}, but the input has size {input.shape}")
    return [input.shape[dim] if length is None else length for dim, length in enumerate(size, -len(size))]


def _max_pool(rank: int) -> tuple[Pool, Pool]:
    plain, indexed = getattr(aten, f"max_pool{rank}d"), getattr(aten, f"max_pool{rank}d_with_indices")

    def max_poolNd(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """Shrink each channel to the largest value in each window, over the last one, two or three dimensions.

        Sizes take a number for each of those dimensions, or one for all.

        Formula:
            y[i, j] = max over a, b of padded[i * stride + a * dilation, j * stride + b * dilation], for images

        Args:
            input: Signals, images or volumes.
            kernel_size: The window's size.
            stride: How far the window moves. By default its own size, so that windows do not overlap.
            padding: How much -inf is added at each edge, at most half the window.
            dilation: The distance between a window's elements.
            ceil_mode: Round the output's size up, which keeps a last window that overhangs the edge.
            return_indices: Also return each maximum's position in its flattened channel.

        Shape:
            (N, C, *sizes), where N may be left out.
            Each size becomes (size + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1.

        Example:
            >>> import tshim as torch
            >>> torch.nn.functional.max_pool2d(torch.arange(16.0).view(1, 4, 4), 2)
            tensor([[[ 5.,  7.],
                     [13., 15.]]])
        """
        pool = indexed if return_indices else plain
        return pool(input, kernel_size, () if stride is None else stride, padding, dilation, ceil_mode)

    def max_poolNd_with_indices(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Max pooling that always gives the positions too."""
        return max_poolNd(input, kernel_size, stride, padding, dilation, ceil_mode, True)

    return _named(rank, max_poolNd), _named(rank, max_poolNd_with_indices)


def _adaptive_max_pool(rank: int) -> tuple[Pool, Pool]:
    largest = getattr(aten, f"adaptive_max_pool{rank}d")

    def adaptive_max_poolNd_with_indices(
        input: Tensor, output_size: OutputSizes, return_indices: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Adaptive max pooling that always gives the positions too."""
        return largest(input, _output_size(input, output_size, rank))

    def adaptive_max_poolNd(input: Tensor, output_size: OutputSizes, return_indices: bool = False) -> Any:
        """Max pooling, with windows chosen to give `output_size`."""
        found = adaptive_max_poolNd_with_indices(input, output_size)
        return found if return_indices else found[0]

    return _named(rank, adaptive_max_poolNd), _named(rank, adaptive_max_poolNd_with_indices)


def _adaptive_avg_pool(rank: int) -> Pool:
    mean = getattr(aten, f"adaptive_avg_pool{rank}d")

    def adaptive_avg_poolNd(input: Tensor, output_size: OutputSizes) -> Tensor:
        """Average pooling, with windows chosen to give `output_size`."""
        return mean(input, _output_size(input, output_size, rank))

    return _named(rank, adaptive_avg_poolNd)


def _fractional_max_pool(rank: int) -> tuple[Pool, Pool]:
    name = f"fractional_max_pool{rank}d"

    def fractional_max_poolNd_with_indices(
        input: Tensor,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Fractional max pooling that always gives the positions too."""
        if output_size is None:
            ratios = _each(output_ratio, rank)
            if output_ratio is None or len(ratios) != rank:
                raise ValueError(f"{name} requires an output_size, or one output_ratio or {rank}: got {output_ratio}")
            output_size = [int(input.size(dim) * ratio) for dim, ratio in enumerate(ratios, -rank)]
        if _random_samples is None:
            planes = (1 if input.ndim == rank + 1 else input.size(0), input.size(-rank - 1))
            _random_samples = aten.rand((*planes, rank), dtype=input.dtype, device=input.device)
        return getattr(aten, name)(input, kernel_size, output_size, _random_samples)

    def fractional_max_poolNd(
        input: Tensor,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Max pooling down to a size or a ratio, with windows at steps that are drawn anew for each channel."""
        found = fractional_max_poolNd_with_indices(input, kernel_size, output_size, output_ratio, True, _random_samples)
        return found if return_indices else found[0]

    return _named(rank, fractional_max_poolNd), _named(rank, fractional_max_poolNd_with_indices)


def _lp_pool(rank: int) -> Pool:
    largest, mean = getattr(aten, f"max_pool{rank}d"), getattr(aten, f"avg_pool{rank}d")

    def lp_poolNd(
        input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> Tensor:
        """`sum(x ** p) ** (1 / p)` over each window. Where the sum is zero, so is the gradient."""
        size, steps = _each(kernel_size, rank), () if stride is None else stride
        if len(size) != rank:
            raise ValueError(f"lp_pool{rank}d takes one kernel size or {rank}, but got {kernel_size}")
        if math.isinf(norm_type):
            sign = 1 if norm_type > 0 else -1
            return largest(input.abs() * sign, size, steps, 0, 1, ceil_mode) * sign
        means = mean(input.pow(norm_type), size, steps, 0, ceil_mode)
        return (means.masked_fill(means == 0, 0) * math.prod(size)).pow(1.0 / norm_type)

    return _named(rank, lp_poolNd)


def _unpooled_size(input: Tensor, size: list[int], stride: list[int], padding: list[int], wanted: Any) -> list[int]:
    rank = len(size)
    usual = [(input.size(dim) - 1) * stride[dim] + size[dim] - 2 * padding[dim] for dim in range(-rank, 0)]
    if wanted is not None and len(wanted) not in (rank, rank + 2):
        raise ValueError(f"output_size should be a sequence containing {rank} or {rank + 2} elements, but got {wanted}")
    found = usual if wanted is None else list(wanted)[-rank:]
    if wanted is not None and any(abs(a - b) >= step for a, b, step in zip(found, usual, stride, strict=True)):
        raise ValueError(f"invalid output_size {found}: it must differ from {usual} by less than the stride {stride}")
    if min(found) < 0:
        raise ValueError(f"max unpooling would give a negative output size: {found}")
    return found


def _max_unpool(rank: int) -> Pool:
    def max_unpoolNd(
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Put each value back at the position that max pooling reported for it, among zeros."""
        steps, widths = _each(kernel_size if stride is None else stride, rank), _each(padding, rank)
        size = _unpooled_size(input, _each(kernel_size, rank), steps, widths, output_size)
        if rank == 1:
            return aten.max_unpool2d(input.unsqueeze(-1), indices.unsqueeze(-1), [*size, 1]).squeeze(-1)
        if rank == 2:
            return aten.max_unpool2d(input, indices, size)
        return aten.max_unpool3d(input, indices, size, steps, widths)

    return _named(rank, max_unpoolNd)


max_pool1d, max_pool1d_with_indices = _max_pool(1)
max_pool2d, max_pool2d_with_indices = _max_pool(2)
max_pool3d, max_pool3d_with_indices = _max_pool(3)
adaptive_max_pool1d, adaptive_max_pool1d_with_indices = _adaptive_max_pool(1)
adaptive_max_pool2d, adaptive_max_pool2d_with_indices = _adaptive_max_pool(2)
adaptive_max_pool3d, adaptive_max_pool3d_with_indices = _adaptive_max_pool(3)
fractional_max_pool2d, fractional_max_pool2d_with_indices = _fractional_max_pool(2)
fractional_max_pool3d, fractional_max_pool3d_with_indices = _fractional_max_pool(3)
adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (2, 3))
lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, (1, 2, 3))
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, (1, 2, 3))
