"""What convolution layers share, whatever their direction and number of dimensions."""

from typing import Any

from tshim import Tensor
from tshim.nn.modules._common import new_parameter, reset_weight_and_bias, settings
from tshim.nn.modules.lazy import LazyModuleMixin
from tshim.nn.modules.module import Module
from tshim.nn.modules.utils import _reverse_repeat_tuple
from tshim.nn.parameter import UninitializedParameter

Sizes = tuple[int, ...]
_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def _check_channels(name: str, channels: int, groups: int) -> None:
    if groups <= 0:
        raise ValueError(f"groups must be a positive integer, got {groups}")
    if channels % groups:
        raise ValueError(f"{name} must be divisible by groups, got {channels} and {groups}")


def _explicit_padding(padding: str | Sizes, kernel_size: Sizes, stride: Sizes, dilation: Sizes) -> Any:
    """The argument for `pad` that does a convolution's padding."""
    if not isinstance(padding, str):
        return _reverse_repeat_tuple(padding, 2)
    if padding == "valid":
        return [0, 0] * len(kernel_size)
    if padding != "same":
        raise ValueError(f"Invalid padding string {padding!r}: choose 'same' or 'valid'")
    if set(stride) != {1}:
        raise ValueError("padding='same' is not supported for strided convolutions")
    totals = [step * (size - 1) for step, size in zip(dilation, kernel_size, strict=False)]
    return [side for total in totals[::-1] for side in (total // 2, total - total // 2)]


def _weight_shape(conv: Any) -> Sizes:
    channels = (conv.in_channels, conv.out_channels)
    whole, grouped = channels if conv.transposed else channels[::-1]
    return whole, grouped // conv.groups, *conv.kernel_size


class _ConvNd(Module):
    """Holds a convolution's settings, already expanded to tuples, and its parameters."""

    _added_later = {"padding_mode": "zeros"}
    in_channels: int
    out_channels: int
    weight: Any

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Any,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        _check_channels("in_channels", in_channels, groups)
        _check_channels("out_channels", out_channels, groups)
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}")
        if transposed and padding_mode != "zeros":
            raise ValueError(f'Only "zeros" padding mode is supported for {type(self).__name__}')
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        self._reversed_padding_repeated_twice = _explicit_padding(padding, kernel_size, stride, dilation)
        self.weight: Any = new_parameter(*_weight_shape(self), device=device, dtype=dtype)
        self.register_parameter("bias", new_parameter(out_channels, device=device, dtype=dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_weight_and_bias(self.weight, self.bias)

    def extra_repr(self) -> str:
        text = settings(
            self,
            *("in_channels", "out_channels", "kernel_size", "stride"),
            bare=2,
            padding=(0,) * len(self.padding),
            dilation=(1,) * len(self.dilation),
            output_padding=(0,) * len(self.output_padding),
            groups=1,
        )
        text += ", bias=False" if self.bias is None else ""
        return text if self.padding_mode == "zeros" else f"{text}, padding_mode={self.padding_mode}"


class _ConvTransposeNd(_ConvNd):
    """Adds the choice among the output sizes that a strided convolution maps to one input size."""

    def _output_padding(
        self,
        input: Tensor,
        output_size: Any,
        stride: Any,
        padding: Any,
        kernel_size: Any,
        num_spatial_dims: int,
        dilation: Any = None,
    ) -> Sizes:
        if output_size is None:
            return self.output_padding
        if len(output_size) not in (num_spatial_dims, input.dim()):
            raise ValueError(
                f"output_size must have {num_spatial_dims} or {input.dim()} elements, got {len(output_size)}"
            )
        extra = []
        for axis in range(-num_spatial_dims, 0):
            reach = (kernel_size[axis] - 1) * (1 if dilation is None else dilation[axis]) + 1
            least = (input.shape[axis] - 1) * stride[axis] - 2 * padding[axis] + reach
            if not least <= output_size[axis] < least + stride[axis]:
                raise ValueError(
                    f"requested an output size of {output_size}, but valid sizes range from {least} to "
                    f"{least + stride[axis] - 1} in dimension {axis} for an input of shape {tuple(input.shape)}"
                )
            extra.append(output_size[axis] - least)
        return tuple(extra)


class _LazyConvXdMixin(LazyModuleMixin):
    """Takes `in_channels` from the first input."""

    in_channels: int
    out_channels: int
    weight: Any

    def _defer(self: Any, out_channels: int, bias: bool, device: Any, dtype: Any) -> None:
        self.out_channels = out_channels
        self.weight = UninitializedParameter(device=device, dtype=dtype)
        if bias:
            self.bias = UninitializedParameter(device=device, dtype=dtype)

    def reset_parameters(self: Any) -> None:
        if self.in_channels and not self.has_uninitialized_params():
            reset_weight_and_bias(self.weight, self.bias)

    def initialize_parameters(self: Any, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if not self.has_uninitialized_params():
            return
        dims = len(self.kernel_size)
        if input.dim() not in (dims + 1, dims + 2):
            raise RuntimeError(
                f"Expected {dims + 1}D (unbatched) or {dims + 2}D (batched) input to {type(self).__name__}, "
                f"got shape {tuple(input.shape)}"
            )
        _check_channels("in_channels", input.shape[-dims - 1], self.groups)
        self.in_channels = input.shape[-dims - 1]
        self.weight.materialize(_weight_shape(self))
        if self.bias is not None:
            self.bias.materialize((self.out_channels,))
        self.reset_parameters()
