"""`torch.norm`, `torch.unique` and `torch.unique_consecutive`, with their methods."""

from typing import Any

from tshim._core.dtypes import dtype as DType
from tshim._core.tensor import Tensor, extends_tensor
from tshim._registry import aten

_segment_reduce = aten.segment_reduce


def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Any = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """The length of vectors, or the size of matrices.

    `linalg.vector_norm` and `linalg.matrix_norm` each do one of these.

    Formula:
        y = sum(|x| ** p) ** (1 / p)

    Args:
        input: x, of a floating-point or complex dtype.
        p: The order. "fro" is the same as 2, `inf` gives the largest magnitude, 0 counts what is not zero, and "nuc"
            sums a matrix's singular values.
        dim: The dimension to reduce, or several. Without it, all are reduced.
        keepdim: Leave each reduced dimension in place, with size 1.
        out: A tensor to write the result into.
        dtype: Cast the input to this first.

    Shape:
        The input's, without the reduced dimensions.

    Example:
        >>> import tshim as torch
        >>> x = torch.tensor([3.0, -4.0])
        >>> torch.norm(x), x.norm(p=1)
        (tensor(5.), tensor(7.))
    """
    dims = dim if dim is None or isinstance(dim, (tuple, list)) else [dim]
    if isinstance(p, str) and (p != "fro" or len(dims or ()) > 2):
        dims = list(range(input.ndim)) if dims is None else dims
        return aten.linalg_matrix_norm(input, p, dims, keepdim, dtype=dtype, out=out)
    order = 2 if p is None or isinstance(p, str) else p
    if out is None:
        return aten.linalg_vector_norm(input, order, dims, keepdim, dtype=dtype)
    return aten.linalg_vector_norm(input, order, dims, keepdim, dtype=dtype, out=out)


def _asked_for(found: tuple[Tensor, Tensor, Tensor], inverse: bool, counts: bool) -> Any:
    kept = tuple(tensor for tensor, wanted in zip(found, (True, inverse, counts), strict=True) if wanted)
    return kept if len(kept) > 1 else kept[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in ascending order.

    Args:
        input: The tensor.
        sorted: The result is sorted either way.
        return_inverse: Also return the place of each input element among them.
        return_counts: Also return how often each occurs. That comes last.
        dim: Compare whole slices along this dimension. Without it the input is flattened.

    Shape:
        (count,), or the input's shape with that count in `dim`

    Example:
        >>> import tshim as torch
        >>> torch.unique(torch.tensor([3, 1, 3, 3]), return_counts=True)
        (tensor([1, 3]), tensor([1, 3]))
    """
    flags = sorted, return_inverse, return_counts
    found = aten._unique2(input, *flags) if dim is None else aten.unique_dim(input, dim, *flags)
    return _asked_for(found, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """As `unique`, but only neighbours merge, and nothing is sorted."""
    found = aten.unique_consecutive(input, return_inverse, return_counts, dim)
    return _asked_for(found, return_inverse, return_counts)


@extends_tensor
class _Methods:
    def norm(
        self: Any, p: float | str | None = "fro", dim: Any = None, keepdim: bool = False, dtype: DType | None = None
    ) -> Tensor:
        """The length of this tensor as one vector, or of the vectors along `dim`.

        Formula:
            y = sum(|x| ** p) ** (1 / p)

        Args:
            p, dim, keepdim, dtype: As for `torch.norm`.

        Shape:
            This tensor's, without the reduced dimensions.

        Example:
            >>> import tshim as torch
            >>> torch.tensor([3.0, -4.0]).norm()
            tensor(5.)
        """
        return norm(self, p, dim, keepdim, dtype=dtype)

    def unique(
        self: Any,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """The distinct elements, or slices along `dim`, in ascending order.

        Args:
            sorted, return_inverse, return_counts, dim: As for `torch.unique`.

        Shape:
            (count,), or this tensor's shape with that count in `dim`

        Example:
            >>> import tshim as torch
            >>> torch.tensor([3, 1, 3, 3]).unique()
            tensor([1, 3])
        """
        return unique(self, sorted, return_inverse, return_counts, dim)

    def unique_consecutive(
        self: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
    ) -> Any:
        """See `torch.unique_consecutive`."""
        return unique_consecutive(self, return_inverse, return_counts, dim)
