"""Losses that compare an input with a target element by element."""

import math

import jax
import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array, require
from tshim._ops.nn.common import (
    Call,
    at_least,
    check_expands,
    check_floating,
    named_by_reduction,
    reduced,
    refuse_bools,
    widened,
    with_gradient_of,
)
from tshim._ops.pointwise.rules import with_tangents
from tshim._ops.reduction.norms import magnitude
from tshim._registry import Promote, kernel, layouts, pointwise


@pointwise("mse_loss", accepts=dtypes.FLOATS)
def mse_loss(x: Array, target: Array, /, reduction: int) -> Array:
    return reduced(jnp.square(x - target), reduction)


@pointwise(
    "l1_loss",
    check=lambda call: refuse_bools(call["x"], call["target"]),
    accepts=dtypes.NUMBERS,
    node=named_by_reduction("AbsBackward0"),
)
def l1_loss(x: Array, target: Array, /, reduction: int) -> Array:
    return reduced(magnitude(x - target), reduction)


@pointwise("smooth_l1_loss", accepts=dtypes.FLOATS)
def smooth_l1_loss(x: Array, target: Array, /, reduction: int, beta: float) -> Array:
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss does not support negative values for beta, such as {beta}")
    return reduced(_huber(x - target, beta) / beta if beta else magnitude(x - target), reduction)


def _huber(error: Array, delta: float) -> Array:
    near = abs(error) < delta
    return jnp.where(near, 0.5 * jnp.square(jnp.where(near, error, 0)), delta * (abs(error) - 0.5 * delta))


@kernel("huber_loss", accepts=dtypes.FLOATS, opmath=True, broadcasts=True, layout=layouts.like_first)
def huber_loss(x: Array, target: Array, /, reduction: int, delta: float) -> Array:
    if delta <= 0:
        raise RuntimeError(f"huber_loss does not support non-positive values for delta, such as {delta}")
    return reduced(_huber(x - cast(target, x.dtype), delta), reduction)


@jax.custom_jvp
def _bernoulli_loss(p: Array, target: Array) -> Array:
    return (target - 1) * jnp.maximum(jnp.log1p(-p), -100) - target * jnp.maximum(jnp.log(p), -100)


# The floor keeps the gradient of a saturated prediction finite, and pointing the right way.
_bernoulli_loss.defjvps(
    lambda dp, loss, p, target: dp * ((p - target) / at_least((1 - p) * p, 1e-12)),
    lambda dtarget, loss, p, target: dtarget * (jnp.log1p(-p) - jnp.log(p)),
)


def _weighted(losses: Array, weight: Array | None) -> Array:
    if weight is None:
        return losses
    check_expands("weight", weight.shape, losses.shape)
    return losses * cast(weight, losses.dtype)


@kernel(
    "binary_cross_entropy",
    promote=Promote.SAME,
    operands=("p", "target"),
    accepts=dtypes.FLOATS,
    opmath=True,
    layout=layouts.like_first,
)
def binary_cross_entropy(p: Array, target: Array, /, weight: Array | None, reduction: int) -> Array:
    if [size for size in p.shape if size != 1] != [size for size in target.shape if size != 1]:
        raise RuntimeError(f"the target's shape, {list(target.shape)}, must match the input's, {list(p.shape)}")
    for name, values in (("input", p), ("target", target)):
        require(
            ((values >= 0) & (values <= 1)).all(), RuntimeError, f"all elements of {name} should be between 0 and 1"
        )
    return reduced(_weighted(_bernoulli_loss(p, target.reshape(p.shape)), weight), reduction)


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    return jnp.minimum(x, 0) - jnp.log1p(jnp.exp(-abs(x)))


_log_sigmoid.defjvps(lambda dx, y, x: dx * jax.nn.sigmoid(-x))


def _like_target(call: Call, shape: Shape, position: int) -> Shape | None:
    return layouts.like_first({"target": call["target"]}, shape, position)


