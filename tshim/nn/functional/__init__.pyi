# Written by tools/generate_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-cannot-match, overload-overlap, override, misc"
from builtins import bool as _bool, complex as _complex, float as _float, int as _int
from collections.abc import Iterator, Sequence
from typing import Any, Self, overload
from tshim import return_types as _results
from tshim._core.device import device as _device
from tshim._core.dtypes import dtype as _dtype
from tshim._core.formats import layout as _layout, memory_format as _memory_format
from tshim._core.generator import Generator as _Generator
from tshim._core.tensor import Tensor as _Tensor
from tshim.nn import grad as grad
from tshim.nn.functional._activations import celu as celu
from tshim.nn.functional._activations import elu as elu
from tshim.nn.functional._activations import glu as glu
from tshim.nn.functional._activations import hardsigmoid as hardsigmoid
from tshim.nn.functional._activations import hardswish as hardswish
from tshim.nn.functional._activations import hardtanh as hardtanh
from tshim.nn.functional._activations import leaky_relu as leaky_relu
from tshim.nn.functional._activations import mish as mish
from tshim.nn.functional._activations import relu as relu
from tshim.nn.functional._activations import relu6 as relu6
from tshim.nn.functional._activations import selu as selu
from tshim.nn.functional._activations import sigmoid as sigmoid
from tshim.nn.functional._activations import silu as silu
from tshim.nn.functional._activations import softsign as softsign
from tshim.nn.functional._activations import tanh as tanh
from tshim.nn.functional._activations import tanhshrink as tanhshrink
from tshim.nn.functional._activations import threshold as threshold
from tshim.nn.functional._checks import assert_int_or_pair as assert_int_or_pair
from tshim.nn.functional._classification_losses import binary_cross_entropy as binary_cross_entropy
from tshim.nn.functional._classification_losses import binary_cross_entropy_with_logits as binary_cross_entropy_with_logits
from tshim.nn.functional._classification_losses import cross_entropy as cross_entropy
from tshim.nn.functional._classification_losses import ctc_loss as ctc_loss
from tshim.nn.functional._classification_losses import kl_div as kl_div
from tshim.nn.functional._classification_losses import linear_cross_entropy as linear_cross_entropy
from tshim.nn.functional._classification_losses import multilabel_soft_margin_loss as multilabel_soft_margin_loss
from tshim.nn.functional._classification_losses import nll_loss as nll_loss
from tshim.nn.functional._convolution import fold as fold
from tshim.nn.functional._convolution import pad as pad
from tshim.nn.functional._convolution import unfold as unfold
from tshim.nn.functional._dropout import alpha_dropout as alpha_dropout
from tshim.nn.functional._dropout import dropout as dropout
from tshim.nn.functional._dropout import dropout1d as dropout1d
from tshim.nn.functional._dropout import dropout2d as dropout2d
from tshim.nn.functional._dropout import dropout3d as dropout3d
from tshim.nn.functional._dropout import feature_alpha_dropout as feature_alpha_dropout
from tshim.nn.functional._dropout import gumbel_softmax as gumbel_softmax
from tshim.nn.functional._dropout import rrelu as rrelu
from tshim.nn.functional._dropout import rrelu_ as rrelu_
from tshim.nn.functional._embedding import embedding as embedding
from tshim.nn.functional._embedding import embedding_bag as embedding_bag
from tshim.nn.functional._margin_losses import cosine_embedding_loss as cosine_embedding_loss
from tshim.nn.functional._margin_losses import hinge_embedding_loss as hinge_embedding_loss
from tshim.nn.functional._margin_losses import margin_ranking_loss as margin_ranking_loss
from tshim.nn.functional._margin_losses import multi_margin_loss as multi_margin_loss
from tshim.nn.functional._margin_losses import multilabel_margin_loss as multilabel_margin_loss
from tshim.nn.functional._margin_losses import soft_margin_loss as soft_margin_loss
from tshim.nn.functional._margin_losses import triplet_margin_loss as triplet_margin_loss
from tshim.nn.functional._margin_losses import triplet_margin_with_distance_loss as triplet_margin_with_distance_loss
from tshim.nn.functional._multi_head import multi_head_attention_forward as multi_head_attention_forward
from tshim.nn.functional._normalization import batch_norm as batch_norm
from tshim.nn.functional._normalization import group_norm as group_norm
from tshim.nn.functional._normalization import instance_norm as instance_norm
from tshim.nn.functional._normalization import layer_norm as layer_norm
from tshim.nn.functional._normalization import local_response_norm as local_response_norm
from tshim.nn.functional._normalization import normalize as normalize
from tshim.nn.functional._normalization import rms_norm as rms_norm
from tshim.nn.functional._pooling import adaptive_avg_pool2d as adaptive_avg_pool2d
from tshim.nn.functional._pooling import adaptive_avg_pool3d as adaptive_avg_pool3d
from tshim.nn.functional._pooling import adaptive_max_pool1d as adaptive_max_pool1d
from tshim.nn.functional._pooling import adaptive_max_pool1d_with_indices as adaptive_max_pool1d_with_indices
from tshim.nn.functional._pooling import adaptive_max_pool2d as adaptive_max_pool2d
from tshim.nn.functional._pooling import adaptive_max_pool2d_with_indices as adaptive_max_pool2d_with_indices
from tshim.nn.functional._pooling import adaptive_max_pool3d as adaptive_max_pool3d
from tshim.nn.functional._pooling import adaptive_max_pool3d_with_indices as adaptive_max_pool3d_with_indices
from tshim.nn.functional._pooling import fractional_max_pool2d as fractional_max_pool2d
from tshim.nn.functional._pooling import fractional_max_pool2d_with_indices as fractional_max_pool2d_with_indices
from tshim.nn.functional._pooling import fractional_max_pool3d as fractional_max_pool3d
from tshim.nn.functional._pooling import fractional_max_pool3d_with_indices as fractional_max_pool3d_with_indices
from tshim.nn.functional._pooling import lp_pool1d as lp_pool1d
from tshim.nn.functional._pooling import lp_pool2d as lp_pool2d
from tshim.nn.functional._pooling import lp_pool3d as lp_pool3d
from tshim.nn.functional._pooling import max_pool1d as max_pool1d
from tshim.nn.functional._pooling import max_pool1d_with_indices as max_pool1d_with_indices
from tshim.nn.functional._pooling import max_pool2d as max_pool2d
from tshim.nn.functional._pooling import max_pool2d_with_indices as max_pool2d_with_indices
from tshim.nn.functional._pooling import max_pool3d as max_pool3d
from tshim.nn.functional._pooling import max_pool3d_with_indices as max_pool3d_with_indices
from tshim.nn.functional._pooling import max_unpool1d as max_unpool1d
from tshim.nn.functional._pooling import max_unpool2d as max_unpool2d
from tshim.nn.functional._pooling import max_unpool3d as max_unpool3d
from tshim.nn.functional._products import ScalingType as ScalingType
from tshim.nn.functional._products import SwizzleType as SwizzleType
from tshim.nn.functional._products import grouped_mm as grouped_mm
from tshim.nn.functional._products import scaled_grouped_mm as scaled_grouped_mm
from tshim.nn.functional._products import scaled_mm as scaled_mm
from tshim.nn.functional._regression_losses import gaussian_nll_loss as gaussian_nll_loss
from tshim.nn.functional._regression_losses import huber_loss as huber_loss
from tshim.nn.functional._regression_losses import l1_loss as l1_loss
from tshim.nn.functional._regression_losses import mse_loss as mse_loss
from tshim.nn.functional._regression_losses import poisson_nll_loss as poisson_nll_loss
from tshim.nn.functional._regression_losses import smooth_l1_loss as smooth_l1_loss
from tshim.nn.functional._resampling import GRID_SAMPLE_INTERPOLATION_MODES as GRID_SAMPLE_INTERPOLATION_MODES
from tshim.nn.functional._resampling import GRID_SAMPLE_PADDING_MODES as GRID_SAMPLE_PADDING_MODES
from tshim.nn.functional._resampling import affine_grid as affine_grid
from tshim.nn.functional._resampling import grid_sample as grid_sample
from tshim.nn.functional._resampling import interpolate as interpolate
from tshim.nn.functional._resampling import upsample as upsample
from tshim.nn.functional._resampling import upsample_bilinear as upsample_bilinear
from tshim.nn.functional._resampling import upsample_nearest as upsample_nearest
from tshim.nn.functional._softmax import log_softmax as log_softmax
from tshim.nn.functional._softmax import softmax as softmax
from tshim.nn.functional._softmax import softmin as softmin

