"""Convolutions, padding, and moving elements between space and channels."""

from collections.abc import Sequence

from tshim._core.tensor import Tensor
from tshim._registry import aten

Sizes = int | Sequence[int]


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Widen or crop the trailing dimensions of a tensor.

    Args:
        input: The tensor.
        pad: Amounts (before, after) for each dimension, starting with the last: (left, right, top, bottom) for an
            image. A negative amount crops.
        mode: "constant", or "reflect" (mirror, without repeating the edge), "replicate" (repeat the edge) or "circular"
            (wrap around). Those three pad up to three dimensions, and need one or two more in front.
        value: What "constant" fills with. None means 0.

    Shape:
        Each padded size grows by before + after.

    Example:
        >>> import tshim as torch
        >>> x = torch.tensor([[1.0, 2.0, 3.0]])
        >>> torch.nn.functional.pad(x, (2, 1))
        tensor([[0., 0., 1., 2., 3., 0.]])
        >>> torch.nn.functional.pad(x, (2, 1), mode="reflect")
        tensor([[3., 2., 1., 2., 3., 2.]])
    """
    return aten.pad(input, pad, mode, value)


def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """Lay out each sliding block of an image as one column."""
    return aten.im2col(input, kernel_size, dilation, padding, stride)


def fold(
    input: Tensor, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Put the columns that `unfold` makes back into an image, adding where they overlap."""
    return aten.col2im(input, output_size, kernel_size, dilation, padding, stride)
