"""Padding with a constant, or with the tensor's own edges. A negative width crops."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.sizes import Shape, largest, less
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar
from tshim._ops.vision import formats
from tshim._ops.vision.arguments import check_image
from tshim._registry import Host, aten, composite, kernel

# By axis, counted from the end: the widths before and after.
Widths = dict[int, tuple[int, int]]

_MODES = ("reflect", "replicate", "circular", "constant")


def _widths(pad: Shape, ndim: int) -> Widths:
    if len(pad) % 2:
        raise RuntimeError(f"Padding length must be divisible by 2, but got {list(pad)}")
    if len(pad) > 2 * ndim:
        raise RuntimeError(f"Padding length is too large: {list(pad)} for a tensor of {ndim} dimensions")
    return {-1 - n: (pad[2 * n], pad[2 * n + 1]) for n in range(len(pad) // 2)}


def _part(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(..., slice(start, stop), *(slice(None),) * (-1 - axis))]


def _cropped(x: Array, widths: Widths) -> Array:
    for axis, (before, after) in widths.items():
        start, stop = largest(-before, 0), x.shape[axis] - largest(-after, 0)
        if less(stop, start):
            raise RuntimeError(f"padding by ({before}, {after}) crops more than a dimension of size {x.shape[axis]}")
        if (start, stop) != (0, x.shape[axis]):
            x = _part(x, axis, start, stop)
    return x


@kernel("constant_pad_nd", layout=formats.of_constant_pad, host=Host.MOVES, bounded=("value",))
def constant_pad_nd(xp: Any, x: Array, /, pad: Shape, value: Scalar) -> Array:
    widths = _widths(pad, x.ndim)
    x, fill = _cropped(x, widths), cast(xp.asarray(value), x.dtype)
    added = [tuple(largest(width, 0) for width in widths.get(axis, (0, 0))) for axis in range(-x.ndim, 0)]
    if xp is not np:
        return lax.pad(x, fill, [(before, after, 0) for before, after in added])
    found = np.full([length + sum(pair) for length, pair in zip(x.shape, added, strict=True)], fill, x.dtype)
    found[tuple(slice(before, before + length) for length, (before, _) in zip(x.shape, added, strict=True))] = x
    return found


def _reflected(xp: Any, x: Array, axis: int, before: int, after: int) -> tuple[Array, Array]:
    length = x.shape[axis]
    if not less(largest(before, after), length):
        raise RuntimeError(
            f"Padding size should be less than the corresponding input dimension: ({before}, {after}) against {length}"
        )
    return xp.flip(_part(x, axis, 1, before + 1), axis), xp.flip(_part(x, axis, length - 1 - after, length - 1), axis)


def _replicated(xp: Any, x: Array, axis: int, before: int, after: int) -> tuple[Array, Array]:
    length = x.shape[axis]
    return xp.repeat(_part(x, axis, 0, 1), before, axis), xp.repeat(_part(x, axis, length - 1, length), after, axis)


def _wrapped(xp: Any, x: Array, axis: int, before: int, after: int) -> tuple[Array, Array]:
    length = x.shape[axis]
    if less(length, largest(before, after)):
        raise RuntimeError(f"padding by ({before}, {after}) would be wrapping around more than once: size {length}")
    return _part(x, axis, length - before, length), _part(x, axis, 0, after)


def _extended(borders: Callable[..., tuple[Array, Array]], xp: Any, x: Array, widths: Widths) -> Array:
    for axis, (before, after) in widths.items():
        if less(0, largest(before, after)):
            low, high = borders(xp, x, axis, largest(before, 0), largest(after, 0))
            x = xp.concatenate([low, x, high], axis)
    return x


def edge_pad(borders: Callable[..., tuple[Array, Array]], rank: int, xp: Any, x: Array, /, padding: Shape) -> Array:
    check_image(x, rank)
    if len(padding) != 2 * rank:
        raise RuntimeError(f"padding size is expected to be {2 * rank}, but got {list(padding)}")
    widths = _widths(padding, x.ndim)
    found = _cropped(_extended(borders, xp, x, widths), widths)
    if all(found.shape[axis] == 0 for axis in widths):
        raise RuntimeError(f"an input of size {list(x.shape)} is too small for the padding {list(padding)}")
    return found


for _rank in (1, 2, 3):
    for _name, _borders in (("reflection", _reflected), ("replication", _replicated)):
        _options: dict[str, Any] = {"layout": formats.like_input(_rank)} if _rank > 1 else {}
        kernel(f"{_name}_pad{_rank}d", accepts=dtypes.NUMBERS, host=Host.MOVES, **_options)(
            functools.partial(edge_pad, _borders, _rank)
        )


@kernel("_pad_circular", host=Host.MOVES, node="CopySlices", saves=())
def pad_circular(xp: Any, x: Array, /, pad: Shape) -> Array:
    widths = _widths(pad, x.ndim)
    if x.ndim - len(widths) not in (1, 2):
        raise RuntimeError(f"circular padding leaves one or two dimensions alone, but got {list(pad)} for {x.ndim}")
    return _extended(_wrapped, xp, _cropped(x, widths), widths)


@composite("pad")
def pad(x: Tensor, /, pad: Shape, mode: str, value: float | None) -> Any:
    if mode == "constant":
        return aten.constant_pad_nd(x, pad, 0.0 if value is None else float(value) if type(value) is int else value)
    if mode not in _MODES:
        raise NotImplementedError(f"Unrecognised padding mode {mode!r}. The modes are {', '.join(_MODES)}.")
    rank = len(_widths(pad, x.ndim))
    if value:
        raise RuntimeError(f'Padding mode "{mode}" doesn\'t take in value argument')
    if not 1 <= rank <= 3 or x.ndim - rank not in (1, 2):
        raise NotImplementedError(
            f"Padding size {len(pad)} is not supported for {x.ndim}D input tensor in mode {mode!r}, "
            "which pads one to three dimensions and leaves one or two before them."
        )
    if mode == "circular":
        return aten._pad_circular(x, pad)
    return getattr(aten, f"{'reflection' if mode == 'reflect' else 'replication'}_pad{rank}d")(x, pad)


@composite("_pad_enum")
def pad_enum(x: Tensor, /, pad: Shape, mode: int, value: float | None) -> Any:
    if not 0 <= mode < len(_MODES):
        raise NotImplementedError(f"Unrecognised padding mode {mode}")
    return aten.pad(x, pad, _MODES[mode], value)
