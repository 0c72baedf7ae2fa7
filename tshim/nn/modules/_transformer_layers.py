"""One layer of a transformer's encoder, and one of its decoder."""

from collections.abc import Callable
from typing import Any

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.modules.activation import GELU, MultiheadAttention, ReLU
from tshim.nn.modules.dropout import Dropout
from tshim.nn.modules.linear import Linear
from tshim.nn.modules.module import Module
from tshim.nn.modules.normalization import LayerNorm

Activation = str | Callable[[Tensor], Tensor]


def _get_activation_fn(activation: Activation) -> Callable[[Tensor], Tensor]:
    if not isinstance(activation, str):
        return activation
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation should be relu/gelu, not {activation}")
    return getattr(F, activation)


class _Layer(Module):
    """Attention blocks and then a feed-forward block, each with a norm, a dropout and a residual connection."""

    _added_later = {"activation": F.relu, "norm_first": False}
    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        common = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common))
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            setattr(self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, **common))
        for block in blocks:
            setattr(self, f"dropout{block}", Dropout(dropout))
        self.norm_first, self.activation = norm_first, _get_activation_fn(activation)
        if len(self._attentions) == 1:
            relu = self.activation is F.relu or isinstance(activation, ReLU)
            gelu = self.activation is F.gelu or isinstance(activation, GELU)
            self.activation_relu_or_gelu = 1 if relu else 2 if gelu else 0

    def _residual(self, x: Tensor, norm: Module, block: Callable[..., Tensor], *args: Any) -> Tensor:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(
        self, x: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Tensor:
        last_dropout = getattr(self, f"dropout{len(self._attentions) + 1}")
        return last_dropout(self.linear2(self.dropout(self.activation(self.linear1(x)))))


def _attend(attention: Module, x: Tensor, to: Tensor, mask: Any, padding: Any, is_causal: bool) -> Tensor:
    return attention(x, to, to, attn_mask=mask, key_padding_mask=padding, need_weights=False, is_causal=is_causal)[0]


class TransformerEncoderLayer(_Layer):
    """One block of a transformer's encoder: self-attention, then a feed-forward network, each with a residual sum.

    Call it as `layer(src, src_mask=None, src_key_padding_mask=None)`. True in a mask hides that position.

    Formula:
        x = norm1(x + attention(x))
        x = norm2(x + linear2(activation(linear1(x))))

    Args:
        d_model: E, the features of each position.
        nhead: The number of attention heads, which must divide E.
        dim_feedforward: The width inside the feed-forward network.
        dropout: The probability of each dropout in a layer.
        activation: "relu", "gelu" or a function, for the feed-forward network.
        layer_norm_eps: The `eps` of the layer norms.
        batch_first: Tensors are (N, length, E), not (length, N, E).
        norm_first: Normalise before attention and the feed-forward network, not after the residual sums.
        bias: Whether linear layers and norms learn an offset.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        src: (S, N, E), which the result keeps. src_mask: (S, S). src_key_padding_mask: (N, S).

    Example:
        >>> import tshim as torch
        >>> layer = torch.nn.TransformerEncoderLayer(4, nhead=2, dim_feedforward=4, batch_first=True)
        >>> layer(torch.ones(2, 3, 4)).shape
        torch.Size([2, 3, 4])
    """

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's output, then a feed-forward network."""

    _attentions = ("self_attn", "multihead_attn")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # As in PyTorch, a copy uses ReLU in place of an activation that is a module. `TransformerDecoder` copies its
        # layers, so weights that were trained there expect ReLU.
        super().__setstate__({"activation": F.relu} | state)

    def _mha_block(
        self, x: Tensor, mem: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        return self.dropout2(_attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        memory_masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(x, self.norm2, self._mha_block, memory, *memory_masks)
        return self._residual(x, self.norm3, self._ff_block)
