"""Causal masks for queries and keys of different lengths."""

import enum
import warnings
from typing import Any

import tshim
from tshim._core.tensor import Tensor
from tshim._registry.leaves import PLAIN_TENSORS

__all__ = ["CausalBias", "CausalVariant", "causal_lower_right", "causal_upper_left"]


class CausalVariant(enum.IntEnum):
    """The corner of the (queries, keys) mask that its diagonal passes through."""

    UPPER_LEFT = 1
    LOWER_RIGHT = 2


class CausalBias(Tensor):
    """A boolean `attn_mask` for `scaled_dot_product_attention`, which moves it to the query's device."""

    follows_query = True
    variant: CausalVariant
    seq_len_q: int
    seq_len_kv: int

    def __new__(cls, variant: CausalVariant, seq_len_q: int, seq_len_kv: int) -> Any:
        if not isinstance(variant, CausalVariant):
            raise AssertionError(f"variant must be a CausalVariant, not {variant!r}")
        diagonal = seq_len_kv - seq_len_q if variant is CausalVariant.LOWER_RIGHT else 0
        if diagonal < 0:
            warnings.warn("With more queries than keys, a lower right mask leaves the first ones no key", stacklevel=3)
        self = Tensor._make_subclass(cls, tshim.ones(seq_len_q, seq_len_kv, dtype=tshim.bool).tril(diagonal), False)
        self.variant, self.seq_len_q, self.seq_len_kv = variant, seq_len_q, seq_len_kv
        return self


PLAIN_TENSORS.add(CausalBias)


def causal_upper_left(*size: int) -> CausalBias:
    """For (queries, keys): query i sees the keys up to i, as with `is_causal=True`."""
    return CausalBias(CausalVariant.UPPER_LEFT, *size)


def causal_lower_right(*size: int) -> CausalBias:
    """For (queries, keys): the last query sees every key, as in decoding with a cache."""
    return CausalBias(CausalVariant.LOWER_RIGHT, *size)
