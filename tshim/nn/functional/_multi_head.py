"""Multi-head attention, from the inputs' projections to the output's."""

import math
import warnings
from typing import Any

import tshim
from tshim import Tensor
from tshim._core.mistakes import warn
from tshim.nn import functional as F


def additive_mask(mask: Tensor | None, name: str, dtype: Any) -> Tensor | None:
    """Turn a boolean mask, in which True forbids, into one to add to the scores."""
    if mask is None or mask.dtype.is_floating_point:
        return mask
    if mask.dtype != tshim.bool:
        raise AssertionError(f"only bool and floating types of {name} are supported, got {mask.dtype}")
    return tshim.zeros_like(mask, dtype=dtype).masked_fill(mask, -math.inf)


def _none_or_dtype(input: Tensor | None) -> tshim.dtype | None:
    return None if input is None else input.dtype


def _canonical_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: tshim.dtype | None,
    other_name: str,
    target_type: tshim.dtype,
    check_other: bool = True,
) -> Tensor | None:
    """`additive_mask`, with a warning if the mask that it will be merged with has another dtype."""
    if check_other and mask is not None and other_type not in (None, mask.dtype):
        warnings.warn(f"Support for mismatched {mask_name} and {other_name} is deprecated.", stacklevel=2)
    return additive_mask(mask, mask_name, target_type)


def _expect(name: str, actual: Any, expected: Any) -> None:
    if actual != expected:
        raise AssertionError(f"expected {name} to be {expected}, but got {actual}")


def _check_dims(query: Tensor, key: Tensor, value: Tensor, padding: Tensor | None, mask: Tensor | None) -> None:
    dims = query.dim()
    if dims not in (2, 3):
        raise AssertionError(f"query should be unbatched 2D or batched 3D tensor, got {dims}D")
    _expect(f"the dimensions of key and value, for a {dims}-D query,", (key.dim(), value.dim()), (dims, dims))
    _expect("value's sequence and batch sizes", tuple(value.shape[:-1]), tuple(key.shape[:-1]))
    if padding is not None:
        _expect(f"the dimensions of key_padding_mask, for a {dims}-D query,", padding.dim(), dims - 1)
    if mask is not None and mask.dim() not in (2, 3):
        raise AssertionError(f"expected attn_mask to be None, 2-D or 3-D, but got {mask.dim()}-D")


def _project(inputs: tuple[Tensor, Tensor, Tensor], packed: Any, separate: Any, bias: Tensor | None) -> list[Tensor]:
    query, key, value = inputs
    if separate is None and query is key is value:
        return list(F.linear(query, packed, bias).chunk(3, -1))
    weights = packed.chunk(3) if separate is None else separate
    if any(weight is None for weight in weights):
        raise AssertionError("use_separate_proj_weight is True, but q, k or v_proj_weight is None")
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    return [F.linear(*operands) for operands in zip(inputs, weights, biases, strict=True)]


def _merge_masks(mask: Tensor | None, padding: Tensor | None, scores: tuple[Any, ...], added: int) -> Tensor | None:
    """Make one mask that broadcasts to the scores' shape. The last `added` keys are always visible."""
    batch, heads, length, keys = scores
    keys -= added
    if mask is not None:
        expected = (length, keys) if mask.dim() == 2 else (batch * heads, length, keys)
        if tuple(mask.shape) != expected:
            raise RuntimeError(f"The shape of the {mask.dim()}D attn_mask is {mask.shape}, but should be {expected}.")
        mask = mask if mask.dim() == 2 else mask.reshape(batch, heads, length, keys)
    if padding is not None:
        _expect("key_padding_mask's shape", tuple(padding.shape), (batch, keys))
        padding = padding.reshape(batch, 1, 1, keys)
        mask = padding if mask is None else mask + padding
    return F.pad(mask, (0, added)) if added and mask is not None else mask


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Attend from (L, N, E) queries to (S, N, E) keys and values. Return the output and, if asked, the weights."""
    _check_dims(query, key, value, key_padding_mask, attn_mask)
    batched, length, width = query.dim() == 3, query.shape[0], query.shape[-1]
    if width != embed_dim_to_check:
        raise AssertionError(f"was expecting embedding dimension of {embed_dim_to_check}, but got {width}")
    if width % num_heads:
        raise AssertionError(f"embed_dim {width} not divisible by num_heads {num_heads}")
    if not use_separate_proj_weight:
        _expect("value's shape", tuple(value.shape), tuple(key.shape))
    if (bias_k is None) != (bias_v is None):
        raise AssertionError("bias_k and bias_v are given together or not at all")
    if bias_k is not None and (static_k is not None or static_v is not None):
        raise AssertionError("bias cannot be added to static key or value")
    if is_causal and attn_mask is None:
        raise RuntimeError("Need attn_mask if specifying the is_causal hint: see generate_square_subsequent_mask")
    # The hint replaces the mask only when nothing has to be merged with it or returned.
    if key_padding_mask is not None and attn_mask is not None and key_padding_mask.dtype != attn_mask.dtype:
        warn("key_padding_mask and attn_mask differ in dtype: a bool mask hides, and a float one is added.")
    is_causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if is_causal else additive_mask(attn_mask, "attn_mask", query.dtype)
    padding = additive_mask(key_padding_mask, "key_padding_mask", query.dtype)

    separate = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else None
    q, k, v = _project((query, key, value), in_proj_weight, separate, in_proj_bias)
    if not batched:
        q, k, v = q.unsqueeze(1), k.unsqueeze(1), v.unsqueeze(1)
        padding = None if padding is None else padding.unsqueeze(0)
    batch, head_dim = q.shape[1], width // num_heads

    def heads(x: Tensor, bias: Tensor | None = None, static: Tensor | None = None) -> Tensor:
        if static is not None:
            _expect("sizes 0 and 2 of static_k and static_v", tuple(static.shape[::2]), (batch * num_heads, head_dim))
            return static.unflatten(0, (batch, num_heads))
        if bias is not None:
            x = tshim.cat([x, bias.expand(1, batch, width)])
        return x.reshape(x.shape[0], batch, num_heads, head_dim).permute(1, 2, 0, 3)

    q, k, v = heads(q), heads(k, bias_k, static_k), heads(v, bias_v, static_v)
    if add_zero_attn:
        k, v = F.pad(k, (0, 0, 0, 1)), F.pad(v, (0, 0, 0, 1))
    added = (bias_k is not None) + bool(add_zero_attn)
    mask = _merge_masks(mask, padding, (batch, num_heads, length, k.shape[2]), added)

    dropout_p = dropout_p if training else 0.0
    weights = None
    if need_weights:
        scores = (q * math.sqrt(1 / head_dim)) @ k.transpose(2, 3)
        weights = (scores if mask is None else scores + mask).softmax(-1)
        weights = F.dropout(weights, dropout_p) if dropout_p > 0 else weights
        mixed = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if batched else weights.squeeze(0)
    else:
        mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal)
    output = F.linear(mixed.permute(2, 0, 1, 3).reshape(length * batch, width), out_proj_weight, out_proj_bias)
    return output.unflatten(0, (length, batch)) if batched else output, weights
