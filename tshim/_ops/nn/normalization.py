"""The normalisations that keep no statistics: layer, RMS, group, local response and weight."""

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes, formats, sizes
from tshim._core.casting import cast
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array, axes_of
from tshim._ops.nn.common import Call, widened
from tshim._ops.nn.moments import moments, standardized, statistics_dtype
from tshim._registry import Promote, kernel, layouts


def _trailing_axes(x: Array, shape: Shape, **parameters: Array | None) -> tuple[int, ...]:
    if not shape:
        raise RuntimeError("Expected normalized_shape to be at least 1-dimensional, but it is empty")
    for name, values in parameters.items():
        if values is not None and values.shape != shape:
            raise RuntimeError(
                f"Expected {name} to be of same shape as normalized_shape, {list(shape)}, not {list(values.shape)}"
            )
    if x.shape[-len(shape) :] != shape:
        raise RuntimeError(f"Given normalized_shape={list(shape)}, the input cannot have the shape {list(x.shape)}")
    return tuple(range(x.ndim - len(shape), x.ndim))


@kernel("native_layer_norm", accepts=dtypes.FLOATS, differentiable=(True, False, False))
def native_layer_norm(
    x: Array, /, normalized_shape: Shape, weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, Array, Array]:
    axes = _trailing_axes(x, normalized_shape, weight=weight, bias=bias)
    saved, mean = statistics_dtype(x, weight, bias), widened(x).mean(axes, keepdims=True)
    y, rstd = standardized(widened(x), axes, eps)
    y = y if weight is None else y * widened(weight)
    y = y if bias is None else y + widened(bias)
    mean = jnp.zeros_like(mean) if x.size == 0 else mean
    return y.astype(x.dtype), mean.astype(saved), rstd.astype(saved)


@kernel(
    "layer_norm",
    recomputes=True,
    has_by_products=True,
    accepts=dtypes.FLOATS,
    node="NativeLayerNormBackward0",
    saves=("x", "weight", "bias"),
)
def layer_norm(x: Array, /, normalized_shape: Shape, weight: Array | None, bias: Array | None, eps: float) -> Array:
    return native_layer_norm(x, normalized_shape, weight, bias, eps)[0]


_RMS = {"accepts": dtypes.INEXACT, "layout": layouts.channels_last_if_first}


@kernel("_fused_rms_norm", **_RMS)
def fused_rms_norm(x: Array, /, normalized_shape: Shape, weight: Array | None, eps: Any) -> tuple[Array, Array]:
    if x.ndim < len(normalized_shape):
        raise ValueError(f"Input tensor must have at least {len(normalized_shape)} dimensions, but got {x.ndim}")
    axes, wide = _trailing_axes(x, normalized_shape, weight=weight), widened(x)
    eps = float(jnp.finfo(wide.dtype).eps) if eps is None else eps
    scale = lax.rsqrt(jnp.square(wide).mean(axes, keepdims=True) + eps)
    y = wide * scale
    return (y if weight is None else y * cast(weight, y.dtype)).astype(x.dtype), scale


@kernel("rms_norm", **_RMS, node="MulBackward0", saves=("x", "weight"))
def rms_norm(x: Array, /, normalized_shape: Shape, weight: Array | None, eps: float | None) -> Array:
    return fused_rms_norm(x, normalized_shape, weight, eps)[0]


def _by_groups(x: Array, shape: Shape, groups: int, weight: Any, bias: Any, eps: float) -> tuple[Array, Array, Array]:
    batch, channels, area = shape
    if groups <= 0 or channels % groups:
        raise RuntimeError(f"the input's {channels} channels are not divisible by num_groups={groups}")
    for name, values in (("weight", weight), ("bias", bias)):
        if values is not None and values.shape != (channels,):
            raise RuntimeError(f"{name} must be a vector of {channels} channels, not of shape {list(values.shape)}")
    saved, each = statistics_dtype(x, weight, bias), channels // groups
    weight, bias = (None if values is None else widened(values).reshape(groups, each, 1) for values in (weight, bias))
    found = moments(widened(x).reshape(batch, groups, each, area), (2, 3))
    rstd = found.rstd(eps)
    y = found.scaled(rstd if weight is None else rstd * weight, bias).reshape(x.shape).astype(x.dtype)
    return y, found.mean.reshape(batch, groups).astype(saved), rstd.reshape(batch, groups).astype(saved)


