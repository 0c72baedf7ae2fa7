"""Attention with scores and masks given as functions of position.

The functions are batched with `vmap`, and the whole matrix of scores is computed: a mask saves no work or memory.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tshim
from tshim import Tensor
from tshim._core.device import available
from tshim._core.packages import upward
from tshim._core.state import state
from tshim.nn.attention._block_mask import DEFAULT_BLOCK_SIZE, BlockMask, listed, noop_mask, pair
from tshim.nn.attention._subscripts import TransformGetItemToIndex

__all__ = ["AuxOutput", "AuxRequest", "BlockMask", "and_masks", "create_block_mask", "create_mask", "flex_attention"]
__all__ += ["noop_mask", "or_masks"]

_DEFAULT_SPARSE_BLOCK_SIZE = DEFAULT_BLOCK_SIZE
_mask_mod_signature = _score_mod_signature = Callable[..., Tensor]


class AuxRequest(NamedTuple):
    """Which further results to return."""

    lse: bool = False
    max_scores: bool = False


class AuxOutput(NamedTuple):
    """For each query, the log-sum-exp and the largest of its scores, if they were asked for."""

    lse: Tensor | None = None
    max_scores: Tensor | None = None


def _over_positions(function: Callable[..., Tensor], sizes: Any, device: Any, *scores: Tensor) -> Tensor:
    """`function(*score, batch, head, query, key)` at every position."""
    for axis in reversed(range(4)):
        function = upward.func.vmap(
            function, in_dims=(*[0] * len(scores), *(0 if each == axis else None for each in range(4)))
        )
    with TransformGetItemToIndex():
        return function(*scores, *(tshim.arange(size, device=device) for size in sizes))


def and_masks(*mask_mods: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The mask that allows what all of these allow."""
    return lambda *at: functools.reduce(tshim.logical_and, (mask(*at) for mask in mask_mods), noop_mask(*at))


def or_masks(*mask_mods: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The mask that allows what any of these allows."""
    return lambda *at: functools.reduce(tshim.logical_or, (mask(*at) for mask in mask_mods), ~noop_mask(*at))


def create_mask(
    mod_fn: Callable[..., Tensor], B: int | None, H: int | None, Q_LEN: int, KV_LEN: int, device: Any = None
) -> Tensor:
    """A mask function as a boolean tensor of four dimensions."""
    return _over_positions(mod_fn, (B or 1, H or 1, Q_LEN, KV_LEN), device)


def create_block_mask(
    mask_mod: Callable[..., Tensor],
    B: int | None,
    H: int | None,
    Q_LEN: int,
    KV_LEN: int,
    device: Any = None,
    BLOCK_SIZE: int | tuple[int, int] = _DEFAULT_SPARSE_BLOCK_SIZE,
    _compile: bool = False,
) -> BlockMask:
    """The mask for `flex_attention` that keeps the positions where `mask_mod(batch, head, query, key)` is true."""
    device = next(filter(available, ("cuda", "tpu")), "cpu") if device is None else device
    down, across = pair(BLOCK_SIZE)
    allowed = create_mask(mask_mod, B, H, Q_LEN, KV_LEN, device)
    padded = tshim.constant_pad_nd(allowed, (0, -KV_LEN % across, 0, -Q_LEN % down))
    blocks = padded.unflatten(3, (-1, across)).unflatten(2, (-1, down))
    some, full = blocks.any((3, 5)), blocks.all((3, 5))
    return BlockMask.from_kv_blocks(*listed(some & ~full), *listed(full), BLOCK_SIZE, mask_mod, (Q_LEN, KV_LEN))


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor] | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: AuxRequest | None = None,
) -> Any:
    """Attention whose scores are `score_mod(score, batch, head, query, key)`. A query with no key gives zeros."""
    if not query.dim() == key.dim() == value.dim() == 4:
        raise NotImplementedError("NYI: query, key, and value must be 4D tensors")
    if return_lse and return_aux is not None:
        raise ValueError("Cannot specify both return_lse and return_aux")
    groups, rest = divmod(query.size(1), key.size(1))
    if rest or (groups != 1 and not enable_gqa):
        raise ValueError(f"{query.size(1)} query heads and {key.size(1)} key heads need enable_gqa=True, and to divide")
    if block_mask is not None and tuple(block_mask.seq_lengths) != (query.size(2), key.size(2)):
        raise ValueError(f"block_mask was created for the lengths {block_mask.seq_lengths}: make one for these inputs")
    key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
    wide = tshim.promote_types(query.dtype, tshim.float32)
    scores = query.to(wide) @ key.to(wide).mT * (query.size(3) ** -0.5 if scale is None else scale)
    if score_mod is not None:
        scores = _over_positions(score_mod, scores.shape, query.device, scores).to(wide)
    if block_mask is not None:
        allowed = _over_positions(block_mask.mask_mod, scores.shape, query.device)
        is_compiled = state.compiling or state.trace is not None
        scores = scores.where(block_mask._restricted(allowed) if is_compiled else allowed, -math.inf)
    largest = scores.detach().amax(-1)
    alone = (largest == -math.inf).unsqueeze(-1)
    scores = scores.masked_fill(alone, 0)
    output = scores.softmax(-1).masked_fill(alone, 0).to(query.dtype) @ value
    if not return_lse and return_aux is None:
        return output
    lse = scores.logsumexp(-1).masked_fill(alone.squeeze(-1), -math.inf)
    if return_aux is None:
        return output, lse
    return output, AuxOutput(lse if return_aux.lse else None, largest if return_aux.max_scores else None)
