"""Choosing the form of a convolution on the CPU.

XLA's own is Eigen's, which is good for one group of many channels on a large enough map. It multiplies the zeros
between the strides of a derivative, differentiates groups as if they were dense, and has a naive loop for small maps.

An image is (batch, channels, *lengths), and a weight (out, in / groups, *size), in whatever order they lie.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._execute.lowering import depthwise, patches
from tshim._execute.lowering.values import Value
from tshim._ops.vision.windows import Window, taps

Windows = Sequence[Window]
_FEW_CHANNELS = 16


def lowered(equation: Any, lhs: Value, rhs: Value) -> Value | None:
    """The result of `conv_general_dilated`, or None to leave that to XLA."""
    params = equation.params
    left, right, out = params["dimension_numbers"]
    x, weight, dtype = lhs.transposed(left), rhs.transposed(right), lhs.array.dtype
    spreads, groups, batch_groups = params["lhs_dilation"], params["feature_group_count"], params["batch_group_count"]
    windows = []
    by_axis = x.shape[2:], weight.shape[2:], spreads, *map(params.get, ("window_strides", "rhs_dilation", "padding"))
    for length, size, spread, stride, dilation, (before, after) in zip(*by_axis, strict=True):
        room = (length - 1) * spread + before + after - dilation * (size - 1)
        windows.append(Window(size, stride, dilation, before, after, room // stride + 1))
    if not windows or min(x.size, weight.size, *(window.count for window in windows)) < 1:
        return None
    if params["preferred_element_type"] not in (None, dtype) or not jnp.issubdtype(dtype, jnp.number):
        return None
    if batch_groups > 1 or (groups == 1 and _is_a_gradient(params)):
        swapped = [1, 0, *range(2, 2 + len(windows))]
        found = _as_gradient(x.transposed(swapped), weight.transposed(swapped), windows, spreads, batch_groups)
        found = found and found.transposed(swapped)
    elif any(window.stride > 1 for window in windows):
        found = _correlated(x, weight, windows, groups) if max(spreads) == 1 else None
    else:
        # With one element along an axis, each stop meets it with one tap.
        spreads = [w.count if n == 1 else spread for n, w, spread in zip(x.shape[2:], windows, spreads, strict=True)]
        found = _by_phases(x, weight, windows, spreads, groups)
    return found and found.transposed([out.index(dim) for dim in range(len(out))])


def _as_gradient(x: Value, grad: Value, windows: Windows, spreads: Sequence[int], groups: int) -> Value | None:
    """A convolution whose "weight" is a gradient the size of an image. Its stops are the taps of the true weight."""
    if max(spreads) == 1:
        own = [Window(w.count, w.dilation, w.stride, w.before, w.after, w.size) for w in windows]
        return _weight_gradient(x, grad, own, groups)
    if any(window.dilation > 1 for window in windows):
        return None
    # That of a transposed convolution, in which the two images change places.
    own = [
        Window(w.count, spread, w.stride, (w.count - 1) * w.stride - w.before, 0, length)
        for w, spread, length in zip(windows, spreads, x.shape[2:], strict=True)
    ]
    found = _weight_gradient(grad, x, own, groups).viewed(range(len(x.dims)))
    found = jnp.flip(found, range(2, found.ndim))
    if groups == 1:
        return Value(found, [1, 0, *range(2, found.ndim)])
    return Value(lax.collapse(found.reshape(groups, -1, *found.shape[1:]).swapaxes(1, 2), 0, 2))


def _is_a_gradient(params: dict[str, Any]) -> bool:
    """JAX takes the weight's gradient as a convolution in which batch and channels have changed places."""
    batch, channels = params["dimension_numbers"][0][:2]
    return bool(channels < batch)


