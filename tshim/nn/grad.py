"""The gradient of a convolution with respect to its input or its weight, without running it."""

from collections.abc import Callable, Sequence

from tshim._core.tensor import Tensor
from tshim.ops import aten

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]

Sizes = int | Sequence[int]


def _gradients(rank: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def backward(position: int, grad: Tensor, input: Tensor, weight: Tensor, groups: int, *window: Sizes) -> Tensor:
        wanted = [n == position for n in range(3)]
        lists = [[value] * rank if isinstance(value, int) else value for value in window]
        return aten.convolution_backward(grad, input, weight, None, *lists, False, [0], groups, wanted)[position]

    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's input, which has the size `input_size`."""
        input = grad_output.new_zeros(1).expand(input_size)
        return backward(0, grad_output, input, weight, groups, stride, padding, dilation)

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's weight, which has the size `weight_size`."""
        weight = grad_output.new_zeros(1).expand(weight_size)
        return backward(1, grad_output, input, weight, groups, stride, padding, dilation)

    of_input.__name__ = of_input.__qualname__ = f"conv{rank}d_input"
    of_weight.__name__ = of_weight.__qualname__ = f"conv{rank}d_weight"
    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients(1)
conv2d_input, conv2d_weight = _gradients(2)
conv3d_input, conv3d_weight = _gradients(3)
