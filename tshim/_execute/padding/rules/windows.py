"""Convolutions and other sliding windows: the padding stands in for what lies beyond the true edge."""

from collections.abc import Sequence
from typing import Any

from tshim._core.sizes import is_symbolic
from tshim._execute.padding.evaluation import Equation, rule
from tshim._execute.padding.rules.reducing import neutral
from tshim._ops.helpers import Array


def _edges(call: Equation, *by_axis: Sequence[Any]) -> tuple[tuple[int, int], ...]:
    """The amounts to add at each end of each axis, so that the result fills its room."""
    found = []
    for (low, _), *numbers, count in zip(call.params["padding"], *by_axis, strict=True):
        call.require(not any(map(is_symbolic, (low, *numbers))), "the start or the steps of its windows")
        length, spread, window, dilation, step = numbers
        reach = (call.sizes.room(count) - 1) * step + (window - 1) * dilation + 1
        found.append((int(low), int(reach - low - ((length - 1) * spread + 1))))
    return tuple(found)


@rule("conv_general_dilated")
def convolution(call: Equation, x: Array, weight: Array) -> Any:
    params, (left, right, out) = call.params, call.params["dimension_numbers"]
    is_grouped = params["feature_group_count"] != 1, params["batch_group_count"] != 1
    grouped = [call.shapes[0][left[1]]] * is_grouped[0] + [call.shapes[0][left[0]]] * is_grouped[1]
    call.require(not any(map(is_symbolic, [*grouped, *[call.shapes[1][right[0]]] * any(is_grouped)])), "its groups")
    lengths, windows = [x.shape[axis] for axis in left[2:]], [weight.shape[axis] for axis in right[2:]]
    steps = params["lhs_dilation"], windows, params["rhs_dilation"], params["window_strides"]
    padding = _edges(call, lengths, *steps, [call.result[axis] for axis in out[2:]])
    return call.bind(call.masked(x, left[1:], 0), call.masked(weight, right[1:], 0, position=1), padding=padding)


@rule("reduce_window_max", "reduce_window_min", "reduce_window_sum")
def windowed_reduction(call: Equation, x: Array) -> Any:
    steps = (call.params[name] for name in ("base_dilation", "window_dimensions", "window_dilation", "window_strides"))
    padding = _edges(call, x.shape, *steps, call.result)
    return call.bind(call.masked(x, range(x.ndim), neutral(call.name, x.dtype)), padding=padding)
