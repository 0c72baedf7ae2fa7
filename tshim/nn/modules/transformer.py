"""Stacks of transformer layers, and the encoder-decoder model."""

import copy
import math
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.functional._multi_head import additive_mask
from tshim.nn.init import xavier_uniform_
from tshim.nn.modules._transformer_layers import (  # noqa: F401
    Activation,
    TransformerDecoderLayer,
    TransformerEncoderLayer,
    _get_activation_fn,
)
from tshim.nn.modules.container import ModuleList
from tshim.nn.modules.module import Module
from tshim.nn.modules.normalization import LayerNorm

# Pickles name these classes by PyTorch's path.
TransformerEncoderLayer.__module__ = TransformerDecoderLayer.__module__ = __name__

# The switch of `backends.mha`.
_fastpath_enabled = True


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList(copy.deepcopy(module) for _ in range(N))


def _generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
    """Return the additive mask that hides later positions."""
    return tshim.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)


def _causal_hint(layers: ModuleList, mask: Tensor | None, hint: bool | None) -> bool:
    """Fill in a missing hint. That reads the mask, so it is done only for custom layers, which may rely on it."""
    stock = all(type(layer) in (TransformerEncoderLayer, TransformerDecoderLayer) for layer in layers)
    if hint is not None or mask is None or stock:
        return hint is True
    causal = _generate_square_subsequent_mask(mask.shape[-2], mask.device, mask.dtype)
    return mask.shape == causal.shape and bool((mask == causal).all())


def _suits_nested_tensors(layer: Module) -> bool:
    if not isinstance(layer, TransformerEncoderLayer):
        return False
    attention = layer.self_attn
    plain = attention.batch_first and attention._qkv_same_embed_dim and attention.in_proj_bias is not None
    uniform = layer.norm1.eps == layer.norm2.eps and attention.num_heads % 2 == 0
    return bool(plain and uniform and layer.activation_relu_or_gelu and not layer.norm_first)


class TransformerEncoder(Module):
    """Copies of one encoder layer, applied in turn. They start with the same weights, and are trained apart.

    Call it as `encoder(src, mask=None, src_key_padding_mask=None)`. True in a mask hides that position.

    Args:
        encoder_layer: The `TransformerEncoderLayer` to copy.
        num_layers: How many copies.
        norm: A module for the last layer's output.
        enable_nested_tensor: In inference with a padding mask, allow the padded positions to come out as zeros.
        mask_check: Do that only after checking that all padding is at the ends of the sequences.

    Shape:
        src: (S, N, E), or (N, S, E) if the layer is `batch_first`. The result has the same shape.
        mask: (S, S). src_key_padding_mask: (N, S).

    Example:
        >>> import tshim as torch
        >>> layer = torch.nn.TransformerEncoderLayer(4, nhead=2, dim_feedforward=4, batch_first=True)
        >>> torch.nn.TransformerEncoder(layer, num_layers=2)(torch.ones(2, 3, 4)).shape
        torch.Size([2, 3, 4])
    """

    _added_later = {"use_nested_tensor": False}

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = _get_clones(encoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _suits_nested_tensors(encoder_layer)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        mask = additive_mask(mask, "mask", src.dtype)
        padding = additive_mask(src_key_padding_mask, "src_key_padding_mask", src.dtype)
        is_causal = _causal_hint(self.layers, mask, is_causal)
        x = src
        for layer in self.layers:
            x = layer(x, src_mask=mask, is_causal=is_causal, src_key_padding_mask=padding)
        if padding is not None and mask is None and self._drops_padding(src):
            padded = padding != 0
            trailing = (padded[:, 1:] | ~padded[:, :-1]).all()
            x = x.masked_fill((padded & trailing).unsqueeze(2), 0)
        return x if self.norm is None else self.norm(x)

    def _drops_padding(self, src: Tensor) -> bool:
        """Whether PyTorch would run on nested tensors, which leaves zeros at trailing padded positions."""
        if not self.use_nested_tensor or self.layers[0].training or src.dim() != 3:
            return False
        if not _fastpath_enabled:
            return False
        return not (tshim.is_grad_enabled() and any(x.requires_grad for x in (src, *self.layers[0].parameters())))


class TransformerDecoder(Module):
    """Copies of one decoder layer, applied in turn."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = _get_clones(decoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        masks = {"tgt_mask": tgt_mask, "tgt_key_padding_mask": tgt_key_padding_mask}
        masks |= {"memory_mask": memory_mask, "memory_key_padding_mask": memory_key_padding_mask}
        hint = _causal_hint(self.layers, tgt_mask, tgt_is_causal)
        x = tgt
        for layer in self.layers:
            x = layer(x, memory, **masks, tgt_is_causal=hint, memory_is_causal=memory_is_causal)
        return x if self.norm is None else self.norm(x)


class Transformer(Module):
    """An encoder and a decoder, without embeddings, positional encoding or an output head.

    Call it as `model(src, tgt, tgt_mask=...)`. The decoder sees later targets unless it is given a mask such as
    `Transformer.generate_square_subsequent_mask(T)`.

    Formula:
        output = decoder(tgt, memory=encoder(src))

    Args:
        d_model: E, the features of each position.
        nhead: The number of attention heads, which must divide E.
        num_encoder_layers, num_decoder_layers: The depth of each half.
        dim_feedforward: The width inside the feed-forward network.
        dropout: The probability of each dropout in a layer.
        activation: "relu", "gelu" or a function, for the feed-forward network.
        custom_encoder, custom_decoder: A module to use for that half.
        layer_norm_eps: The `eps` of the layer norms.
        batch_first: Tensors are (N, length, E), not (length, N, E).
        norm_first: Normalise before attention and the feed-forward network, not after the residual sums.
        bias: Whether linear layers and norms learn an offset.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        src: (S, N, E). tgt and the result: (T, N, E).
        src_mask: (S, S). tgt_mask: (T, T). memory_mask: (T, S). Padding masks: (N, S) or (N, T).

    Example:
        >>> import tshim as torch
        >>> model = torch.nn.Transformer(4, 2, 1, 1, dim_feedforward=4, batch_first=True)
        >>> model(torch.ones(2, 3, 4), torch.ones(2, 3, 4)).shape
        torch.Size([2, 3, 4])
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()

        def stack(kind: Any, layer_kind: Any, depth: int) -> Module:
            options = dropout, activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype
            layer = layer_kind(d_model, nhead, dim_feedforward, *options)
            return kind(layer, depth, LayerNorm(d_model, layer_norm_eps, bias=bias, device=device, dtype=dtype))

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for matrix in (parameter for parameter in self.parameters() if parameter.dim() > 1):
            xavier_uniform_(matrix)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        shapes = f"got {tuple(src.shape)} and {tuple(tgt.shape)}"
        batch_dim = 0 if self.batch_first else 1
        if src.dim() == 3 and src.shape[batch_dim] != tgt.shape[batch_dim]:
            raise RuntimeError(f"the batch number of src and tgt must be equal, {shapes}")
        if not src.shape[-1] == tgt.shape[-1] == self.d_model:
            raise RuntimeError(f"the feature number of src and tgt must be equal to d_model ({self.d_model}), {shapes}")
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        masks = {"tgt_mask": tgt_mask, "tgt_key_padding_mask": tgt_key_padding_mask}
        masks |= {"memory_mask": memory_mask, "memory_key_padding_mask": memory_key_padding_mask}
        return self.decoder(tgt, memory, **masks, tgt_is_causal=tgt_is_causal, memory_is_causal=memory_is_causal)

    generate_square_subsequent_mask = staticmethod(_generate_square_subsequent_mask)
