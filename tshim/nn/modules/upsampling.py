"""Resizing layers."""

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.common_types import _ratio_any_t, _size_any_t
from tshim.nn.modules.module import Module


class Upsample(Module):
    """Resizes the spatial dimensions by interpolation, as `functional.interpolate` does. It learns nothing.

    Args:
        size: The output's spatial sizes. Give this or `scale_factor`.
        scale_factor: What the spatial sizes are multiplied by, before rounding down.
        mode: "nearest", "nearest-exact" or "area" for any rank, "linear" for signals, "bilinear" or "bicubic" for
            images, and "trilinear" for volumes.
        align_corners: For the linear and cubic modes. If True, the centres of the corner pixels of input and output
            coincide, and otherwise their outer edges do.
        recompute_scale_factor: If True, the factor only sets the size, and the sampling positions follow from that
            size.

    Shape:
        (N, C, *spatial) -> (N, C, *size), with one to three spatial dimensions.

    Example:
        >>> import tshim as torch
        >>> torch.nn.Upsample(scale_factor=2)(torch.tensor([[[1.0, 2.0]]]))
        tensor([[[1., 1., 2., 2.]]])
    """

    _added_later = {"recompute_scale_factor": True}

    def __init__(
        self,
        size: _size_any_t | None = None,
        scale_factor: _ratio_any_t | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        if isinstance(scale_factor, tuple):
            scale_factor = tuple(map(float, scale_factor))
        else:
            scale_factor = float(scale_factor) if scale_factor else None
        self.name, self.size, self.scale_factor, self.mode = type(self).__name__, size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )

    def extra_repr(self) -> str:
        target = f"size={self.size!r}" if self.scale_factor is None else f"scale_factor={self.scale_factor!r}"
        return f"{target}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """Resizes an image by repeating pixels."""

    def __init__(self, size: _size_any_t | None = None, scale_factor: _ratio_any_t | None = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """Resizes an image bilinearly, with its corners aligned."""

    def __init__(self, size: _size_any_t | None = None, scale_factor: _ratio_any_t | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
