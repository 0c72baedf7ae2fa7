"""Folding a batch norm's running statistics into the layer before it, for inference."""

import copy
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn.parameter import Parameter

Fused = tuple[Parameter, Parameter]


def _fold(
    weight: Tensor,
    bias: Tensor | None,
    channel_dim: int,
    mean: Tensor,
    var: Tensor,
    eps: float,
    scale: Tensor | None,
    shift: Tensor | None,
) -> Fused:
    factor = tshim.rsqrt(var + eps) * (1 if scale is None else scale)
    new_weight = weight * factor.reshape([-1 if dim == channel_dim else 1 for dim in range(weight.dim())])
    new_bias = (-mean if bias is None else bias - mean) * factor + (0 if shift is None else shift)
    return (
        Parameter(new_weight.to(weight.dtype), weight.requires_grad),
        Parameter(new_bias.to((weight if bias is None else bias).dtype), bias is not None and bias.requires_grad),
    )


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> Fused:
    """Return the weight and bias of a convolution that includes the batch norm."""
    return _fold(conv_w, conv_b, int(transpose), bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_linear_bn_weights(
    linear_w: Tensor, linear_b: Tensor | None, bn_rm: Tensor, bn_rv: Tensor, bn_eps: float, bn_w: Tensor, bn_b: Tensor
) -> Fused:
    """Return the weight and bias of a linear layer that includes the batch norm."""
    return _fold(linear_w, linear_b, 0, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def _fused_copy(layer: Any, bn: Any, channel_dim: int) -> Any:
    if layer.training or bn.training:
        raise AssertionError("Fusion only for eval: call .eval() on both modules")
    if bn.running_mean is None or bn.running_var is None:
        raise AssertionError("Fusion needs a batch norm that tracks running statistics")
    fused = copy.deepcopy(layer)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    fused.weight, fused.bias = _fold(layer.weight, layer.bias, channel_dim, *norm)
    return fused


def fuse_conv_bn_eval(conv: Any, bn: Any, transpose: bool = False) -> Any:
    """Return a convolution that computes bn(conv(x))."""
    return _fused_copy(conv, bn, int(transpose))


def fuse_linear_bn_eval(linear: Any, bn: Any) -> Any:
    """Return a linear layer that computes bn(linear(x))."""
    if bn.num_features not in (1, linear.out_features):
        raise AssertionError(f"Cannot fuse {linear.out_features} outputs with a norm of {bn.num_features} features")
    return _fused_copy(linear, bn, 0)
