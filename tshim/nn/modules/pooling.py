"""Pooling layers. Each family finds its function in `nn.functional` by its number of dimensions."""

from typing import Any

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.common_types import _ratio_any_t, _size_any_opt_t, _size_any_t
from tshim.nn.modules._common import describe
from tshim.nn.modules.module import Module
from tshim.nn.modules.utils import _ntuple, _single


class _MaxPoolNd(Module):
    _dims: int

    def __init__(
        self,
        kernel_size: _size_any_t,
        stride: _size_any_t | None = None,
        padding: _size_any_t = 0,
        dilation: _size_any_t = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.return_indices, self.ceil_mode = padding, dilation, return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        pool, window = (
            getattr(F, f"max_pool{self._dims}d"),
            (self.kernel_size, self.stride, self.padding, self.dilation),
        )
        return pool(input, *window, ceil_mode=self.ceil_mode, return_indices=self.return_indices)

    extra_repr = describe("kernel_size", "stride", "padding", "dilation", "ceil_mode")


class _MaxUnpoolNd(Module):
    _dims: int

    def __init__(self, kernel_size: _size_any_t, stride: _size_any_t | None = None, padding: _size_any_t = 0) -> None:
        super().__init__()
        window = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = map(_ntuple(self._dims), window)

    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        unpool = getattr(F, f"max_unpool{self._dims}d")
        return unpool(input, indices, self.kernel_size, self.stride, self.padding, output_size)

    extra_repr = describe("kernel_size", "stride", "padding")


class _AvgPoolNd(Module):
    extra_repr = describe("kernel_size", "stride", "padding")


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of (N, C, L)."""

    def __init__(
        self,
        kernel_size: _size_any_t,
        stride: _size_any_t | None = None,
        padding: _size_any_t = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        window = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = map(_single, window)
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool1d(input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)


class _AvgPoolWithDivisor(_AvgPoolNd):
    _added_later = {"padding": 0, "ceil_mode": False, "count_include_pad": True, "divisor_override": None}
    _dims: int

    def __init__(
        self,
        kernel_size: _size_any_t,
        stride: _size_any_t | None = None,
        padding: _size_any_t = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        pool, window = getattr(F, f"avg_pool{self._dims}d"), (self.kernel_size, self.stride, self.padding)
        return pool(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class _FractionalMaxPoolNd(Module):
    _dims: int

    def __init__(
        self,
        kernel_size: _size_any_t,
        output_size: _size_any_t | None = None,
        output_ratio: _ratio_any_t | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        each = _ntuple(self._dims)
        self.kernel_size, self.return_indices = each(kernel_size), return_indices
        self.output_size = None if output_size is None else each(output_size)
        self.output_ratio = None if output_ratio is None else each(output_ratio)
        self.register_buffer("_random_samples", _random_samples)
        if min(self.kernel_size) <= 0:
            raise ValueError(f"kernel_size must be greater than 0, got {kernel_size}")
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"{type(self).__name__} takes exactly one of output_size and output_ratio")
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"output_ratio must be between 0 and 1 (got {output_ratio})")

    def forward(self, input: Tensor) -> Any:
        pool, sizes = getattr(F, f"fractional_max_pool{self._dims}d"), (self.output_size, self.output_ratio)
        return pool(input, self.kernel_size, *sizes, self.return_indices, _random_samples=self._random_samples)


class _LPPoolNd(Module):
    _dims: int

    def __init__(
        self, norm_type: float, kernel_size: _size_any_t, stride: _size_any_t | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        pool = getattr(F, f"lp_pool{self._dims}d")
        return pool(input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)

    extra_repr = describe("norm_type", "kernel_size", "stride", "ceil_mode")


class _AdaptiveMaxPoolNd(Module):
    _dims: int

    def __init__(self, output_size: _size_any_opt_t, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return getattr(F, f"adaptive_max_pool{self._dims}d")(input, self.output_size, self.return_indices)

    extra_repr = describe("output_size")


class _AdaptiveAvgPoolNd(Module):
    _dims: int

    def __init__(self, output_size: _size_any_opt_t) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return getattr(F, f"adaptive_avg_pool{self._dims}d")(input, self.output_size)

    extra_repr = describe("output_size")


class AvgPool2d(_AvgPoolWithDivisor):
    """Shrinks each channel of an image to the mean of each window.

    Formula:
        y[i, j] = mean over a, b of padded[i * stride + a, j * stride + b]

    Args:
        kernel_size: The window's height and width, or one number for both.
        stride: How far the window moves. By default its own size, so that windows do not overlap.
        padding: How many zeros are added at each edge, at most half the window.
        ceil_mode: Round the output's size up, which keeps a last window that overhangs the edge.
        count_include_pad: Whether those zeros count in the mean.
        divisor_override: Divide each window's sum by this, and not by its count.

    Shape:
        (N, C, H, W) -> (N, C, H_out, W_out). N may be left out.
        H_out = (H + 2 * padding - kernel_size) // stride + 1, and likewise W_out.

    Example:
        >>> import tshim as torch
        >>> torch.nn.AvgPool2d(2)(torch.arange(16.0).view(1, 4, 4))
        tensor([[[ 2.5000,  4.5000],
                 [10.5000, 12.5000]]])
    """

    _dims = 2


class AvgPool3d(_AvgPoolWithDivisor):
    """The mean of each window of (N, C, D, H, W)."""

    _dims = 3


class MaxPool1d(_MaxPoolNd):
    """The largest value in each window of (N, C, L)."""

    _dims = 1


class MaxPool2d(_MaxPoolNd):
    """Shrinks each channel of an image to the largest value in each window.

    Formula:
        y[i, j] = max over a, b of padded[i * stride + a * dilation, j * stride + b * dilation]

    Args:
        kernel_size: The window's height and width, or one number for both.
        stride: How far the window moves. By default its own size, so that windows do not overlap.
        padding: How much -inf is added at each edge, at most half the window.
        dilation: The distance between a window's elements.
        return_indices: Also return each maximum's position in the flattened H * W plane, for `MaxUnpool2d`.
        ceil_mode: Round the output's size up, which keeps a last window that overhangs the edge.

    Shape:
        (N, C, H, W) -> (N, C, H_out, W_out). N may be left out.
        H_out = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1, and likewise W_out.

    Example:
        >>> import tshim as torch
        >>> torch.nn.MaxPool2d(2)(torch.arange(16.0).view(1, 4, 4))
        tensor([[[ 5.,  7.],
                 [13., 15.]]])
    """

    _dims = 2


class MaxPool3d(_MaxPoolNd):
    """The largest value in each window of (N, C, D, H, W)."""

    _dims = 3


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts pooled maxima back at their indices in (N, C, L), among zeros."""

    _dims = 1


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts pooled maxima back at their indices in (N, C, H, W), among zeros."""

    _dims = 2


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts pooled maxima back at their indices in (N, C, D, H, W), among zeros."""

    _dims = 3


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Max pooling of (N, C, H, W) with random strides."""

    _dims = 2


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Max pooling of (N, C, D, H, W) with random strides."""

    _dims = 3


class LPPool1d(_LPPoolNd):
    """The p-norm of each window of (N, C, L)."""

    _dims = 1


class LPPool2d(_LPPoolNd):
    """The p-norm of each window of (N, C, H, W)."""

    _dims = 2


class LPPool3d(_LPPoolNd):
    """The p-norm of each window of (N, C, D, H, W)."""

    _dims = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Max pooling of (N, C, L) down to a given size."""

    _dims = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Max pooling of (N, C, H, W) down to a given size."""

    _dims = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Max pooling of (N, C, D, H, W) down to a given size."""

    _dims = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Average pooling of (N, C, L) down to a given size."""

    _dims = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages an image of any size down to a fixed one. A size of 1 is global average pooling.

    Formula:
        Output row i is the mean over input rows floor(i * H / H_out) to ceil((i + 1) * H / H_out) - 1.
        Columns are divided in the same way.

    Args:
        output_size: (H_out, W_out), or one number for both. None in the pair keeps that size.

    Shape:
        (N, C, H, W) -> (N, C, H_out, W_out). N may be left out.

    Example:
        >>> import tshim as torch
        >>> torch.nn.AdaptiveAvgPool2d(1)(torch.arange(16.0).view(1, 4, 4))
        tensor([[[7.5000]]])
    """

    _dims = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Average pooling of (N, C, D, H, W) down to a given size."""

    _dims = 3
