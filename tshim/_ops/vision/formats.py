"""When a result is channels-last. PyTorch decides this operator by operator."""

import math
from typing import Any

from tshim._core import dtypes, strides
from tshim._core.sizes import Shape, less
from tshim._core.spec import Spec
from tshim._registry import layouts

# From this many elements in the first four dimensions, PyTorch gives even one volume to oneDNN.
_LARGE_VOLUME = 20480


def _is_channels_last(spec: Spec, rank: int) -> bool:
    if spec.ndim != rank + 2:
        return False
    shape, steps = spec.shape, spec.strides
    if rank == 1:  # a signal is treated as an image of one row
        shape, steps = (*shape[:2], 1, shape[2]), (*steps[:2], shape[2] * steps[2], steps[2])
    return strides.looks_channels_last(shape, steps)


def _channels_last(shape: Shape, rank: int) -> Shape:
    channel = len(shape) - rank - 1
    return strides.in_order(shape, [*range(channel), *range(channel + 1, len(shape)), channel])


def like_input(rank: int) -> layouts.Layout:
    """Channels-last if the argument `x` is a channels-last batch."""

    def layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
        return _channels_last(shape, rank) if _is_channels_last(call["x"], rank) else None

    return layout


def of_max_pool3d(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    """The one operator that keeps an unbatched tensor channels-last too."""
    x = call["x"]
    single = x.ndim == 4 and not x.contiguous and strides.is_dense_in(x.shape, x.strides, (1, 2, 3, 0))
    return _channels_last(shape, 3) if single or _is_channels_last(x, 3) else None


def of_convolution(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    x, weight = call["x"], call["weight"]
    rank = weight.ndim - 2
    wanted = _is_channels_last(weight, rank) or (rank > 1 and _is_channels_last(x, rank))
    if rank == 3:  # only oneDNN keeps volumes channels-last
        batch = x.shape if x.ndim == 5 else (1, *x.shape)
        large = batch[0] != 1 or min(weight.shape[-2:]) > 3 or less(_LARGE_VOLUME, math.prod(batch[:4]))
        wanted = wanted and x.dtype in dtypes.HALVES | {dtypes.float32, dtypes.complex64}
        wanted = wanted and (large or call["groups"] > 1)
    return _channels_last(shape, rank) if wanted and 0 not in shape and len(shape) > rank else None


def of_constant_pad(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    x = call["x"]
    if any(less(0, width) for width in call["pad"]):
        return layouts.channels_last_if_first(call, shape, position)
    # Cropping alone is a clone of a view.
    return (
        x.preserved_strides() if shape == x.shape else strides.in_order(shape, strides.shared_order(shape, [x.strides]))
    )
