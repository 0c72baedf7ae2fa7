"""The operators of PyTorch's fast path for transformers, over (batch, length, features)."""

import math
from typing import Any

from tshim._core import dtypes, numerics
from tshim._core.tensor import Tensor
from tshim._ops.nn import attention
from tshim._registry import aten, composite


@composite("_transform_bias_rescale_qkv")
def split_heads(qkv: Tensor, qkv_bias: Tensor, num_heads: int) -> tuple[Tensor, ...]:
    """The scaled queries, the keys and the values, each as (batch, heads, length, width)."""
    if qkv.ndim != 3 or num_heads < 1 or qkv.size(2) % (3 * num_heads):
        raise RuntimeError(f"cannot split {list(qkv.shape)} into three projections of {num_heads} heads")
    width = qkv.size(2) // (3 * num_heads)
    query, key, value = (qkv + qkv_bias).unflatten(2, (3, num_heads, width)).permute(2, 0, 3, 1, 4).contiguous()
    return query * (1 / math.sqrt(width)), key, value


def _padded(nested: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The dense batch, and the mask of its padding."""
    if mask is not None:
        raise RuntimeError("a nested tensor takes no mask: its lengths say which keys count")
    dense = aten.to_padded_tensor(nested, 0.0)
    places = aten.arange(dense.size(1), device=dense.device)
    return dense, aten.stack([places >= each.size(0) for each in nested.unbind()])


@composite("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None,
    need_weights: bool,
    average_attn_weights: bool,
    mask_type: int | None,
) -> tuple[Tensor, Tensor | None]:
    """Anything but zero in the mask hides a key. `_masked_softmax` says what `mask_type` means."""
    if query.is_nested:
        (query, padding), (key, _), (value, _) = (_padded(each, mask) for each in (query, key, value))
        settings = embed_dim, num_head, qkv_weight, qkv_bias, proj_weight, proj_bias
        output, weights = multi_head_attention(query, key, value, *settings, padding, need_weights, False, 1)
        if weights is not None:
            weights = weights.masked_fill(padding[:, None, :, None], 0)
            weights = weights.mean(1) if average_attn_weights else weights
        return aten._nested_tensor_from_mask(output, ~padding, False), weights
    if query.ndim != 3 or query.size(2) != embed_dim or not query.shape == key.shape == value.shape:
        raise RuntimeError(
            f"expected query, key and value to all be (batch, length, {embed_dim}), like {list(query.shape)}"
        )
    if qkv_weight.shape != (3 * embed_dim, embed_dim) or qkv_bias.shape != (3 * embed_dim,):
        raise RuntimeError(f"expected qkv_weight to be [{3 * embed_dim}, {embed_dim}], with a bias for each row")
    projections = aten.cat(list(map(aten.linear, (query, key, value), qkv_weight.chunk(3))), 2)
    query, key, value = split_heads(projections, qkv_bias, num_head)
    scores = query @ key.mT
    weights = scores.softmax(3) if mask is None else aten._masked_softmax(scores, mask.to(dtypes.bool), 3, mask_type)
    output = aten.linear((weights @ value).transpose(1, 2).flatten(2), proj_weight, proj_bias)
    return output, None if not need_weights else weights.mean(1) if average_attn_weights else weights


@composite("_triton_multi_head_attention")
def triton_multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None,
) -> Tensor:
    if mask is not None:
        raise RuntimeError("_triton_multi_head_attention takes no mask")
    weights = qkv_weight, qkv_bias, proj_weight, proj_bias
    return multi_head_attention(query, key, value, embed_dim, num_head, *weights, None, False, False, None)[0]


@composite("_transformer_encoder_layer_fwd")
def encoder_layer(
    src: Tensor,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None,
    mask_type: int | None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        weights = qkv_weight, qkv_bias, proj_weight, proj_bias
        return multi_head_attention(x, x, x, embed_dim, num_heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Any:
        hidden = (aten.gelu if use_gelu else aten.relu)(aten.linear(x, ffn_weight_1, ffn_bias_1))
        return aten.linear(hidden, ffn_weight_2, ffn_bias_2)

    x = src
    if src.is_nested:
        (x, mask), mask_type = _padded(src, mask), 1
    for block, *affine in ((attend, norm_weight_1, norm_bias_1), (feed_forward, norm_weight_2, norm_bias_2)):
        if norm_first:
            x = x + block(aten.layer_norm(x, (embed_dim,), *affine, eps))
        else:
            x = aten.layer_norm(x + block(x), (embed_dim,), *affine, eps)
    return aten._nested_tensor_from_mask(x, aten.logical_not(mask), False) if src.is_nested else x


@composite("_fused_sdp_choice")
def attention_backend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> int:
    """The number of the `SDPBackend` that PyTorch would run."""
    if query.is_cuda:
        return attention.gpu_backend(query, key, attn_mask)
    allowed = numerics.current.attention
    call = {"query": query._spec, "key": key._spec, "value": value._spec, "enable_gqa": enable_gqa}
    plain = dropout_p == 0 and query.is_floating_point() and (attn_mask is None or not attn_mask.requires_grad)
    if plain and numerics.FLASH in allowed and attention._is_fused(call | {"attn_mask": attn_mask}):
        return numerics.FLASH
    if numerics.MATH not in allowed:
        raise RuntimeError("No viable backend for scaled_dot_product_attention: allow SDPBackend.MATH")
    return numerics.MATH
