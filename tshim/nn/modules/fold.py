"""Between images and the columns of their sliding windows."""

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.common_types import _size_any_t
from tshim.nn.modules._common import describe
from tshim.nn.modules.module import Module


class Unfold(Module):
    """Copies each window of an image into a column."""

    def __init__(
        self, kernel_size: _size_any_t, dilation: _size_any_t = 1, padding: _size_any_t = 0, stride: _size_any_t = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)

    extra_repr = describe("kernel_size", "dilation", "padding", "stride")


class Fold(Module):
    """Sums columns back into the windows of an image."""

    def __init__(
        self,
        output_size: _size_any_t,
        kernel_size: _size_any_t,
        dilation: _size_any_t = 1,
        padding: _size_any_t = 0,
        stride: _size_any_t = 1,
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size = output_size, kernel_size
        self.dilation, self.padding, self.stride = dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)

    extra_repr = describe("output_size", "kernel_size", "dilation", "padding", "stride")
