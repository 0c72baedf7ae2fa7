"""torchvision's deformable convolution: each tap of the kernel reads the image at its own learnt offset."""

import functools

import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.sizes import equal, less
from tshim._ops.helpers import Array, conformed
from tshim._ops.multiplying import multiplied
from tshim._registry import Promote, kernel


def _shaped(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.ndim != len(shape) or not all(map(equal, array.shape, shape)):
        raise RuntimeError(f"deform_conv2d: {name} must have the shape {list(shape)}, but has {list(array.shape)}")
    return conformed(array, shape)


def _neighbours(at: Array, size: int) -> list[tuple[Array, Array, Array]]:
    """The pixel on each side of a point, whether it is in the image, and its weight."""
    low = jnp.floor(at)
    pairs = (low, 1 - (at - low)), (low + 1, at - low)
    return [(pixel.astype(np.int32), (pixel >= 0) & (pixel < size), share) for pixel, share in pairs]


@kernel(
    "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, "
    "SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, "
    "SymInt offset_groups, bool use_mask) -> Tensor",
    promote=Promote.SAME,
    accepts=dtypes.FLOATS,
    opmath=True,
    saves=("x", "weight", "offset", "mask", "bias"),
    node="GeneratedBackwardFor_torchvision_deform_conv2d_defaultBackward",
)
def deform_conv2d(
    x: Array,
    /,
    weight: Array,
    offset: Array,
    mask: Array,
    bias: Array,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Array:
    if x.ndim != 4 or weight.ndim != 4 or 0 in (*x.shape[1:], *weight.shape[1:]):
        shapes = f"{list(x.shape)} and {list(weight.shape)}"
        raise RuntimeError(f"deform_conv2d: the input and the weight must be 4-D and not empty, but are {shapes}")
    if min(stride_h, stride_w, dilation_h, dilation_w, groups, offset_groups) < 1 or min(pad_h, pad_w) < 0:
        raise RuntimeError("deform_conv2d: stride, dilation and groups must be positive, and padding not negative")
    (batch, channels, height, width), (outputs, inputs, tall, wide) = x.shape, weight.shape
    if inputs * groups != channels or outputs % groups or channels % offset_groups:
        raise RuntimeError(
            f"deform_conv2d: {channels} input channels do not go with a weight of shape {list(weight.shape)}, "
            f"{groups} groups and {offset_groups} offset groups"
        )
    rows = (height + 2 * pad_h - dilation_h * (tall - 1) - 1) // stride_h + 1
    columns = (width + 2 * pad_w - dilation_w * (wide - 1) - 1) // stride_w + 1
    if less(rows, 1) or less(columns, 1):
        raise RuntimeError(
            f"deform_conv2d: the kernel is larger than the padded input, for a size of {rows} x {columns}"
        )

    def by_tap(name: str, array: Array, count: int) -> Array:
        """As (count, N, rows, columns, tall, wide, offset groups)."""
        array = _shaped(name, array, (batch, offset_groups * tall * wide * count, rows, columns))
        return array.reshape(batch, offset_groups, tall, wide, count, rows, columns).transpose(4, 0, 5, 6, 2, 3, 1)

    dy, dx = by_tap("offset", offset, 2)
    ys = jnp.arange(rows)[:, None] * stride_h + np.arange(tall) * dilation_h - pad_h
    xs = jnp.arange(columns)[:, None] * stride_w + np.arange(wide) * dilation_w - pad_w
    ys, xs = ys[:, None, :, None, None].astype(x.dtype) + dy, xs[:, None, :, None].astype(x.dtype) + dx
    pixels = x.transpose(0, 2, 3, 1).reshape(batch, height, width, offset_groups, channels // offset_groups)
    image, group = (
        jnp.arange(batch, dtype=np.int32).reshape(batch, 1, 1, 1, 1, 1),
        np.arange(offset_groups, dtype=np.int32),
    )
    read = jnp.zeros((*ys.shape, pixels.shape[-1]), x.dtype)
    for row, row_inside, row_share in _neighbours(ys, height) if batch != 0 else ():
        for column, column_inside, column_share in _neighbours(xs, width):
            values = pixels.at[image, row, column, group].get(mode="clip", wrap_negative_indices=False)
            read += (
                jnp.where((row_inside & column_inside)[..., None], values, 0) * (row_share * column_share)[..., None]
            )
    if use_mask:
        read *= by_tap("mask", mask, 1)[0][..., None]
    read = read.reshape(batch, rows, columns, tall, wide, groups, inputs)
    weight = weight.reshape(groups, outputs // groups, inputs, tall, wide)
    found = multiplied(functools.partial(jnp.einsum, "nhwijgc,gocij->ngohw"), read, weight)
    return found.reshape(batch, outputs, rows, columns) + _shaped("bias", bias, (outputs,))[:, None, None]