_GROUPS = {"accepts": dtypes.FLOATS, "layout": layouts.channels_last_if_first}


@kernel("group_norm", **_GROUPS, has_by_products=True, node="NativeGroupNormBackward0", saves=("x", "weight"))
def group_norm(x: Array, /, num_groups: int, weight: Any, bias: Any, eps: float, cudnn_enabled: bool) -> Array:
    sizes.wrap_dim(1, x.ndim)
    return _by_groups(x, (*x.shape[:2], math.prod(x.shape[2:])), num_groups, weight, bias, eps)[0]


def _check_dense(call: Call) -> None:
    x = call["x"]
    if not (x.contiguous or x.is_contiguous(formats.channels_last) or x.is_contiguous(formats.channels_last_3d)):
        raise RuntimeError("native_group_norm expects an input that is contiguous or channels last: call group_norm")


@kernel("native_group_norm", **_GROUPS, check=_check_dense)
def native_group_norm(
    x: Array, /, weight: Array | None, bias: Array | None, N: int, C: int, HxW: int, group: int, eps: float
) -> tuple[Array, Array, Array]:
    if N * C * HxW != x.size:
        raise RuntimeError(f"an input of shape {list(x.shape)} does not hold N={N} by C={C} by HxW={HxW} elements")
    return _by_groups(x, (N, C, HxW), group, weight, bias, eps)


def _check_response(call: Call) -> None:
    if call["x"].dtype not in dtypes.FLOATS | {dtypes.int64}:
        raise NotImplementedError(f"\"local_response_norm\" not implemented for '{call['x'].dtype.label}'")


@kernel(
    "_local_response_norm(Tensor self, int size, float alpha, float beta, float k) -> Tensor",
    check=_check_response,
    opmath=True,
    layout=layouts.elementwise,
    node="DivBackward0",
)
def local_response_norm(x: Array, /, size: int, alpha: float, beta: float, k: float) -> Array:
    if size < 1:
        raise RuntimeError(f"the size of the window over channels must be positive, not {size}")
    window, padding = [1] * x.ndim, [(0, 0)] * x.ndim
    window[1], padding[1] = size, (size // 2, (size - 1) // 2)
    energy = lax.reduce_window(x * x, x.dtype.type(0), lax.add, window, (1,) * x.ndim, padding)
    if jnp.issubdtype(x.dtype, jnp.integer):  # PyTorch takes the mean in integers
        x, energy = (cast(each, dtypes.get_default_dtype().numpy) for each in (x, energy // size * size))
    return x / (energy * (alpha / size) + k) ** beta


def _check_weight_norm(call: Call) -> None:
    sizes.broadcast(call["v"].shape, call["g"].shape)


def _direction_scaled(v: Array, g: Array, kept: tuple[int, ...]) -> tuple[Array, Array]:
    wide = widened(v)
    norm = jnp.sqrt(jnp.square(abs(wide)).sum([axis for axis in range(v.ndim) if axis not in kept], keepdims=True))
    return (wide * (widened(g) / norm)).astype(v.dtype), norm


_WEIGHT = {"check": _check_weight_norm, "promote": Promote.COMMON, "accepts": dtypes.INEXACT, "saves": ("v", "g")}


@kernel("_weight_norm", **_WEIGHT, node="WeightNormInterfaceBackward0")
def weight_norm(v: Array, g: Array, /, dim: int) -> Array:
    """`g * v / |v|`, with a norm for each index of `dim`. Here -1 means one norm of the whole tensor."""
    return _direction_scaled(v, g, () if dim == -1 else axes_of(dim, v.ndim))[0]


@kernel("_weight_norm_interface", **_WEIGHT, differentiable=(True, False))
def weight_norm_interface(v: Array, g: Array, /, dim: int) -> tuple[Array, Array]:
    return _direction_scaled(v, g, axes_of(dim, v.ndim))