def _live(lengths: Sequence[int], windows: Windows) -> tuple[list[Window], list[int]]:
    """The windows without the taps at their ends that only ever see padding, and the first tap that is left of each."""
    found, firsts = [], []
    for length, window in zip(lengths, windows, strict=True):
        reach = (window.count - 1) * window.stride
        first = min(max(0, -((reach - window.before) // window.dilation)), window.size - 1)
        last = max(min(window.size - 1, (length - 1 + window.before) // window.dilation), first)
        found.append(window._replace(size=last - first + 1, before=window.before - first * window.dilation))
        firsts.append(first)
    return found, firsts


def _sliced(weight: Value, taps: Sequence[slice]) -> Value:
    parts = slice(None), slice(None), *taps
    starts, stops, steps = zip(*(parts[dim].indices(weight.shape[dim]) for dim in weight.dims), strict=True)
    return Value(lax.slice(weight.array, starts, stops, steps), weight.dims)


def _correlated(x: Value, weight: Value, windows: Windows, groups: int) -> Value:
    windows, firsts = _live(x.shape[2:], windows)
    weight = _sliced(weight, [slice(first, first + w.size) for first, w in zip(firsts, windows, strict=True)])
    if weight.shape[1] == 1 and (groups > 1 or weight.shape[0] == 1):
        return depthwise.correlated(x, weight, windows)
    size, stops = math.prod(weight.shape[2:]), x.shape[0] * math.prod(window.count for window in windows)
    if (
        groups > 1
        or x.array.dtype != jnp.float32
        or len(windows) > 3
        or not 1 < size <= math.prod(x.shape[2:])
        or weight.shape[1] < _FEW_CHANNELS
        or stops < weight.shape[0]
    ):
        return patches.correlated(x, weight, windows, groups)
    return _by_planes(x, weight, windows) if len(windows) == 3 else _native(x, weight, windows)


def _by_planes(x: Value, weight: Value, windows: Windows) -> Value:
    """Eigen is slow in three dimensions, so the stops along the first become images, and its taps channels."""
    planes = jnp.concatenate(taps(x.arranged([0, 2, 3, 4, 1]), {-4: windows[0]}), -1)
    flat = weight.arranged([3, 4, 2, 1, 0]).reshape(*weight.shape[3:], -1, weight.shape[0])
    found = _native(Value(lax.collapse(planes, 0, 2), [0, 2, 3, 1]), Value(flat, [2, 3, 1, 0]), windows[1:]).array
    return Value(found.reshape(*planes.shape[:2], *found.shape[1:]), [0, 2, 3, 4, 1])


def _native(x: Value, weight: Value, windows: Windows) -> Value:
    spatial, names = range(2, 2 + len(windows)), "DHW"[-len(windows) :]
    found = lax.conv_general_dilated(
        x.arranged([0, *spatial, 1]),
        weight.arranged([*spatial, 1, 0]),
        window_strides=[window.stride for window in windows],
        padding=[(w.before, w.span - w.before - length) for w, length in zip(windows, x.shape[2:], strict=True)],
        rhs_dilation=[window.dilation for window in windows],
        dimension_numbers=(f"N{names}C", f"{names}IO", f"N{names}C"),
    )
    return Value(found, [0, *spatial, 1])


def _weight_gradient(x: Value, grad: Value, windows: Windows, groups: int) -> Value:
    """What is multiplied with the patches of `x` to give something of the shape of `grad`."""
    live, firsts = _live(x.shape[2:], windows)
    is_depthwise = x.shape[1] == groups and (groups > 1 or grad.shape[1] == 1)
    found = depthwise.weight_gradient(x, grad, live) if is_depthwise else patches.weight_gradient(x, grad, live, groups)
    edges = [(0, 0), (0, 0), *((n, w.size - n - own.size) for n, w, own in zip(firsts, windows, live, strict=True))]
    return Value(jnp.pad(found.array, [edges[dim] for dim in found.dims]), found.dims)


def _phases(window: Window, spread: int) -> list[tuple[Window, list[slice]]]:
    """Every `spread`th stop meets the input with the same taps. Neighbouring phases that slide alike go together."""
    found, common = [], math.gcd(spread, window.dilation)
    for phase in range(spread):
        met = [tap for tap in range(window.size) if (phase + tap * window.dilation - window.before) % spread == 0]
        before = (window.before - phase - met[0] * window.dilation) // spread if met else 0
        own = Window(len(met), 1, window.dilation // common, before, 0, -(-window.count // spread))
        found.append((own, slice(met[0] if met else 0, None, spread // common)))
    return [(own, [taps for _, taps in alike]) for own, alike in itertools.groupby(found, lambda pair: pair[0])]


def _by_phases(x: Value, weight: Value, windows: Windows, spreads: Sequence[int], groups: int) -> Value:
    """A convolution of an input with zeros between its elements, as smaller ones whose results are interleaved."""
    if max(spreads) == 1:
        return _correlated(x, weight, windows, groups)
    rank, out = len(windows), weight.shape[0]
    by_axis = list(map(_phases, windows, spreads))
    parts: dict[tuple[int, ...], Value] = {}
    for place in itertools.product(*(range(len(each)) for each in by_axis)):
        own, taps = zip(*(each[n] for each, n in zip(by_axis, place, strict=True)), strict=True)
        if all(window.size for window in own):
            parts[place] = _correlated(x, _as_channels(weight, taps, own), own, groups)
    # A part's channels are each output channel's phases. With those apart it is (batch, out, *phases, *counts).
    inner = next(iter(parts.values()), x).inner
    spatial = [dim for n in range(rank) for dim in (2 + rank + n, 2 + n)]
    order = [0, *spatial, 1] if inner == 1 else [0, 1, *spatial]
    lying = order if inner == 1 else list(range(2 + 2 * rank))

    def joined(place: tuple[int, ...]) -> Any:
        if (axis := len(place)) < rank:
            return jnp.concatenate([joined((*place, n)) for n in range(len(by_axis[axis]))], lying.index(2 + axis))
        chosen = [each[n] for each, n in zip(by_axis, place, strict=True)]
        shape = [x.shape[0], out, *(len(taps) for _, taps in chosen), *(window.count for window, _ in chosen)]
        if place not in parts:
            return jnp.zeros([shape[dim] for dim in lying], x.array.dtype)
        return _split(parts[place], shape).arranged(lying)

    whole = Value(joined(()), lying).arranged(order)
    dims = [0, *range(2, 2 + rank), 1] if inner == 1 else list(range(2 + rank))
    shape = [x.shape[0], out, *(spread * each[0][0].count for spread, each in zip(spreads, by_axis, strict=True))]
    return _sliced(Value(whole.reshape([shape[dim] for dim in dims]), dims), [slice(w.count) for w in windows])


def _as_channels(weight: Value, taps: Sequence[list[slice]], windows: Windows) -> Value:
    """The weights of several phases as one, with more output channels."""
    array, rank = weight.viewed(range(len(weight.dims))), len(taps)
    if all(len(each) == 1 for each in taps):
        return _sliced(weight, [each[0] for each in taps])
    for axis, (each, window) in enumerate(zip(taps, windows, strict=True)):
        table = jnp.stack([tap.start + tap.step * jnp.arange(window.size) for tap in each])
        array = jnp.take(array, table, 2 + 2 * axis, mode="clip")
    array = array.transpose(0, *range(2, 2 + 2 * rank, 2), 1, *range(3, 2 + 2 * rank, 2))
    return Value(array.reshape(-1, *array.shape[1 + rank :]))


def _split(part: Value, shape: Sequence[int]) -> Value:
    """The channels of an image as several dimensions."""
    extra = len(shape) - len(part.shape)
    dims = [new for dim in part.dims for new in ([0], range(1, 2 + extra), [dim + extra])[min(dim, 2)]]
    return Value(part.array.reshape([shape[dim] for dim in dims]), dims)
