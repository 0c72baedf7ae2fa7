"""Resizing, and sampling at the points of a grid."""

import warnings
from collections.abc import Sequence
from typing import Any

from tshim._core.sizes import less
from tshim._core.tensor import Tensor
from tshim._ops.vision.arguments import scaled_length
from tshim._registry import aten

GRID_SAMPLE_INTERPOLATION_MODES = {"bilinear": 0, "nearest": 1, "bicubic": 2}
GRID_SAMPLE_PADDING_MODES = {"zeros": 0, "border": 1, "reflection": 2}

Sizes = int | Sequence[int] | None
Factors = float | Sequence[float] | None

# The modes with no corners to align, and their operators.
_BLOCKY = {
    "nearest": "upsample_nearest{}d",
    "nearest-exact": "_upsample_nearest_exact{}d",
    "area": "adaptive_avg_pool{}d",
}
# The others, and how many spatial dimensions each takes.
_SMOOTH = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}


def _spatial(name: str, value: Any, input: Tensor) -> Any:
    if not isinstance(value, (list, tuple)):
        return None if value is None else [value] * (input.ndim - 2)
    if len(value) != input.ndim - 2:
        raise ValueError(
            f"Input and {name} must have the same number of spatial dimensions: "
            f"an input of size {list(input.shape)} has {list(input.shape[2:])}, but {name} is {value}"
        )
    return value


def interpolate(
    input: Tensor,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after batch and channels, to `size` or by `scale_factor`.

    Args:
        input: Signals, images or volumes.
        size: The output's spatial sizes. Give this or `scale_factor`.
        scale_factor: What the spatial sizes are multiplied by, before rounding down.
        mode: "nearest", "nearest-exact" or "area" for any rank, "linear" for signals, "bilinear", "bicubic" or
            "lanczos" for images, and "trilinear" for volumes.
        align_corners: For the linear and cubic modes. If True, the centres of the corner pixels of input and output
            coincide, and otherwise their outer edges do.
        recompute_scale_factor: If True, the factor only sets the size, and the sampling positions follow from that
            size.
        antialias: When shrinking an image, widen the filter so that every pixel counts. For "bilinear" and "bicubic",
            and required by "lanczos".

    Shape:
        (N, C, *spatial) -> (N, C, *size), with one to three spatial dimensions.

    Example:
        >>> import tshim as torch
        >>> x = torch.tensor([[[0.0, 3.0]]])
        >>> torch.nn.functional.interpolate(x, size=4, mode="linear", align_corners=True)
        tensor([[[0., 1., 2., 3.]]])
    """
    rank = input.ndim - 2
    if mode in _BLOCKY and align_corners is not None:
        raise ValueError(f"align_corners option can only be set with the interpolating modes, not with {mode!r}")
    if (size is None) == (scale_factor is None):
        raise ValueError(
            f"{'either size or' if size is None else 'only one of size or'} scale_factor should be defined"
        )
    if recompute_scale_factor and size is not None:
        raise ValueError("recompute_scale_factor needs a scale_factor, and cannot be used with size")
    sizes, factors = _spatial("size", size, input), _spatial("scale_factor", scale_factor, input)
    if antialias and (rank != 2 or _SMOOTH.get(mode) != 2):
        raise ValueError(f"antialias needs a 4D input and a mode for images, but got {input.ndim}D and {mode!r}")
    if rank not in (1, 2, 3) or (mode not in _BLOCKY and mode not in _SMOOTH):
        modes = ", ".join([*_BLOCKY, *_SMOOTH])
        raise NotImplementedError(
            f"interpolate takes 3D, 4D or 5D input and one of {modes}: got {input.ndim}D, {mode!r}"
        )
    if _SMOOTH.get(mode, rank) != rank:
        raise NotImplementedError(f"Got {input.ndim}D input, but {mode} mode needs {_SMOOTH[mode] + 2}D input")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("the lanczos mode requires antialias=True, and cannot align corners")

    if factors is not None and (recompute_scale_factor or mode == "area"):
        sizes, factors = list(map(scaled_length, input.shape[2:], factors)), None
    if mode in _BLOCKY:
        operator = getattr(aten, _BLOCKY[mode].format(rank))
        return operator(input, sizes) if mode == "area" else operator(input, sizes, factors)
    name = f"_upsample_{mode}2d_aa" if antialias else f"upsample_{mode}{rank}d"
    return getattr(aten, name)(input, sizes, bool(align_corners), factors)


def _deprecated(name: str) -> None:
    warnings.warn(f"`nn.functional.{name}` is deprecated: call `nn.functional.interpolate`.", stacklevel=3)


def upsample(
    input: Tensor,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An old name of `interpolate`."""
    _deprecated("upsample")
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Sizes = None, scale_factor: Factors = None) -> Tensor:
    """An old name of `interpolate` in the mode "nearest"."""
    _deprecated("upsample_nearest")
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Sizes = None, scale_factor: Factors = None) -> Tensor:
    """An old name of `interpolate` in the mode "bilinear", with corners aligned."""
    _deprecated("upsample_bilinear")
    return interpolate(input, size, scale_factor, "bilinear", True)


def _aligned(align_corners: bool | None) -> bool:
    if align_corners is None:
        message = (
            "Default grid_sample and affine_grid behavior is align_corners=False. Pass it to silence this warning."
        )
        warnings.warn(message, stacklevel=3)
    return bool(align_corners)


def _code(name: str, value: str, codes: dict[str, int]) -> int:
    if value not in codes:
        raise ValueError(f"grid_sample: expected {name} to be one of {list(codes)}, but got {value!r}")
    return codes[value]


def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Read `input` at the points in `grid`, each given as (x, y) or (x, y, z), with -1 and 1 at the input's edges."""
    interpolation = _code("mode", mode, GRID_SAMPLE_INTERPOLATION_MODES)
    padding = _code("padding_mode", padding_mode, GRID_SAMPLE_PADDING_MODES)
    return aten.grid_sampler(input, grid, interpolation, padding, _aligned(align_corners))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` applies the affine maps `theta`, giving a result of this `size`."""
    aligned, rank = _aligned(align_corners), len(size) - 2
    if not theta.dtype.is_floating_point:
        raise ValueError(f"Expected theta to have floating point type, but got {theta.dtype}")
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid only supports 4D and 5D sizes, but got {size}")
    if theta.shape[1:] != (rank, rank + 1):
        raise ValueError(
            f"a grid of size {size} needs matrices of (N, {rank}, {rank + 1}), but got {list(theta.shape)}"
        )
    if aligned and min(size[2:]) == 1:
        warnings.warn("With align_corners=True, an axis of one element has no corners; it lies at 0.", stacklevel=2)
    elif any(less(length, 1) for length in size):
        raise ValueError(f"Expected non-zero, positive output size, but got {size}")
    return aten.affine_grid_generator(theta, size, aligned)