def adaptive_avg_pool1d(input: _Tensor, output_size: Sequence[_int] | _int) -> _Tensor: ...
def avg_pool1d(input: _Tensor, kernel_size: Sequence[_int] | _int, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., ceil_mode: _bool = False, count_include_pad: _bool = True) -> _Tensor: ...
def avg_pool2d(input: _Tensor, kernel_size: Sequence[_int] | _int, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., ceil_mode: _bool = False, count_include_pad: _bool = True, divisor_override: _int | None = None, *, out: _Tensor | None = None) -> _Tensor: ...
def avg_pool3d(input: _Tensor, kernel_size: Sequence[_int] | _int, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., ceil_mode: _bool = False, count_include_pad: _bool = True, divisor_override: _int | None = None, *, out: _Tensor | None = None) -> _Tensor: ...
def bilinear(input1: _Tensor, input2: _Tensor, weight: _Tensor, bias: _Tensor | None = None) -> _Tensor: ...
def celu_(input: _Tensor, alpha: _complex | _Tensor = 1.0) -> _Tensor: ...
def channel_shuffle(input: _Tensor, groups: _int) -> _Tensor: ...
@overload
def conv1d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., dilation: Sequence[_int] | _int = ..., groups: _int = 1) -> _Tensor: ...
@overload
def conv1d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: str = 'valid', dilation: Sequence[_int] | _int = ..., groups: _int = 1) -> _Tensor: ...
@overload
def conv2d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., dilation: Sequence[_int] | _int = ..., groups: _int = 1) -> _Tensor: ...
@overload
def conv2d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: str = 'valid', dilation: Sequence[_int] | _int = ..., groups: _int = 1) -> _Tensor:
    """What `nn.Conv2d` computes, with filters that the caller holds. They are not flipped.

    `stride`, `padding` and `dilation` each take a (height, width) pair, or one number for both.

    Formula:
        y[n, o, i, j] = bias[o] + sum over c, a, b of
            weight[o, c, a, b] * padded[n, c, i * stride + a * dilation, j * stride + b * dilation]

    Args:
        input: The images.
        weight: The filters.
        bias: An offset for each filter, or None.
        stride: How far a filter moves between outputs.
        padding: How many zeros are added at each edge. "valid" adds none, and "same" keeps the size, for a stride
            of 1.
        dilation: The distance between a filter's taps.
        groups: Splits the channels into this many independent convolutions.

    Shape:
        input (N, C_in, H, W), weight (C_out, C_in / groups, kH, kW) -> (N, C_out, H_out, W_out)
        H_out = (H + 2 * padding - dilation * (kH - 1) - 1) // stride + 1, and likewise W_out.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.conv2d(torch.arange(16.0).view(1, 1, 4, 4), torch.ones(1, 1, 3, 3))
        tensor([[[[45., 54.],
                  [81., 90.]]]])
    """