@kernel("binary_cross_entropy_with_logits", accepts=dtypes.FLOATS, layout=_like_target)
def binary_cross_entropy_with_logits(
    x: Array, target: Array, /, weight: Array | None, pos_weight: Array | None, reduction: int
) -> Array:
    dtype = target.dtype
    if dtypes.from_numpy(dtype) not in dtypes.FLOATS:
        raise RuntimeError(f"result type Float can't be cast to the desired output type, the target's {dtype}")
    check_expands("input", x.shape, target.shape)
    common = jnp.result_type(widened(x), target)
    x, target = x.astype(common), target.astype(common)
    logs = _log_sigmoid(x)
    if pos_weight is not None:
        check_expands("pos_weight", pos_weight.shape, x.shape)
        logs *= (cast(pos_weight, common) - 1) * target + 1
    return reduced(_weighted((1 - target) * x - logs, weight), reduction).astype(dtype)


# JAX's own rule would first divide the gradient by the exponential, which underflows in float16.
@with_tangents(lambda t, y, x: t * (jnp.exp(x) / (1 + jnp.exp(x))))
def _log_one_plus_exp(x: Array) -> Array:
    return jnp.log1p(jnp.exp(x))


# No `opmath`: in PyTorch the exponential of a float16 overflows, and so does the loss.
@kernel("soft_margin_loss", check=lambda call: check_floating("the input", call["x"]), accepts=dtypes.FLOATS)
def soft_margin_loss(x: Array, target: Array, /, reduction: int) -> Array:
    check_expands("target", target.shape, x.shape)
    return reduced(_log_one_plus_exp(-x * cast(target, x.dtype)), reduction)


@pointwise(
    "_multilabel_soft_margin_loss(Tensor self, Tensor target, Tensor? weight, int reduction) -> Tensor",
    accepts=dtypes.FLOATS,
    layout=layouts.contiguous,
    node=named_by_reduction("DivBackward0"),
)
def multilabel_soft_margin_loss(x: Array, target: Array, /, weight: Array | None, reduction: int) -> Array:
    if x.ndim == 0:
        raise IndexError("Dimension out of range: a 0-d input has no dimension of classes")
    losses = (target - 1) * _log_sigmoid(-x) - target * _log_sigmoid(x)
    return reduced((losses if weight is None else losses * weight).mean(x.ndim - 1), reduction)


def _refuse_inexact(call: Call) -> None:
    for spec in (call["x"], call["target"]):
        if not spec.dtype.is_floating_point:
            raise RuntimeError(f"kl_div: {'Complex' if spec.dtype.is_complex else 'Integral'} inputs not supported.")


@pointwise("kl_div", check=_refuse_inexact, accepts=dtypes.FLOATS, node=named_by_reduction("SubBackward0"))
def kl_div(x: Array, target: Array, /, reduction: int, log_target: bool) -> Array:
    if log_target:
        return reduced(jnp.exp(target) * (target - x), reduction)
    entropy = target * jnp.log(target)
    return reduced(with_gradient_of(jnp.where(target == 0, 0, entropy), entropy) - target * x, reduction)


def _check_counts(call: Call) -> None:
    if call["target"].dtype is dtypes.bool:
        refuse_bools(call["target" if call["full"] else "x"])


@pointwise(
    "poisson_nll_loss",
    check=_check_counts,
    promote=Promote.FLOAT,
    accepts=dtypes.FLOATS,
    node=named_by_reduction("SubBackward0"),
)
def poisson_nll_loss(x: Array, target: Array, /, log_input: bool, full: bool, eps: float, reduction: int) -> Array:
    losses = jnp.exp(x) - target * x if log_input else x - target * jnp.log(x + eps)
    if full:
        stirling = (target + 0.5) * jnp.log(target) - target + 0.5 * math.log(2 * math.pi)
        losses += jnp.where(target <= 1, 0, stirling)
    return reduced(losses, reduction)


def _check_variance(call: Call) -> None:
    if not call["var"].dtype.is_complex:  # which `accepts` refuses, with another class of error
        check_floating("var", call["var"])


@pointwise(
    "_gaussian_nll_loss(Tensor self, Tensor target, Tensor var, bool full, float eps, int reduction) -> Tensor",
    check=_check_variance,
    accepts=dtypes.FLOATS,
    node=named_by_reduction("MulBackward0"),
)
def gaussian_nll_loss(x: Array, target: Array, var: Array, /, full: bool, eps: float, reduction: int) -> Array:
    require(~(var < 0).any(), ValueError, "var has negative entry/entries")
    var = with_gradient_of(at_least(var, eps), var)
    losses = 0.5 * (jnp.log(var) + jnp.square(x - target) / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
