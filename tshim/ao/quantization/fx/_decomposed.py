"""`ops.quantized_decomposed`: quantizing to plain integer tensors, with the scales beside them."""

import math

import tshim
from tshim import Tensor
from tshim.library import Library, impl

quantized_decomposed_lib = Library("quantized_decomposed", "FRAGMENT")

_RANGE = "int quant_min, int quant_max, ScalarType dtype"
for _schema in (
    "choose_qparams_per_token_asymmetric(Tensor input, ScalarType dtype) -> (Tensor, Tensor)",
    f"quantize_per_token(Tensor input, Tensor scales, Tensor zero_points, {_RANGE}) -> Tensor",
    f"dequantize_per_token(Tensor input, Tensor scales, Tensor zero_points, {_RANGE}, ScalarType output_dtype) "
    "-> Tensor",
    f"quantize_per_channel_group(Tensor input, Tensor scales, Tensor zero_points, {_RANGE}, int group_size) -> Tensor",
    f"dequantize_per_channel_group(Tensor input, Tensor scales, Tensor? zero_points, {_RANGE}, int group_size, "
    "ScalarType output_dtype) -> Tensor",
):
    quantized_decomposed_lib.define(_schema)


def _per_token_quant_qparam_dim_check(input: Tensor, scales: Tensor, zero_points: Tensor) -> None:
    tokens = math.prod(input.shape[:-1])
    if not tokens == scales.numel() == zero_points.numel():
        raise AssertionError(f"{tokens} tokens have {scales.numel()} scales and {zero_points.numel()} zero points")


def _groups(input: Tensor, group_size: int) -> Tensor:
    size = min(group_size, input.size(-1))
    if input.ndim != 2 or group_size <= 1 or input.size(1) % size:
        raise AssertionError(f"a tensor of shape {list(input.shape)} is no matrix of groups of {group_size}")
    return input.reshape(-1, size)


@impl(quantized_decomposed_lib, "choose_qparams_per_token_asymmetric", "CompositeExplicitAutograd")
def choose_qparams_per_token_asymmetric(input: Tensor, dtype: tshim.dtype) -> tuple[Tensor, Tensor]:
    """For each row, the scale and zero point with which the range of int8 covers its values and zero."""
    low, high = input.amin(-1, keepdim=True).clamp(max=0), input.amax(-1, keepdim=True).clamp(min=0)
    scale = ((high - low) / 255).clamp(min=tshim.finfo(tshim.float32).eps)
    low, high = low / scale, high / scale
    zero_point = tshim.where((low - 128) + (high + 127) > 0, -128 - low, 127 - high)
    return scale.double(), zero_point.clamp(-128, 127).round().long()


@impl(quantized_decomposed_lib, "quantize_per_token", "CompositeExplicitAutograd")
def quantize_per_token(
    input: Tensor, scales: Tensor, zero_points: Tensor, quant_min: int, quant_max: int, dtype: tshim.dtype
) -> Tensor:
    """Each row as integers, by its own scale and zero point."""
    _per_token_quant_qparam_dim_check(input, scales, zero_points)
    return (input * (1.0 / scales) + zero_points).round().clamp(quant_min, quant_max).to(dtype)


@impl(quantized_decomposed_lib, "dequantize_per_token", "CompositeExplicitAutograd")
def dequantize_per_token(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    quant_min: int,
    quant_max: int,
    dtype: tshim.dtype,
    output_dtype: tshim.dtype = tshim.float32,
) -> Tensor:
    """The values that those integers stand for."""
    return ((input - zero_points) * scales).to(output_dtype)


@impl(quantized_decomposed_lib, "quantize_per_channel_group", "CompositeExplicitAutograd")
def quantize_per_channel_group(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    quant_min: int,
    quant_max: int,
    dtype: tshim.dtype,
    group_size: int = 128,
) -> Tensor:
    """A matrix as integers, with a scale and zero point for each `group_size` entries of a row."""
    columns = scales.reshape(-1, 1), zero_points.reshape(-1, 1)
    return quantize_per_token(_groups(input, group_size), *columns, quant_min, quant_max, dtype).reshape_as(input)


@impl(quantized_decomposed_lib, "dequantize_per_channel_group", "CompositeExplicitAutograd")
def dequantize_per_channel_group(
    w_int8: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    quant_min: int,
    quant_max: int,
    dtype: tshim.dtype,
    group_size: int = 128,
    output_dtype: tshim.dtype = tshim.float32,
) -> Tensor:
    """The values that those integers stand for."""
    centred = _groups(w_int8, group_size) - (0 if zero_points is None else zero_points.reshape(-1, 1))
    return (centred * scales.reshape(-1, 1)).reshape_as(w_int8).to(output_dtype)
