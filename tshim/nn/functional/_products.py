"""Grouped and scaled matrix products."""

import enum
from collections.abc import Sequence
from typing import Any

from tshim._core import dtypes
from tshim._core.tensor import Tensor
from tshim._registry import aten

__all__ = ["ScalingType", "SwizzleType", "grouped_mm", "scaled_grouped_mm", "scaled_mm"]


class ScalingType(enum.Enum):
    """Which elements of a matrix share a scale."""

    TensorWise, RowWise, BlockWise1x16, BlockWise1x32, BlockWise1x128, BlockWise128x128 = range(6)


class SwizzleType(enum.Enum):
    """The order in which the scales of blocks are stored."""

    NO_SWIZZLE, SWIZZLE_32_4_4 = range(2)


def grouped_mm(
    mat_a: Tensor, mat_b: Tensor, *, offs: Tensor | None = None, bias: Tensor | None = None, out_dtype: Any = None
) -> Tensor:
    """One matrix product for each group. A 3-D operand lists its groups, and a 2-D one is cut at `offs`."""
    return aten._grouped_mm(mat_a, mat_b, offs, bias, out_dtype)


def _only(value: Any) -> Any:
    if not isinstance(value, (list, tuple)):
        return value
    if len(value) > 1:
        raise NotImplementedError("scaled_mm with several levels of scales is not implemented in tshim")
    return value[0] if value else None


def scaled_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    scale_a: Tensor | list[Tensor],
    scale_recipe_a: ScalingType | list[ScalingType],
    scale_b: Tensor | list[Tensor],
    scale_recipe_b: ScalingType | list[ScalingType],
    swizzle_a: SwizzleType | list[SwizzleType] | None = None,
    swizzle_b: SwizzleType | list[SwizzleType] | None = None,
    bias: Tensor | None = None,
    output_dtype: Any = dtypes.bfloat16,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    """The product of two float8 matrices, each times one scale, or times a scale for each row and each column."""
    recipes, scales = {_only(scale_recipe_a), _only(scale_recipe_b)}, (_only(scale_a), _only(scale_b))
    swizzles = {_only(swizzle_a), _only(swizzle_b)} - {None, SwizzleType.NO_SWIZZLE}
    if swizzles or not recipes <= {ScalingType.TensorWise, ScalingType.RowWise}:
        raise NotImplementedError("scaled_mm with scales by blocks is not implemented in tshim")
    if tuple(contraction_dim) not in ((), (1, 0), (-1, -2)):
        raise NotImplementedError(f"scaled_mm with contraction_dim={contraction_dim} is not implemented in tshim")
    shapes = [(mat_a.size(0), 1), (1, mat_b.size(-1))]
    if ScalingType.TensorWise in recipes:
        fits = len(recipes) == 1 and all(scale.numel() == 1 for scale in scales)
    else:
        fits = [scale.shape for scale in scales] == shapes
    if not fits or not {mat_a.dtype, mat_b.dtype} <= dtypes.FLOAT8:
        raise ValueError(f"Invalid scaling configuration: float8 matrices take two scalars, or scales of {shapes}")
    return aten._scaled_mm(mat_a, mat_b, *scales, bias, None, output_dtype, use_fast_accum)


def scaled_grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    scale_a: Tensor | list[Tensor],
    scale_recipe_a: ScalingType | list[ScalingType],
    scale_b: Tensor | list[Tensor],
    scale_recipe_b: ScalingType | list[ScalingType],
    swizzle_a: SwizzleType | list[SwizzleType] | None = None,
    swizzle_b: SwizzleType | list[SwizzleType] | None = None,
    bias: Tensor | None = None,
    offs: Tensor | None = None,
    output_dtype: Any = dtypes.bfloat16,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    """`grouped_mm` of float8 matrices, with a scale for each row of `mat_a` and each column of `mat_b`.

    Two 2-D operands are cut along their shared dimension, and their scales are given once for each group.
    """
    swizzles = {_only(swizzle_a), _only(swizzle_b)} - {None, SwizzleType.NO_SWIZZLE}
    if swizzles or contraction_dim or {_only(scale_recipe_a), _only(scale_recipe_b)} != {ScalingType.RowWise}:
        raise NotImplementedError("scaled_grouped_mm is implemented only for RowWise scales and the usual contraction")
    rows, columns, cut = _only(scale_a), _only(scale_b), mat_a.ndim == mat_b.ndim == 2
    shapes = [tuple(mat_a.shape[:-1]), (*mat_b.shape[:-2], mat_b.size(-1))]
    if cut and offs is not None:
        shapes = [(len(offs) * size,) for (size,) in shapes]
    if [rows.shape, columns.shape] != shapes or not {mat_a.dtype, mat_b.dtype} <= dtypes.FLOAT8:
        raise ValueError(f"Invalid scaling configuration: these matrices must be float8, with scales of {shapes}")
    a, b = mat_a.float(), mat_b.float()
    if not cut:
        return grouped_mm(a * rows.unsqueeze(-1), b * columns.unsqueeze(-2), offs=offs, bias=bias).to(output_dtype)
    products = grouped_mm(a, b, offs=offs, bias=bias)
    return (products * rows.view(-1, a.size(0), 1) * columns.view(-1, 1, b.size(1))).to(output_dtype)
