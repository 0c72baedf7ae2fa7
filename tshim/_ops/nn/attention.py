"""Scaled dot-product attention. One portable kernel stands for all of PyTorch's backends but cuDNN."""

import functools
import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes, numerics, sizes, strides
from tshim._core.numerics import CUDNN, EFFICIENT, FLASH, MATH
from tshim._core.sizes import Shape
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.multiplying import accumulated, on_cpu
from tshim._ops.nn import cudnn_attention, long_attention
from tshim._ops.nn.common import Call, check_expands, widened
from tshim._ops.nn.softmax import masked_exponentials, unnormalised
from tshim._ops.random import laws
from tshim._registry import aten, composite, kernel


def _scores_shape(query: Any, key: Any, grouped: bool) -> Shape:
    batch = (*key.shape[:-3], query.shape[-3]) if grouped else key.shape[:-2]
    return (*sizes.broadcast(query.shape[:-2], batch), query.shape[-2], key.shape[-2])


def _check_operands(query: Any, key: Any, value: Any, mask: Any, grouped: bool) -> None:
    """Takes tensors or their specs."""
    found = ", ".join(f"{x.dtype.name}{list(x.shape)}" for x in (query, key, value))
    if query.dtype.is_complex:
        raise NotImplementedError(f"attention is not implemented for complex tensors, such as {found}")
    if not (query.dtype is key.dtype is value.dtype and query.dtype in dtypes.FLOATS):
        raise RuntimeError(f"Expected query, key, and value to have the same dtype, a floating one, but got {found}")
    least = 3 if grouped else 2
    if min(query.ndim, key.ndim, value.ndim) < least:
        error = RuntimeError if min(query.ndim, key.ndim, value.ndim) < 2 else IndexError
        raise error(f"Expected query, key, and value to all be at least {least} dimensional, but got {found}")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise RuntimeError(f"the key must be as wide as the query and as long as the value, but they are {found}")
    if grouped and any(x.shape[-3] == 0 or query.shape[-3] % x.shape[-3] for x in (key, value)):
        raise RuntimeError(f"Number of heads in key and value must divide the number in query, but they are {found}")
    scores = _scores_shape(query, key, grouped)
    _scores_shape(query, value, grouped)
    if mask is not None:
        if mask.dtype not in (dtypes.bool, dtypes.float32, query.dtype):
            raise RuntimeError(
                f"Expected attn_mask dtype to be bool or float or to match query dtype, not {mask.dtype}"
            )
        check_expands("attn_mask", mask.shape, scores)


def _is_fused(call: Call) -> bool:
    """Whether PyTorch would run its fused CPU kernel for this call."""
    query, key, value, mask = (call[name] for name in ("query", "key", "value", "attn_mask"))
    return (
        call.get("may_fuse", True)
        and all(x.ndim == 4 and x.strides[-1] == 1 and x.shape[2] != 0 for x in (query, key, value))
        and key.shape == value.shape
        and key.shape[0] == query.shape[0]
        and (key.shape[1] == query.shape[1] or call.get("enable_gqa", True))
        and (mask is None or mask.ndim in (2, 4))
    )


def _check(call: Call) -> None:
    _check_operands(call["query"], call["key"], call["value"], call["attn_mask"], call["enable_gqa"])
    if _is_fused(call):
        return
    if call["must_fuse"]:
        raise RuntimeError("No viable backend for scaled_dot_product_attention: allow SDPBackend.MATH")
    if call["is_causal"] and call["attn_mask"] is not None:
        raise RuntimeError("Explicit attn_mask should not be set when is_causal=True")


def _layout(call: Call, shape: Shape, position: int) -> Shape | None:
    if not _is_fused(call):
        return None
    return strides.in_order(shape, (0, 2, 1)) if position else call["query"].preserved_strides()


