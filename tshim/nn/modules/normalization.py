"""Normalisation layers that keep no statistics between calls."""

from collections.abc import Iterable
from typing import Any

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn import init
from tshim.nn.modules._common import add_scale_and_shift, describe, new_parameter, reset_scale_and_shift, settings
from tshim.nn.modules.module import Module
from tshim.nn.modules.utils import _single


class LayerNorm(Module):
    """Gives the trailing dimensions of each sample zero mean and unit variance, then scales and shifts each element.

    It keeps no statistics, so it does the same in training and evaluation. The variance is the biased one.

    Formula:
        y = (x - mean) / sqrt(var + eps) * weight + bias

    Args:
        normalized_shape: The sizes of the dimensions to normalise together. One number means the last.
        eps: Keeps the divisor above zero.
        elementwise_affine: Whether to learn `weight` and `bias`, which have that shape and start at 1 and 0.
        bias: False leaves out the learned shift.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        (..., *normalized_shape), which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.LayerNorm(3)(torch.tensor([[1.0, 2.0, 3.0]])).detach()
        tensor([[-1.2247,  0.0000,  1.2247]])
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = _single(normalized_shape), eps, elementwise_affine
        add_scale_and_shift(self, self.normalized_shape, elementwise_affine, bias, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_scale_and_shift(self)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        text = settings(self, "normalized_shape", "eps", "elementwise_affine", bare=1)
        return f"{text}, bias={self.bias is not None}"


class RMSNorm(Module):
    """Divides the trailing dimensions by their root mean square, then scales each element. It subtracts no mean.

    Formula:
        y = x / sqrt(mean(x**2) + eps) * weight

    Args:
        normalized_shape: The sizes of the dimensions to normalise together. One number means the last.
        eps: Keeps the divisor above zero. None means the machine epsilon of the dtype that it is computed in.
        elementwise_affine: Whether to learn `weight`, which starts at 1.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        (..., *normalized_shape), which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.RMSNorm(2)(torch.tensor([1.0, 7.0])).detach()
        tensor([0.2000, 1.4000])
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = _single(normalized_shape), eps, elementwise_affine
        weight = new_parameter(*self.normalized_shape, device=device, dtype=dtype) if elementwise_affine else None
        self.register_parameter("weight", weight)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    extra_repr = describe("normalized_shape", "eps", "elementwise_affine", bare=1)


class GroupNorm(Module):
    """Standardises each group of channels of each sample, then scales and shifts each channel.

    It does not depend on the rest of the batch, and does the same in training and evaluation.

    Formula:
        y = (x - mean) / sqrt(var + eps) * weight + bias, with the mean and biased variance of x's group

    Args:
        num_groups: How many groups of adjacent channels there are. It must divide C.
        num_channels: C.
        eps: Keeps the divisor above zero.
        affine: Whether to learn `weight` and `bias`, which start at 1 and 0.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.
        bias: False leaves out the learned shift.

    Shape:
        (N, C, ...), which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.GroupNorm(2, 4)(torch.tensor([[0.0, 4.0, 10.0, 30.0]])).detach()
        tensor([[-1.0000,  1.0000, -1.0000,  1.0000]])
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_channels % num_groups:
            raise ValueError(f"num_channels ({num_channels}) must be divisible by num_groups ({num_groups})")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        add_scale_and_shift(self, (num_channels,), affine, bias, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_scale_and_shift(self)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{settings(self, 'num_groups', 'num_channels', 'eps', 'affine', bare=2)}, bias={self.bias is not None}"


class LocalResponseNorm(Module):
    """Divides by (k + alpha · mean of squares over neighbouring channels) ^ beta."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    extra_repr = describe("size", "alpha", "beta", "k", bare=1)


class CrossMapLRN2d(Module):
    """Local response normalisation of (N, C, H, W), as Lua Torch did it."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() != 4:
            raise ValueError(f"CrossMapLRN2d: Expected input to be 4D, got {input.dim()}D")
        squares, reach = input * input * (self.alpha / self.size), (self.size - 1) // 2
        # Two quirks of PyTorch are matched: channel 0 never leaves the window, and the gradient uses a shifted one.
        value = _channel_sums(squares.detach(), reach, reach)
        value[:, reach + 1 :] += squares.detach()[:, :1]
        ahead = (self.size + 1) // 2
        slope = _channel_sums(squares, self.size - 1 - ahead, ahead)
        return input * (self.k + value + (slope - slope.detach())) ** -self.beta

    extra_repr = describe("size", "alpha", "beta", "k", bare=1)


def _channel_sums(values: Tensor, behind: int, ahead: int) -> Tensor:
    return F.pad(values, (0, 0, 0, 0, behind, ahead)).unfold(1, behind + ahead + 1, 1).sum(-1)
