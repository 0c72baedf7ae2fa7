"""Convolutions, plain and transposed."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.sizes import Shape, less
from tshim._ops.helpers import Array, conformed
from tshim._ops.multiplying import is_half, on_cpu
from tshim._ops.vision import formats
from tshim._ops.vision.arguments import check_dtype, check_rank, per_axis
from tshim._ops.vision.correlation import correlate, correlate_transposed
from tshim._ops.vision.windows import all_fit, counts, sliding
from tshim._registry import Promote, kernel

# PyTorch's dilated and transposed convolutions have no kernels for the narrow integers.
_WIDE = dtypes.INEXACT | {dtypes.int64}


def _check_dtypes(call: dict[str, Any]) -> None:
    for name in ("weight", "bias"):
        if call.get(name) is not None and call[name].dtype is not call["x"].dtype:
            found = f"Input type ({call['x'].dtype}) and {name} type ({call[name].dtype})"
            raise RuntimeError(f"{found} should be the same. Convert one with .to(dtype).")


_convolution = functools.partial(
    kernel,
    check=_check_dtypes,
    precision="conv",
    layout=formats.of_convolution,
    node="ConvolutionBackward0",
    saves=("x", "weight"),
)


def _check_operands(x: Array, weight: Array, bias: Array | None, groups: int, transposed: bool) -> None:
    if weight.ndim not in (3, 4, 5):
        raise RuntimeError(f"weight should have at least three dimensions, and at most five: got {list(weight.shape)}")
    if x.ndim != weight.ndim:
        raise RuntimeError(
            f"Expected {weight.ndim}-dimensional input for a weight of size {list(weight.shape)}, "
            f"but the input has size {list(x.shape)}"
        )
    if groups < 1:
        raise RuntimeError(f"non-positive groups is not supported, got {groups}")
    given = f"With groups={groups} and a weight of size {list(weight.shape)}"
    if weight.shape[0] == 0 or weight.shape[0] % groups:
        raise RuntimeError(f"{given}: the weight's first dimension must be a positive multiple of groups")
    taken, made = (weight.shape[1] * groups, weight.shape[0])[:: -1 if transposed else 1]
    if x.shape[1] != taken:
        raise RuntimeError(
            f"{given}, expected input{list(x.shape)} to have {taken} channels, but got {x.shape[1]} channels instead"
        )
    if bias is not None and bias.shape != (made,):
        raise RuntimeError(f"{given}, expected bias to have size [{made}], but got {list(bias.shape)}")
    if made == 0 or (0 in x.shape[2:] and 0 not in x.shape[:2]):
        raise RuntimeError(f"{given}, and an input of size {list(x.shape)}: only the batch or channels may be empty")


def _padding(padding: Shape | str, size: Shape, stride: Shape, dilation: Shape) -> tuple[Shape, Shape]:
    """The padding before and after each axis."""
    if padding == "same":
        if any(step != 1 for step in stride):
            raise RuntimeError("padding='same' is not supported for strided convolutions")
        totals = [spread * (length - 1) for spread, length in zip(dilation, size, strict=True)]
        return tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    if isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"Invalid padding string: {padding!r}. It is 'same' or 'valid'.")
    widths = per_axis("padding", (0,) if isinstance(padding, str) else padding, len(size))
    return widths, widths


def _plain(x: Array, weight: Array, stride: Shape, padding: Shape | str, dilation: Shape, groups: int) -> Array:
    size = weight.shape[2:]
    windows = sliding(x.shape[2:], size, stride, dilation, *_padding(padding, size, stride, dilation))
    if not all_fit(windows):
        raise RuntimeError(
            f"Kernel size can't be greater than actual input size: the input is {list(x.shape[2:])} with padding "
            f"{padding}, and the kernel is {list(size)} with dilation {dilation}"
        )
    if 0 in x.shape:
        return jnp.zeros((x.shape[0], weight.shape[0] if x.shape[1] else 0, *counts(windows)), x.dtype)
    return correlate(x, weight, windows, groups)


def _transposed(
    x: Array, weight: Array, stride: Shape, padding: Shape, extra: Shape, dilation: Shape, groups: int
) -> Array:
    size = weight.shape[2:]
    padding, extra = per_axis("padding", padding, len(size)), per_axis("output_padding", extra, len(size))
    after = tuple(width - added for width, added in zip(padding, extra, strict=True))
    lengths = [
        (x.shape[axis] - 1) * stride[axis] + dilation[axis] * (size[axis] - 1) + 1 - padding[axis] - after[axis]
        for axis in range(-len(size), 0)
    ]
    windows = sliding(lengths, size, stride, dilation, padding, after)
    if any(not 0 <= added < max(limits) for added, *limits in zip(extra, stride, dilation, strict=True)):
        raise RuntimeError(
            f"output padding must be smaller than either stride or dilation, and not negative, but got {list(extra)}"
        )
    if any(less(length, 1) for length in lengths):
        raise RuntimeError(f"Output size is too small: an input of size {list(x.shape)} would give {lengths}")
    if 0 in x.shape:
        return jnp.zeros((x.shape[0], weight.shape[1] * groups, *lengths), x.dtype)
    return correlate_transposed(x, weight, tuple(lengths), windows, groups)


@_convolution("convolution", accepts=dtypes.REALS)
def convolution(
    x: Array,
    weight: Array,
    /,
    bias: Array | None,
    stride: Shape,
    padding: Any,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: int,
) -> Array:
    _check_operands(x, weight, bias, groups, transposed)
    dtype, rank = x.dtype, x.ndim - 2
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    if transposed or max(dilation) > 1:
        check_dtype("dilated or transposed convolution", x, _WIDE)
    if is_half(x) and on_cpu():
        x, weight = x.astype(np.float32), weight.astype(np.float32)
    if transposed:
        found = _transposed(x, weight, stride, padding, output_padding, dilation, groups)
    else:
        found = _plain(x, weight, stride, padding, dilation, groups)
    if bias is not None and found.shape[1]:
        found = found.astype(np.float32) if is_half(found) else found  # the bias's gradient is summed in float32
        found += bias.astype(found.dtype).reshape(-1, *(1,) * rank)
    return found.astype(dtype)


def _of_rank(rank: int, x: Array, *rest: Any) -> Array:
    check_rank(x, rank)
    return convolution(x, *rest) if x.ndim == rank + 2 else convolution(x[None], *rest)[0]


def conv(
    rank: int, x: Array, weight: Array, /, bias: Array, stride: Shape, padding: Any, dilation: Shape, groups: int
) -> Array:
    return _of_rank(rank, x, weight, bias, stride, padding, dilation, False, (0,), groups)


def conv_transpose(
    rank: int,
    x: Array,
    weight: Array,
    /,
    bias: Array | None,
    stride: Shape,
    padding: Shape,
    output_padding: Shape,
    groups: int,
    dilation: Shape,
) -> Array:
    return _of_rank(rank, x, weight, bias, stride, padding, dilation, True, output_padding, groups)


for _rank in (1, 2, 3):
    _convolution(f"conv{_rank}d", accepts=dtypes.NUMBERS)(functools.partial(conv, _rank))
    _convolution(f"conv_transpose{_rank}d", accepts=_WIDE)(functools.partial(conv_transpose, _rank))


@kernel(
    "convolution_backward", promote=Promote.SAME, accepts=dtypes.FLOATS, layout=formats.of_convolution, precision="conv"
)
def convolution_backward(
    grad: Array,
    x: Array,
    weight: Array,
    /,
    bias_sizes: Shape | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: int,
    output_mask: tuple[bool, ...],
) -> tuple[Array | None, ...]:
    def forward(*operands: Array) -> Array:
        return convolution(*operands, stride, padding, dilation, transposed, output_padding, groups)  # type: ignore[call-arg]

    _check_operands(x, weight, None, groups, transposed)
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    found, pull = jax.vjp(forward, x, weight, jnp.zeros(channels, x.dtype))
    grad = conformed(grad, found.shape)
    if found.shape != grad.shape:
        raise RuntimeError(f"Expected grad_output to have size {list(found.shape)}, but got {list(grad.shape)}")
    return tuple(value if wanted else None for value, wanted in zip(pull(grad), output_mask, strict=True))


@kernel("conv_tbc", check=_check_dtypes, accepts=dtypes.NUMBERS, precision="conv")
def conv_tbc(x: Array, weight: Array, /, bias: Array, pad: int) -> Array:
    """A convolution of (time, batch, in) by (size, in, out)."""
    if x.ndim != 3 or weight.ndim != 3:
        raise RuntimeError(f"conv_tbc takes a 3D input and weight, but got {list(x.shape)} and {list(weight.shape)}")
    if x.shape[0] + 2 * pad + 1 == weight.shape[0]:
        return jnp.zeros((0, x.shape[1], weight.shape[2]), x.dtype)
    x = x[-pad:pad] if pad < 0 else x
    found = convolution(x.transpose(1, 2, 0), weight.T, bias, (1,), (max(pad, 0),), (1,), False, (0,), 1)
    return found.transpose(2, 0, 1)
