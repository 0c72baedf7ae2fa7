"""Batch and instance normalisation, which keep running statistics for each channel."""

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes, strides
from tshim._core.sizes import Shape, wrap_dim
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar
from tshim._ops.nn.common import Call, count, widened
from tshim._ops.nn.moments import moments, statistics_dtype
from tshim._registry import aten, composite, kernel

_PER_CHANNEL = ("weight", "bias", "running_mean", "running_var")


def _check(call: Call) -> None:
    x = call["x"]
    if x.numel == 0:
        return
    wrap_dim(1, x.ndim)
    for name in _PER_CHANNEL:
        if call.get(name) is not None and call[name].numel != x.shape[1]:
            raise RuntimeError(f"{name} should contain {x.shape[1]} elements not {call[name].numel}")
    missing = [name for name in _PER_CHANNEL[2:] if call.get(name) is None]
    if missing and not call.get("training", True):
        raise RuntimeError(f"{missing[0]} must be defined in evaluation mode")
    if len(missing) == 1:
        raise ValueError("running_mean and running_var must either both be None or neither be None")


def _layout(call: Call, shape: Shape, position: int) -> Shape | None:
    x = call["x"]
    if position or x.contiguous or not strides.looks_channels_last(x.shape, x.strides):
        return None
    return strides.in_order(shape, strides.CHANNELS_LAST[x.ndim])


def by_channel(values: Array | None, x: Array) -> Any:
    """One value for each channel, shaped to broadcast with x."""
    return None if values is None else widened(values).reshape(1, x.shape[1], *(1,) * (x.ndim - 2))


def other_than_channel(x: Array) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


def blended(running: Array | None, latest: Array, momentum: Scalar) -> Array | None:
    if running is None:
        return None
    latest = lax.stop_gradient(latest).reshape(running.shape)
    share, rest = (jnp.asarray(value).astype(latest.dtype) for value in (momentum, 1 - momentum))
    return (share * latest + rest * widened(running)).astype(running.dtype)


def unbiased(variance: Array, size: Any) -> Array:
    return variance * (count(size, variance) / count(size - 1, variance))


def _normalise(
    x: Array, parameters: tuple[Any, ...], axes: tuple[int, ...] | None, momentum: Scalar, eps: float
) -> tuple[Array, ...]:
    """The result, the mean and reciprocal deviation over `axes`, and the new running statistics.

    Without axes the running statistics are used, and stay as they are.
    """
    saved = statistics_dtype(x, *parameters)
    unused = jnp.zeros(0, saved), jnp.zeros(0, saved), None, None
    if x.size == 0:
        return x, *unused
    weight, bias, *running = (by_channel(values, x) for values in parameters)
    if axes is None:
        scale = lax.rsqrt(running[1] + eps)
        y = (widened(x) - running[0]) * (scale if weight is None else scale * weight)
        return (y if bias is None else y + bias).astype(x.dtype), *unused
    found = moments(widened(x), axes)
    rstd = found.rstd(eps) if eps else jnp.where(found.variance == 0, 0, found.rstd(eps))
    y = found.scaled(rstd if weight is None else rstd * weight, bias)
    latest = found.mean, unbiased(found.variance, math.prod(x.shape[axis] for axis in axes))
    updates = (blended(old, new.mean(0), momentum) for old, new in zip(parameters[2:], latest, strict=True))
    return y.astype(x.dtype), found.mean.ravel().astype(saved), rstd.ravel().astype(saved), *updates


# PyTorch updates running statistics with no change of version, so they are not among what backward guards.
_OPTIONS = {"check": _check, "accepts": dtypes.FLOATS, "dynamic": ("momentum",), "saves": ("x", "weight")}
_NATIVE = _OPTIONS | {"layout": _layout, "differentiable": (True, False, False, False)}
_RUNNING = _PER_CHANNEL[2:]


@kernel(
    "batch_norm", **_OPTIONS, layout=_layout, writes=_RUNNING, has_by_products=True, node="NativeBatchNormBackward0"
)
def batch_norm(
    x: Array,
    /,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    training: bool,
    momentum: Scalar,
    eps: float,
    cudnn_enabled: bool,
) -> tuple[Array, ...]:
    axes = other_than_channel(x) if training else None
    y, _, _, *updates = _normalise(x, (weight, bias, running_mean, running_var), axes, momentum, eps)
    return y, *updates


@kernel("native_batch_norm", **_NATIVE, writes=_RUNNING)
@kernel("_native_batch_norm_legit.default", **_NATIVE, constant=_RUNNING)
def native_batch_norm(
    x: Array,
    /,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    training: bool,
    momentum: Scalar,
    eps: float,
) -> tuple[Array, ...]:
    if training and x.size == 0:
        raise RuntimeError(f"input tensor must have at least one element, but got the shape {list(x.shape)}")
    axes = other_than_channel(x) if training else None
    return _normalise(x, (weight, bias, running_mean, running_var), axes, momentum, eps)


@composite("_native_batch_norm_legit.no_stats")
def _without_statistics(x: Tensor, /, weight: Any, bias: Any, training: bool, momentum: float, eps: float) -> Any:
    return aten.native_batch_norm(x, weight, bias, None, None, training, momentum, eps)


def _in_mode(training: bool, reserve: bool) -> Any:
    def run(x: Tensor, /, weight: Any, bias: Any, running_mean: Any, running_var: Any, momentum: Any, eps: Any) -> Any:
        results = aten.native_batch_norm(x, weight, bias, running_mean, running_var, training, momentum, eps)
        # The last result is cuDNN's workspace, which is empty everywhere else.
        return (*results, x.new_empty(0, dtype=dtypes.uint8)) if reserve else results

    return run


composite("_native_batch_norm_legit_no_training")(_in_mode(training=False, reserve=False))
composite("_batch_norm_no_update")(_in_mode(training=False, reserve=True))
composite("_batch_norm_with_update")(_in_mode(training=True, reserve=True))


@kernel("batch_norm_update_stats", **_OPTIONS, writes=_RUNNING)
def batch_norm_update_stats(
    x: Array, /, running_mean: Array | None, running_var: Array | None, momentum: Scalar
) -> tuple[Array, ...]:
    if x.size == 0:
        raise RuntimeError(f"input tensor must have at least one element, but got the shape {list(x.shape)}")
    saved, found = statistics_dtype(x, running_mean, running_var), moments(widened(x), other_than_channel(x))
    return (
        found.mean.ravel().astype(saved),
        found.variance.ravel().astype(saved),
        blended(running_mean, found.mean, momentum),
        blended(running_var, unbiased(found.variance, x.size // x.shape[1]), momentum),
    )


def _check_instances(call: Call) -> None:
    if not call["use_input_stats"] and None in (call["running_mean"], call["running_var"]):
        raise RuntimeError("running_mean and running_var must be defined when use_input_stats is false")
    _check(call)


@kernel(
    "instance_norm",
    **_OPTIONS | {"check": _check_instances},
    writes=_RUNNING,
    has_by_products=True,
    node="ViewBackward0",
)
def instance_norm(
    x: Array,
    /,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array | None,
    running_var: Array | None,
    use_input_stats: bool,
    momentum: Scalar,
    eps: float,
    cudnn_enabled: bool,
) -> tuple[Array, ...]:
    axes = other_than_channel(x)[1:] if use_input_stats else None
    y, _, _, *updates = _normalise(x, (weight, bias, running_mean, running_var), axes, momentum, eps)
    return y, *updates
