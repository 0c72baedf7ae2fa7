"""Checks on the arguments that convolution, pooling, padding and resampling have in common."""

import math
from collections.abc import Sequence
from fractions import Fraction

from tshim._core import dtypes
from tshim._core.sizes import Shape, is_symbolic, less
from tshim._core.state import state
from tshim._ops.helpers import Array
from tshim._ops.vision.windows import Windows, all_fit, counts, sliding


def per_axis(name: str, values: Sequence[int], rank: int, repeat: bool = True) -> Shape:
    """One value for each spatial dimension. With `repeat`, a single value serves them all."""
    if repeat and len(values) == 1:
        return tuple(values) * rank
    if len(values) != rank:
        raise RuntimeError(f"expected {name} to be a single integer or a list of {rank}, but got {list(values)}")
    return tuple(values)


def check_rank(x: Array, rank: int) -> None:
    if x.ndim not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"Expected {rank + 1}D (unbatched) or {rank + 2}D (batched) input, but got one of size {list(x.shape)}"
        )


def check_image(x: Array, rank: int, empty: int = 0) -> None:
    """`x` has channels and maybe a batch. Only the batch, and the `empty` dimensions after it, may have size 0."""
    check_rank(x, rank)
    if 0 in x.shape[empty - rank - 1 :]:
        raise RuntimeError(f"Expected non-zero sizes for non-batch dimensions, but the input has {list(x.shape)}")


def check_dtype(name: str, x: Array, accepted: frozenset[dtypes.dtype]) -> None:
    """For operators whose dtypes depend on their other arguments."""
    found = dtypes.from_numpy(x.dtype)
    if found not in accepted:
        raise NotImplementedError(f"\"{name}\" not implemented for '{found.label}'")


def pooling_windows(
    x: Array, rank: int, size: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool
) -> Windows:
    check_image(x, rank)
    size, padding = per_axis("kernel_size", size, rank), per_axis("padding", padding, rank)
    stride, dilation = per_axis("stride", stride or size, rank), per_axis("dilation", dilation, rank)
    windows = sliding(x.shape[-rank:], size, stride, dilation, padding, ceil_mode=ceil_mode)
    if any(less(window.size, 2 * window.before) for window in windows.values()):
        raise RuntimeError(f"pad should be at most half of the kernel size {list(size)}, but got {list(padding)}")
    if not all_fit(windows):
        raise RuntimeError(
            f"Output size is too small: pooling an input of size {list(x.shape)} would give {list(counts(windows))}"
        )
    return windows


def adaptive_size(output_size: Shape, rank: int) -> Shape:
    if any(less(size, 0) for size in output_size):
        raise RuntimeError(f"elements of output_size must be greater than or equal to 0, but got {list(output_size)}")
    return per_axis("output_size", output_size, rank, repeat=False)


def scaled_length(length: int, factor: float) -> int:
    """`length * factor`, rounded down."""
    if not is_symbolic(length):
        return math.floor(length * factor)
    ratio = Fraction(factor).limit_denominator(1024)
    scaled = length * ratio.numerator // ratio.denominator
    # Any other product is rounded, differently for each length.
    condition = f"int(({length}) * {factor!r}) == {scaled}"
    if ratio != factor and not (state.hint and state.hint(condition, f"not {condition}")):
        raise NotImplementedError(f"scaling a symbolic size by {factor} is not implemented: give the new size instead")
    return scaled