def _product(a: Array, b: Array, grouped: bool, transposed: bool = False) -> Array:
    """`a @ b`. Heads of `a` that share one of `b` are stacked as rows, so that `b` is not repeated."""
    times = functools.partial(jnp.einsum, "...ik,...jk->...ij" if transposed else "...ik,...kj->...ij")
    if not grouped or a.shape[-3] == b.shape[-3]:
        return accumulated(times, a, b)
    *batch, heads, rows, width = a.shape
    product = accumulated(times, a.reshape(*batch, b.shape[-3], heads // b.shape[-3] * rows, width), b)
    return product.reshape(*product.shape[:-3], heads, rows, product.shape[-1])


def _scores(
    query: Array, key: Array, mask: Array | None, causal: bool, scale: float | None, grouped: bool, first: Any = 0
) -> Array:
    """`first` is the position of the first query."""
    if scale is None:
        scale = 1 / math.sqrt(query.shape[-1] or 1)
    if on_cpu():
        scores = _product(widened(query) * scale, widened(key), grouped, transposed=True)
    else:
        scores = _product(query, key, grouped, transposed=True) * scale
    if mask is not None:
        scores += (jnp.where(mask, 0, jnp.float32(-jnp.inf)) if mask.dtype == bool else mask).astype(scores.dtype)
    if causal:
        row, column = (lax.broadcasted_iota("int32", scores.shape[-2:], axis) for axis in (0, 1))
        scores = jnp.where(column <= row + first, scores, -jnp.inf)
    return scores


def _dropped(weights: Array, factor: Array, keep: Array | None, dropout_p: float) -> tuple[Array, Array]:
    if keep is None:
        return weights, factor
    return jnp.where(keep, weights, 0), factor * (1 / (1 - dropout_p) if dropout_p < 1 else 0)


def _attend(scores: Array, value: Array, keep: Array | None, dropout_p: float, grouped: bool) -> tuple[Array, ...]:
    """The output, the weights and the log-sum-exp of the scores. A query that may see no key gives zeros."""
    weights, total, shift = masked_exponentials(scores, (scores.ndim - 1,))
    # Scaling the output in place of the weights saves a pass over the scores, forward and backward.
    weights, factor = _dropped(weights, 1 / total, keep, dropout_p)
    factors = (weights, widened(value)) if on_cpu() else (weights.astype(value.dtype), value)
    output = _product(*factors, grouped) * factor
    return output.astype(value.dtype), (weights * factor).astype(value.dtype), (jnp.log(total) + shift)[..., 0]


_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, Tensor? attn_mask, Tensor? keep, float dropout_p, bool is_causal, "
    "float? scale, bool enable_gqa, bool may_fuse, bool must_fuse, bool with_weights"
)


@kernel(
    f"_attention({_ARGUMENTS}) -> Tensor[]",
    check=_check,
    layout=_layout,
    precision="matmul",
    node=lambda call: "ScaledDotProductFlashAttentionForCpuBackward0" if _is_fused(call) else "UnsafeViewBackward0",
)
def _attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None,
    keep: Array | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    may_fuse: bool,
    must_fuse: bool,
    with_weights: bool,
) -> tuple[Array, ...]:
    if with_weights:
        scores = _scores(query, key, attn_mask, is_causal, scale, enable_gqa)
        return _attend(scores, value, keep, dropout_p, enable_gqa)[:2]

    def attend(first: Any, query: Array, key: Array, value: Array, mask: Array | None, keep: Array | None) -> Array:
        scores = _scores(query, key, mask, is_causal, scale, enable_gqa, first)
        if not on_cpu():
            return _attend(scores, value, keep, dropout_p, enable_gqa)[0]
        weights, factor = _dropped(*unnormalised(scores), keep, dropout_p)
        return (_product(weights, widened(value), enable_gqa) * factor).astype(value.dtype)

    return (long_attention.in_blocks(attend, is_causal, query, key, value, attn_mask, keep),)


_CUDNN_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? attn_mask"
# A backward pass computes again what it needs of the forward one. These two calls spare it that.
kernel(f"_cudnn_forward({_CUDNN_OPERANDS}, bool causal, float? scale) -> Tensor[]", differentiable=False)(
    cudnn_attention.forward
)
kernel(
    f"_cudnn_attend({_CUDNN_OPERANDS}, Tensor[] kept, bool causal, float? scale) -> Tensor",
    layout=_layout,
    constant=("attn_mask", "kept"),
    saves=("query", "key", "value", "attn_mask"),
    node="ScaledDotProductCudnnAttentionBackward0",
)(cudnn_attention.attend)


def draw_keep(like: Tensor, shape: Shape, p: float) -> Tensor:
    """The mask of what dropout keeps in a contiguous tensor of this shape, drawn as `dropout` does on the CPU."""
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    if p == 1:
        return like.new_zeros(shape, dtype=dtypes.bool)
    return laws.bernoulli(laws.new_spec(shape, dtypes.bool, like.device), None, 1 - p)


def _keep(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, grouped: bool) -> Tensor:
    _check_operands(query, key, value, mask, grouped)
    return draw_keep(query, _scores_shape(query, key, grouped), p)


