"""The names under which PyTorch exposes its convolution backends. Here they are all the one convolution."""

import functools
import math
from typing import Any

from tshim._core.sizes import Shape
from tshim._core.tensor import Tensor
from tshim._registry import aten, composite


@composite("_convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    /,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: int,
    benchmark: bool,
    deterministic: bool,
    cudnn_enabled: bool,
    allow_tf32: bool = False,
) -> Any:
    """The last four arguments only choose among cuDNN's algorithms."""
    return aten.convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)


@composite("_convolution_mode", "mkldnn_convolution")
def _by_weight_rank(
    x: Tensor, weight: Tensor, /, bias: Tensor | None, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> Any:
    if x.ndim != weight.ndim or not 3 <= x.ndim <= 5:
        raise RuntimeError(f"cannot convolve an input of size {list(x.shape)} by a weight of size {list(weight.shape)}")
    return getattr(aten, f"conv{x.ndim - 2}d")(x, weight, bias, stride, padding, dilation, groups)


def _sized(weight: Tensor, kernel_size: Shape) -> Tensor:
    """The weight with its kernel dimensions. These operators also take it flattened to a matrix."""
    area = math.prod(kernel_size)
    if weight.ndim == 2 and area > 0 and weight.shape[1] % area == 0:
        return aten.reshape(weight, (weight.shape[0], -1, *kernel_size))
    if weight.shape[2:] != kernel_size:
        raise RuntimeError(f"a weight of size {list(weight.shape)} does not have the kernel size {list(kernel_size)}")
    return weight


@composite("thnn_conv2d", "_slow_conv2d_forward")
def thnn_conv2d(
    x: Tensor, weight: Tensor, /, kernel_size: Shape, bias: Tensor | None, stride: Shape, padding: Shape
) -> Any:
    return aten.convolution(x, _sized(weight, kernel_size), bias, stride, padding, (1,), False, (0,), 1)


@composite("slow_conv3d", "slow_conv3d_forward", "_conv_depthwise2d", "conv_depthwise3d")
def grouped_by_shape(
    x: Tensor,
    weight: Tensor,
    /,
    kernel_size: Shape,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape = (1,),
) -> Any:
    weight = _sized(weight, kernel_size)
    groups = x.shape[1] // weight.shape[1] if x.ndim == weight.ndim and weight.shape[1] else 1
    return aten.convolution(x, weight, bias, stride, padding, dilation, False, (0,), groups)


def slow_conv_dilated(
    rank: int,
    x: Tensor,
    weight: Tensor,
    /,
    kernel_size: Shape,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
) -> Any:
    return getattr(aten, f"conv{rank}d")(x, _sized(weight, kernel_size), bias, stride, padding, dilation)


def slow_conv_transpose(
    rank: int,
    x: Tensor,
    weight: Tensor,
    /,
    kernel_size: Shape,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape,
    output_padding: Shape,
    dilation: Shape,
) -> Any:
    if rank == 2 and x.ndim == 3:
        x = aten.unsqueeze(x, 0)  # PyTorch's result keeps this batch dimension
    operator = getattr(aten, f"conv_transpose{rank}d")
    return operator(x, _sized(weight, kernel_size), bias, stride, padding, output_padding, 1, dilation)


for _rank in (2, 3):
    composite(f"slow_conv_dilated{_rank}d")(functools.partial(slow_conv_dilated, _rank))
    composite(f"slow_conv_transpose{_rank}d")(functools.partial(slow_conv_transpose, _rank))
