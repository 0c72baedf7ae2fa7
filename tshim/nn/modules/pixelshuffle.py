"""Trading channels for resolution, and back."""

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.modules._common import describe
from tshim.nn.modules.module import Module


class PixelShuffle(Module):
    """(C·r², H, W) to (C, H·r, W·r)."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)

    extra_repr = describe("upscale_factor")


class PixelUnshuffle(Module):
    """(C, H·r, W·r) to (C·r², H, W)."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)

    extra_repr = describe("downscale_factor")
