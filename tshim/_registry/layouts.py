"""Rules for the strides of a kernel's results.

A rule takes the call's arguments by name, with a Spec for each tensor, and the shape and position of one result. It
returns dense strides, or None for contiguous.
"""

from collections.abc import Callable
from typing import Any

from tshim._core import formats, strides
from tshim._core.sizes import Shape, expands_to
from tshim._core.spec import Spec

Layout = Callable[[dict[str, Any], Shape, int], Shape | None]


def tensors_in(call: dict[str, Any]) -> list[Spec]:
    groups = (value if isinstance(value, list) else [value] for value in call.values())
    return [item for group in groups for item in group if isinstance(item, Spec)]


def contiguous(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return None


def elementwise(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    """The memory order that the operands agree on."""
    specs = [spec for spec in tensors_in(call) if expands_to(spec.shape, shape)]
    if all(spec.shape == shape for spec in specs) and not call.get("has_numbers"):
        if all(spec.contiguous for spec in specs):
            return None
        if all(spec.is_contiguous(formats.channels_last) for spec in specs):
            return strides.in_order(shape, strides.CHANNELS_LAST[4])
        if all(spec.dense and spec.strides == specs[0].strides for spec in specs):
            return specs[0].strides
    return strides.in_order(shape, strides.shared_order(shape, [broadcast_strides(spec, shape) for spec in specs]))


def broadcast_strides(spec: Spec, shape: Shape) -> Shape:
    extra = len(shape) - spec.ndim
    kept = (
        stride if size == full else 0
        for size, stride, full in zip(spec.shape, spec.strides, shape[extra:], strict=True)
    )
    return (0,) * extra + tuple(kept)


def like_first(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    """The first tensor's memory order, as `clone` keeps it."""
    first = tensors_in(call)[0]
    return first.preserved_strides() if first.shape == shape else None


def _channels_last(shape: Shape, wanted: bool) -> Shape | None:
    order = strides.CHANNELS_LAST.get(len(shape))
    return strides.in_order(shape, order) if wanted and order else None


def _votes(call: dict[str, Any]) -> list[bool]:
    return [strides.looks_channels_last(spec.shape, spec.strides) for spec in tensors_in(call)]


def channels_last_if_first(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return _channels_last(shape, _votes(call)[0])


def channels_last_if_any(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return _channels_last(shape, any(_votes(call)))


def channels_last_if_all(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    return _channels_last(shape, all(_votes(call)))


def column_major(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    """Each matrix stored by columns, as LAPACK returns it."""
    ndim = len(shape)
    return strides.in_order(shape, [*range(ndim - 2), ndim - 1, ndim - 2]) if ndim >= 2 else None
