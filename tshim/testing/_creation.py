"""`make_tensor`. It makes the same draws as PyTorch's, so a seed gives the same tensor."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import tshim
from tshim._core import dtypes, formats
from tshim._core.tensor import Tensor


def make_tensor(
    *shape: int | Sequence[int],
    dtype: dtypes.dtype,
    device: Any,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: formats.memory_format | None = None,
) -> Tensor:
    """A tensor of uniform draws from `[low, high)`, which is cut to what the dtype holds.

    By default that is [-9, 9) for floating and complex dtypes, [-9, 10) for integers, and both booleans.
    `noncontiguous` leaves a gap between elements. `exclude_zero` turns zeros into the smallest positive normal value.
    """
    sizes: list[Any] = list(shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape)
    inexact = dtype.is_floating_point or dtype.is_complex
    if noncontiguous and memory_format is not None:
        raise ValueError("`noncontiguous` and `memory_format` are mutually exclusive: each chooses the strides.")
    if requires_grad and not inexact:
        raise ValueError(f"`requires_grad=True` needs a floating or complex dtype, not {dtype}.")
    low, high = _interval(dtype, low, high)
    gaps = noncontiguous and math.prod(sizes) > 1
    if gaps:
        sizes[-1] *= 2
    if inexact:
        result = tshim.empty(sizes, dtype=dtypes.float32 if dtype in dtypes.FLOAT8 else dtype, device=device)
        _fill_uniformly(tshim.view_as_real(result) if dtype.is_complex else result, low, high)
        result = result.to(dtype)
    else:
        result = tshim.randint(math.ceil(low), math.ceil(high), sizes, dtype=dtype, device=device)
    if gaps:
        result = result[..., 1::2]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    if exclude_zero:
        result.masked_fill_(result == 0, tshim.finfo(dtype).tiny if inexact else 1)
    return result.requires_grad_() if requires_grad else result


def _interval(dtype: dtypes.dtype, low: float | None, high: float | None) -> tuple[float, float]:
    inexact = dtype.is_floating_point or dtype.is_complex
    least: float
    most: float
    if inexact:
        least, most = tshim.finfo(dtype).min, tshim.finfo(dtype).max
    elif dtype is dtypes.bool:
        least, most = 0, 2
    else:
        # The upper bound is exclusive, and `randint` takes it as an int64.
        least, most = tshim.iinfo(dtype).min, min(tshim.iinfo(dtype).max + 1, 2**63 - 1)
    low = max(least, -9) if low is None else low
    high = min(most, 9 if inexact else 10) if high is None else high
    if math.isnan(low) or math.isnan(high):
        raise ValueError(f"`low` and `high` cannot be NaN: they are {low} and {high}.")
    if low == high and inexact:
        warnings.warn("make_tensor with low == high is deprecated: use full().", FutureWarning, stacklevel=3)
    elif low >= high:
        raise ValueError(f"`low` must be less than `high`: they are {low} and {high}.")
    if high < least or low >= most:
        raise ValueError(f"{dtype} holds no value in [{low}, {high}).")
    return max(low, least), min(high, most)


def _fill_uniformly(tensor: Tensor, low: float, high: float) -> None:
    if high - low < tshim.finfo(tensor.dtype).max:
        tensor.uniform_(low, high)
    else:
        # `uniform_` refuses an interval whose width overflows.
        tensor.uniform_(low / 2, high / 2).mul_(2)
