"""Lookup tables."""

from typing import Any, Self

import tshim
from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn import init
from tshim.nn.modules._common import describe, new_parameter, settings
from tshim.nn.modules.module import Module
from tshim.nn.parameter import Parameter


def _table_size(embeddings: Tensor) -> tuple[int, int]:
    if embeddings.dim() != 2:
        raise AssertionError(f"Embeddings parameter is expected to be 2-dimensional, got {embeddings.dim()}")
    return embeddings.shape[0], embeddings.shape[1]


class _Table(Module):
    """A matrix with one row for each index. The padding row starts at zero and gets no gradient."""

    def _make_table(
        self,
        rows: int,
        width: int,
        padding_idx: int | None,
        given: Tensor | None,
        device: Any,
        dtype: Any,
        freeze: bool = False,
    ) -> None:
        if padding_idx is not None and padding_idx != 0 and not -rows <= padding_idx < rows:
            raise AssertionError(f"Padding_idx must be within num_embeddings, got {padding_idx} and {rows}")
        self.num_embeddings, self.embedding_dim = rows, width
        self.padding_idx = padding_idx + rows if padding_idx is not None and padding_idx < 0 else padding_idx
        if given is None:
            self.weight = new_parameter(rows, width, device=device, dtype=dtype).requires_grad_(not freeze)
            self.reset_parameters()
        elif tuple(given.shape) == (rows, width):
            self.weight = Parameter(given, requires_grad=not freeze)
        else:
            raise AssertionError(f"Shape of weight does not match {(rows, width)}: got {tuple(given.shape)}")

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            with tshim.no_grad():
                self.weight[self.padding_idx].zero_()


class Embedding(_Table):
    """A table of learned vectors: replaces each index with its row of `weight`, which starts standard normal.

    `Embedding.from_pretrained(matrix)` makes one of existing vectors.

    Formula:
        y[..., :] = weight[input[...], :]

    Args:
        num_embeddings: The number of rows. Indices must be below it.
        embedding_dim: The length of each row.
        padding_idx: A row that starts as zeros and gets no gradient.
        max_norm: A row that is looked up is first scaled down, in place, to at most this norm.
        norm_type: The order of that norm.
        scale_grad_by_freq: Divide each row's gradient by how often the batch uses it.
        sparse: Make the gradient a sparse tensor, which `SparseAdam`, `Adagrad` and `SGD` accept.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        Indices of any shape (...), as int64 or int32 -> (..., embedding_dim)

    Example:
        >>> import tshim as torch
        >>> table = torch.nn.Embedding(5, 3, padding_idx=0)
        >>> vectors = table(torch.tensor([[4, 0]]))
        >>> vectors.shape
        torch.Size([1, 2, 3])
        >>> vectors[0, 1].tolist()
        [0.0, 0.0, 0.0]
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._make_table(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype, _freeze)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """Build the layer around an existing matrix, sharing its memory."""
        rows, width = _table_size(embeddings)
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        return cls(rows, width, *options, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Tensor) -> Tensor:
        options = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, *options)

    extra_repr = describe(
        "num_embeddings",
        "embedding_dim",
        bare=2,
        padding_idx=None,
        max_norm=None,
        norm_type=2,
        scale_grad_by_freq=False,
        sparse=False,
    )


class EmbeddingBag(_Table):
    """The sum, mean or maximum of the rows for each bag of indices."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type, self.scale_grad_by_freq = max_norm, norm_type, scale_grad_by_freq
        self.mode, self.sparse, self.include_last_offset = mode, sparse, include_last_offset
        self._make_table(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """Build the layer around an existing matrix, sharing its memory."""
        rows, width = _table_size(embeddings)
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        layer = cls(rows, width, *options, embeddings, include_last_offset, padding_idx)
        return layer.requires_grad_(not freeze)

    def forward(self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        return F.embedding_bag(
            input, self.weight, offsets, *options, per_sample_weights, self.include_last_offset, self.padding_idx
        )

    def extra_repr(self) -> str:
        text = settings(
            self, "num_embeddings", "embedding_dim", bare=2, max_norm=None, norm_type=2, scale_grad_by_freq=False
        )
        return f"{text}, mode={self.mode!r}" + ("" if self.padding_idx is None else f", padding_idx={self.padding_idx}")
