"""Multi-head attention as a layer."""

from typing import Any

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn import init
from tshim.nn.modules._common import new_parameter
from tshim.nn.modules.linear import NonDynamicallyQuantizableLinear
from tshim.nn.modules.module import Module


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in several heads, and projects the joined result.

    `attention(query, key, value, key_padding_mask=None, need_weights=True, attn_mask=None)` returns the output and the
    weights, averaged over the heads. In a boolean mask True means "do not attend", the opposite of
    `scaled_dot_product_attention`. A float mask is added to the scores.

    Formula:
        head = softmax(Q @ K.T / sqrt(E / num_heads) + mask) @ V, for that head's part of the projections Q, K, V
        output = out_proj(the heads side by side)

    Args:
        embed_dim: E, the features of the queries and the output.
        num_heads: How many heads share those features. It must divide E.
        dropout: The probability of dropping an attention weight, in training.
        bias: Whether the projections learn an offset.
        add_bias_kv: Append one learned key and value to every sequence.
        add_zero_attn: Append one key and value of zeros.
        kdim, vdim: The features of the keys and the values, if not E.
        batch_first: Query, key, value and output have N first.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        query: (L, N, E). key: (S, N, kdim). value: (S, N, vdim). N may be left out.
        key_padding_mask: (N, S). attn_mask: (L, S) or (N * num_heads, L, S).
        output: (L, N, E). weights: (N, L, S).

    Example:
        >>> import tshim as torch
        >>> attention = torch.nn.MultiheadAttention(4, num_heads=2, batch_first=True)
        >>> x = torch.ones(2, 3, 4)
        >>> output, weights = attention(x, x, x)
        >>> output.shape, weights.shape
        (torch.Size([2, 3, 4]), torch.Size([2, 3, 3]))
    """

    _added_later = {"_qkv_same_embed_dim": True, "batch_first": False} | {f"{x}_proj_weight": None for x in "qkv"}

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"embed_dim and num_heads must be greater than 0, got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim must be divisible by num_heads, got {embed_dim} and {num_heads}")
        super().__init__()
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if width is None else width for width in (kdim, vdim))
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim

        def new(*shape: int) -> Any:
            return new_parameter(*shape, device=device, dtype=dtype)

        packed = self._qkv_same_embed_dim
        self.register_parameter("in_proj_weight", new(3 * embed_dim, embed_dim) if packed else None)
        for name, width in (("q", embed_dim), ("k", self.kdim), ("v", self.vdim)):
            self.register_parameter(f"{name}_proj_weight", None if packed else new(embed_dim, width))
        self.register_parameter("in_proj_bias", new(3 * embed_dim) if bias else None)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k, self.bias_v = (new(1, 1, embed_dim) if add_bias_kv else None for _ in "kv")
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for initialise, tensors in (
            (init.xavier_uniform_, (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for tensor in tensors:
                if tensor is not None:
                    initialise(tensor)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if query.is_nested or key.is_nested or value.is_nested:
            if not self.batch_first or key_padding_mask is not None or attn_mask is not None or is_causal:
                raise AssertionError(
                    "MultiheadAttention takes nested tensors only with batch_first=True, and with no mask or "
                    "is_causal. Call scaled_dot_product_attention for causal attention."
                )
            from tshim._kinds.nested.multi_head import attend

            def dense(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Any:
                return MultiheadAttention.forward(self, q, k, v, padding, need_weights, None, average_attn_weights)

            return attend(dense, query, key, value)
        transpose = self.batch_first and query.dim() == 3
        if transpose:
            # Inputs that are one object stay one object, so that they can be projected together.
            transposed = {id(tensor): tensor.transpose(0, 1) for tensor in (query, key, value)}
            query, key, value = (transposed[id(tensor)] for tensor in (query, key, value))
        output, weights = F.multi_head_attention_forward(
            *(query, key, value, self.embed_dim, self.num_heads),
            *(self.in_proj_weight, self.in_proj_bias, self.bias_k, self.bias_v, self.add_zero_attn),
            *(self.dropout, self.out_proj.weight, self.out_proj.bias, self.training),
            key_padding_mask=key_padding_mask,
            need_weights=need_weights,
            attn_mask=attn_mask,
            use_separate_proj_weight=not self._qkv_same_embed_dim,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return output.transpose(0, 1) if transpose else output, weights

    def merge_masks(
        self, attn_mask: Tensor | None, key_padding_mask: Tensor | None, query: Tensor
    ) -> tuple[Tensor | None, int | None]:
        """Combine self-attention's masks, and say what came out: 1 for a padding mask, 2 for (N, heads, L, L)."""
        if attn_mask is None:
            return key_padding_mask, None if key_padding_mask is None else 1
        batch, length, _ = query.shape
        merged = attn_mask.view(batch if attn_mask.dim() == 3 else 1, -1, length, length)
        merged = merged.expand(batch, self.num_heads, length, length)
        return merged if key_padding_mask is None else merged + key_padding_mask.view(batch, 1, 1, length), 2