def gpu_backend(query: Tensor, key: Tensor, mask: Tensor | None) -> int:
    """The first of the allowed backends that takes this call in PyTorch."""
    fused = query.ndim == key.ndim == 4 and query.dtype is not dtypes.float64
    halves = fused and query.dtype in dtypes.HALVES
    takes = {CUDNN: halves, FLASH: halves and mask is None, EFFICIENT: fused, MATH: True}
    for backend in numerics.current.attention:
        if takes.get(backend):
            return backend
    raise RuntimeError(
        f"No available kernel for attention with a {query._spec} query{' and a mask' * (mask is not None)}: "
        "allow SDPBackend.MATH"
    )


def _is_exported() -> bool:
    """Whether the call is traced for JAX's own transforms or for a file, which may take it anywhere."""
    return state.exporting or (state.trace is not None and state.trace.exports)


def _by_cudnn(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *options: Any) -> Tensor | None:
    if not cudnn_attention.suits(query._spec, key._spec, value._spec, None if mask is None else mask._spec):
        return None
    records = state.grad_enabled and (query.requires_grad or key.requires_grad or value.requires_grad)
    kept = aten._cudnn_forward(query, key, value, mask, *options) if records else []
    return aten._cudnn_attend(query, key, value, mask, kept, *options)  # type: ignore[no-any-return]


@composite("scaled_dot_product_attention")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    if attn_mask is not None and hasattr(type(attn_mask), "follows_query"):  # a CausalBias
        if is_causal:
            raise ValueError("CausalBias should not be used with causal=True")
        attn_mask = attn_mask.to(query.device)
    allowed, learns_mask = numerics.current.attention, attn_mask is not None and attn_mask.requires_grad
    if query.is_cuda:
        _check_operands(query._spec, key._spec, value._spec, attn_mask, enable_gqa)
        # JAX fixes the seed of cuDNN's dropout. No rule batches its kernel, takes it forward or pads it.
        is_padded = query._storage.buffer.padding or key._storage.buffer.padding
        plain = not (dropout_p or learns_mask or state.levels or state.duals or is_padded or _is_exported())
        if gpu_backend(query, key, attn_mask) == CUDNN and plain:
            if (found := _by_cudnn(query, key, value, attn_mask, is_causal, scale)) is not None:
                return found
    keep = _keep(query, key, value, attn_mask, dropout_p, enable_gqa) if dropout_p > 0 else None
    may_fuse = keep is None and (FLASH in allowed or query.is_cuda) and not learns_mask
    must_fuse = MATH not in allowed and query.is_cpu
    options = dropout_p, is_causal, scale, enable_gqa, may_fuse, must_fuse, False
    return aten._attention(query, key, value, attn_mask, keep, *options)[0]


@composite("_scaled_dot_product_attention_math")
def _attention_math(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    dropout_mask: Tensor | None,
    scale: float | None,
    enable_gqa: bool,
) -> tuple[Tensor, Tensor]:
    if dropout_mask is not None:
        raise NotImplementedError("the dropout_mask of _scaled_dot_product_attention_math is not implemented in tshim")
    keep = _keep(query, key, value, attn_mask, dropout_p, enable_gqa) if dropout_p > 0 else None
    # This operator adds any mask to the scores, a boolean one too.
    mask = attn_mask.to(query.dtype) if attn_mask is not None and attn_mask.dtype is dtypes.bool else attn_mask
    return aten._attention(query, key, value, mask, keep, dropout_p, is_causal, scale, enable_gqa, False, False, True)


def _check_flash(call: Call) -> None:
    query, key, value = call["query"], call["key"], call["value"]
    if call["dropout_p"] != 0:
        raise RuntimeError("flash attention on the CPU does not support dropout: call scaled_dot_product_attention")
    if not query.ndim == key.ndim == value.ndim == 4 or query.shape[-1] != value.shape[-1]:
        raise RuntimeError(f"flash attention takes 4-D tensors with one head size, not {query}, {key} and {value}")
    _check_operands(query, key, value, call["attn_mask"], True)


@kernel(
    "_scaled_dot_product_flash_attention_for_cpu",
    check=_check_flash,
    layout=_layout,
    precision="matmul",
    differentiable=(True, False),
)
def flash_attention_for_cpu(
    query: Array, key: Array, value: Array, dropout_p: float, is_causal: bool, attn_mask: Array | None, scale: Any
) -> tuple[Array, Array]:
    output, _, logsumexp = _attend(_scores(query, key, attn_mask, is_causal, scale, True), value, None, 0.0, True)
    return output, logsumexp