@overload
def conv3d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., dilation: Sequence[_int] | _int = ..., groups: _int = 1) -> _Tensor: ...
@overload
def conv3d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: str = 'valid', dilation: Sequence[_int] | _int = ..., groups: _int = 1) -> _Tensor: ...
def conv_tbc(input: _Tensor, weight: _Tensor, bias: _Tensor, pad: _int = 0) -> _Tensor: ...
def conv_transpose1d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., output_padding: Sequence[_int] | _int = ..., groups: _int = 1, dilation: Sequence[_int] | _int = ...) -> _Tensor: ...
def conv_transpose2d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., output_padding: Sequence[_int] | _int = ..., groups: _int = 1, dilation: Sequence[_int] | _int = ...) -> _Tensor: ...
def conv_transpose3d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, stride: Sequence[_int] | _int = ..., padding: Sequence[_int] | _int = ..., output_padding: Sequence[_int] | _int = ..., groups: _int = 1, dilation: Sequence[_int] | _int = ...) -> _Tensor: ...
def cosine_similarity(x1: _Tensor, x2: _Tensor, dim: _int = 1, eps: _float = 1e-08) -> _Tensor:
    """The cosine of the angle between vectors: 1 for the same direction, and -1 for opposite ones.

    Formula:
        y = sum(x1 * x2) / (max(norm(x1), eps) * max(norm(x2), eps))

    Args:
        x1, x2: Tensors that broadcast together.
        dim: The dimension that each vector lies along.
        eps: The least value of each norm.

    Shape:
        The broadcast shape, without `dim`.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.cosine_similarity(torch.tensor([[3.0, 4.0]]), torch.tensor([[1.0, 0.0]]))
        tensor([0.6000])
    """
def elu_(input: _Tensor, alpha: _complex | _Tensor = 1, scale: _complex | _Tensor = 1, input_scale: _complex | _Tensor = 1) -> _Tensor: ...
def gelu(input: _Tensor, *, approximate: str = 'none', out: _Tensor | None = None) -> _Tensor:
    """A smooth rectifier: weight each element by the chance that a standard normal number is below it.

    Formula:
        y = x * (1 + erf(x / sqrt(2))) / 2

    Args:
        input: x, of a floating-point dtype.
        approximate: "none", or "tanh" for x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2.
        out: A tensor to write the result into.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.gelu(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([-0.1587,  0.0000,  1.9545])
    """
