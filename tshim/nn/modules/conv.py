"""Convolutions and transposed convolutions, in one, two and three dimensions."""

from typing import Any

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.common_types import _size_any_t
from tshim.nn.modules._conv_base import _ConvNd, _ConvTransposeNd, _LazyConvXdMixin
from tshim.nn.modules.utils import _ntuple


class _Conv(_ConvNd):
    _dims: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: str | _size_any_t = 0,
        dilation: _size_any_t = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        each = _ntuple(self._dims)
        window = each(kernel_size), each(stride), padding if isinstance(padding, str) else each(padding), each(dilation)
        super().__init__(in_channels, out_channels, *window, False, each(0), groups, bias, padding_mode, device, dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), (0,) * self._dims
        return getattr(F, f"conv{self._dims}d")(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTranspose(_ConvTransposeNd):
    _dims: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: _size_any_t = 0,
        output_padding: _size_any_t = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _size_any_t = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        each = _ntuple(self._dims)
        window = each(kernel_size), each(stride), each(padding), each(dilation)
        super().__init__(
            in_channels, out_channels, *window, True, each(output_padding), groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor, output_size: Any = None) -> Tensor:
        stride, padding, dilation = self.stride, self.padding, self.dilation
        extra = self._output_padding(input, output_size, stride, padding, self.kernel_size, self._dims, dilation)
        convolve = getattr(F, f"conv_transpose{self._dims}d")
        return convolve(input, self.weight, self.bias, stride, padding, extra, self.groups, dilation)


class _LazyConv(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: str | _size_any_t = 0,
        dilation: _size_any_t = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, dilation, groups, False, padding_mode, device, dtype)
        self._defer(out_channels, bias, device, dtype)


class _LazyConvTranspose(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: _size_any_t,
        stride: _size_any_t = 1,
        padding: _size_any_t = 0,
        output_padding: _size_any_t = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _size_any_t = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            0, 0, kernel_size, stride, padding, output_padding, groups, False, dilation, padding_mode, device, dtype
        )
        self._defer(out_channels, bias, device, dtype)


class Conv1d(_Conv):
    """Slides learned filters along a sequence. The filters are not flipped, so this is a cross-correlation.

    Formula:
        y[n, o, i] = bias[o] + sum over c, k of weight[o, c, k] * padded[n, c, i * stride + k * dilation]

    Args:
        in_channels: C_in, the channels that come in.
        out_channels: C_out, the number of filters.
        kernel_size: The extent of a filter.
        stride: How far a filter moves between outputs.
        padding: How much is added at both ends of each spatial dimension. "valid" adds none, and "same" keeps the size,
            for a stride of 1.
        dilation: The distance between a filter's taps.
        groups: Splits the channels into this many independent convolutions. It must divide both C_in and C_out.
        bias: Whether to learn an offset for each output channel.
        padding_mode: What fills the padding: "zeros", "reflect", "replicate" or "circular".
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        (N, C_in, L) -> (N, C_out, L_out). N may be left out.
        L_out = (L + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1
        weight is (C_out, C_in / groups, kernel_size).

    Example:
        >>> import tshim as torch
        >>> torch.nn.Conv1d(2, 4, kernel_size=3, stride=2)(torch.ones(1, 2, 9)).shape
        torch.Size([1, 4, 4])
    """

    _dims = 1


class Conv2d(_Conv):
    """Slides learned filters over an image. The filters are not flipped, so this is a cross-correlation.

    `kernel_size`, `stride`, `padding` and `dilation` each take a (height, width) pair, or one number for both.

    Formula:
        y[n, o, i, j] = bias[o] + sum over c, a, b of
            weight[o, c, a, b] * padded[n, c, i * stride + a * dilation, j * stride + b * dilation]

    Args:
        in_channels: C_in, the channels that come in.
        out_channels: C_out, the number of filters.
        kernel_size: The extent of a filter.
        stride: How far a filter moves between outputs.
        padding: How much is added at both ends of each spatial dimension. "valid" adds none, and "same" keeps the size,
            for a stride of 1.
        dilation: The distance between a filter's taps.
        groups: Splits the channels into this many independent convolutions. It must divide both C_in and C_out.
        bias: Whether to learn an offset for each output channel.
        padding_mode: What fills the padding: "zeros", "reflect", "replicate" or "circular".
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        (N, C_in, H, W) -> (N, C_out, H_out, W_out). N may be left out.
        H_out = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1, and likewise W_out.
        weight is (C_out, C_in / groups, *kernel_size).

    Example:
        >>> import tshim as torch
        >>> conv = torch.nn.Conv2d(1, 2, kernel_size=3, padding=1)
        >>> conv(torch.ones(1, 1, 4, 4)).shape
        torch.Size([1, 2, 4, 4])
        >>> conv.weight.shape
        torch.Size([2, 1, 3, 3])
    """

    _dims = 2


class Conv3d(_Conv):
    """Cross-correlation over (N, C, D, H, W)."""

    _dims = 3


class ConvTranspose1d(_ConvTranspose):
    """The adjoint of a convolution over (N, C, L)."""

    _dims = 1


class ConvTranspose2d(_ConvTranspose):
    """A learned enlargement of an image: the adjoint of `Conv2d`, which restores its input's shape but not its values.

    Each input pixel adds a scaled copy of the filter to the output. Sizes take a (height, width) pair, or one number.

    Formula:
        y[n, o, i * stride + a * dilation - padding, j * stride + b * dilation - padding]
            += x[n, c, i, j] * weight[c, o, a, b], starting from bias[o]

    Args:
        in_channels: C_in, the channels that come in.
        out_channels: C_out, the channels that go out.
        kernel_size: The extent of a filter.
        stride: How far apart the copies are placed, and so the factor of enlargement.
        padding: How much is cut from each edge of the output.
        output_padding: Extra rows and columns at the far edges, to choose among the sizes that a strided `Conv2d` maps
            to one.
        groups: Splits the channels into this many independent convolutions.
        bias: Whether to learn an offset for each output channel.
        dilation: The distance between a filter's taps.
        padding_mode: Must be "zeros".
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        (N, C_in, H, W) -> (N, C_out, H_out, W_out). N may be left out.
        H_out = (H - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1

    Example:
        >>> import tshim as torch
        >>> torch.nn.ConvTranspose2d(1, 2, kernel_size=2, stride=2)(torch.ones(1, 1, 4, 4)).shape
        torch.Size([1, 2, 8, 8])
    """

    _dims = 2


class ConvTranspose3d(_ConvTranspose):
    """The adjoint of a convolution over (N, C, D, H, W)."""

    _dims = 3


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that infers `in_channels`."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that infers `in_channels`."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that infers `in_channels`."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A `ConvTranspose1d` that infers `in_channels`."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A `ConvTranspose2d` that infers `in_channels`."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A `ConvTranspose3d` that infers `in_channels`."""

    cls_to_become = ConvTranspose3d