def hardshrink(input: _Tensor, lambd: _complex | _Tensor = 0.5, *, out: _Tensor | None = None) -> _Tensor: ...
def hardtanh_(input: _Tensor, min_val: _complex | _Tensor = -1, max_val: _complex | _Tensor = 1) -> _Tensor: ...
def leaky_relu_(input: _Tensor, negative_slope: _complex | _Tensor = 0.01) -> _Tensor: ...
def linear(input: _Tensor, weight: _Tensor, bias: _Tensor | None = None, *, out: _Tensor | None = None) -> _Tensor:
    """What `nn.Linear` computes, with weights that the caller holds.

    Formula:
        y = input @ weight.T + bias

    Args:
        input: The features, in the last dimension.
        weight: One row for each output feature.
        bias: An offset for each output feature, or None.
        out: A tensor to write the result into.

    Shape:
        input (..., in), weight (out, in), bias (out,) -> (..., out)

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.linear(torch.tensor([1.0, 2.0]), torch.tensor([[1.0, 1.0], [0.0, 10.0]]))
        tensor([ 3., 20.])
    """
def logsigmoid(input: _Tensor, *, out: _Tensor | None = None) -> _Tensor: ...
def native_channel_shuffle(input: _Tensor, groups: _int) -> _Tensor: ...
def one_hot(input: _Tensor, num_classes: _int = -1) -> _Tensor:
    """Turn each class index into a row of zeros with a single 1. The result is int64.

    Formula:
        y[..., c] = 1 if input[...] == c, and otherwise 0

    Args:
        input: int64 indices, none negative.
        num_classes: The length of a row. -1 means one more than the largest index.

    Shape:
        (...) -> (..., num_classes)

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.one_hot(torch.tensor([2, 0]), num_classes=3)
        tensor([[0, 0, 1],
                [1, 0, 0]])
    """
def pairwise_distance(x1: _Tensor, x2: _Tensor, p: _float = 2.0, eps: _float = 1e-06, keepdim: _bool = False) -> _Tensor: ...
def pdist(input: _Tensor, p: _float = 2.0) -> _Tensor: ...
def pixel_shuffle(input: _Tensor, upscale_factor: _int) -> _Tensor: ...
def pixel_unshuffle(input: _Tensor, downscale_factor: _int) -> _Tensor: ...
def prelu(input: _Tensor, weight: _Tensor) -> _Tensor: ...
def relu_(input: _Tensor) -> _Tensor:
    """`relu` in place: it writes the result into the tensor, and returns that tensor."""
def scaled_dot_product_attention(query: _Tensor, key: _Tensor, value: _Tensor, attn_mask: _Tensor | None = None, dropout_p: _float = 0.0, is_causal: _bool = False, *, scale: _float | None = None, enable_gqa: _bool = False, out: _Tensor | None = None) -> _Tensor:
    """For each query, a mean of the values, weighted by how well their keys match it.

    Formula:
        y = dropout(softmax(query @ key.mT * scale + mask)) @ value

    Args:
        query, key, value: Already projected, and split into heads.
        attn_mask: Booleans, where True allows attention, or floats to add to the scores.
        dropout_p: The probability of dropping a weight. It always applies, so pass 0 in evaluation.
        is_causal: Let query i see only keys 0 to i.
        scale: None means 1 / sqrt(E).
        enable_gqa: Allow fewer heads of keys and values, each shared by a group of query heads.
        out: A tensor to write the result into.

    Shape:
        query (N, heads, L, E), key (N, heads, S, E), value (N, heads, S, V) -> (N, heads, L, V)
        attn_mask broadcasts to (N, heads, L, S). The leading dimensions may be left out.

    Example:
        >>> import tshim as torch
        >>> same, value = torch.ones(1, 2, 4), torch.tensor([[[10.0], [20.0]]])
        >>> torch.nn.functional.scaled_dot_product_attention(same, same, value, is_causal=True)
        tensor([[[10.],
                 [15.]]])
    """
def selu_(input: _Tensor) -> _Tensor: ...
def softplus(input: _Tensor, beta: _complex | _Tensor = 1, threshold: _complex | _Tensor = 20, *, out: _Tensor | None = None) -> _Tensor: ...
def softshrink(input: _Tensor, lambd: _complex | _Tensor = 0.5, *, out: _Tensor | None = None) -> _Tensor: ...
def threshold_(input: _Tensor, threshold: _complex | _Tensor, value: _complex | _Tensor) -> _Tensor: ...
