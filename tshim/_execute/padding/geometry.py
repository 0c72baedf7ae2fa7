"""Where the elements of a view lie in a padded storage."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from tshim._core.sizes import Shape
from tshim._core.spec import Spec
from tshim._execute.padding.arrays import Segment, segments_of
from tshim._execute.padding.buffers import Padding


def spread_dims(spec: Spec) -> list[int]:
    """The dimensions that move through memory, innermost first."""
    dims = [dim for dim, size in enumerate(spec.shape) if size > 1 and spec.strides[dim]]
    return sorted(dims, key=spec.strides.__getitem__)


@functools.lru_cache(maxsize=256)
def segments_for(padding: Padding, held: int, viewed: int) -> Sequence[Segment] | None:
    """The segments of a storage with items of `held` bytes, in items of `viewed` bytes. None if one would be cut."""
    *outer, last = segments_of(*padding)
    if last.length * held % viewed or last.room * held % viewed:
        return None
    return [*outer, Segment(last.length * held, last.room * held, last.tail * held, last.is_padded).in_units_of(viewed)]


def inherited_rooms(padding: Padding, spec: Spec) -> dict[int, int]:
    """For each dimension of a view that is a padded axis of its storage, or several: the room that it has there."""
    units, size, room = {1: 1}, 1, 1
    for own_size, own_room in zip(padding.sizes[::-1], padding.rooms[::-1], strict=True):
        size, room = size * own_size, room * own_room
        units[size] = room
    pairs = enumerate(zip(spec.shape, spec.strides, strict=True))
    return {
        dim: units[size * step] // units[step] for dim, (size, step) in pairs if {step, size * step} <= units.keys()
    }


def sizes_along_padding(padding: Padding, spec: Spec) -> set[int]:
    """The sizes of a view's dimensions that run along padded axes."""
    found, unit = set(), 1
    for size, changes in zip(padding.sizes[::-1], padding.changes[::-1], strict=True):
        for dim in spread_dims(spec) if changes else ():
            if spec.strides[dim] < unit * size and spec.strides[dim] * spec.shape[dim] > unit:
                found.add(spec.shape[dim])
        unit *= size
    return found


def padded_view(
    segments: Sequence[Segment], spec: Spec, offset: int, rooms: Shape, changes: Sequence[bool]
) -> tuple[Shape, Shape, int] | None:
    """The shape, strides and offset of a view of the padded array that begins with this one's elements.

    Its shape is `rooms`, or less where the storage ends. None if there is no such view whose strides stay the same at
    other true sizes. Its padding never lies on one of its own values.
    """
    shape, steps = list(rooms), [int(size == 1) for size in spec.shape]
    waiting, start, unit, padded_unit = spread_dims(spec), 0, 1, 1
    for segment in reversed(segments):
        own = [dim for dim in waiting if spec.strides[dim] < unit * segment.length]
        waiting, first = waiting[len(own) :], offset // unit % segment.length
        # How far the view reaches in this segment, truly and padded, and the step that its constant sizes lead to.
        reach = padded_reach = 1
        tiled = 0
        for dim, outer in zip(own, [*(spec.strides[dim] // unit for dim in own[1:]), segment.room], strict=False):
            step, rest = divmod(spec.strides[dim], unit)
            if rest or (segment.is_padded and step > segment.tail and step != tiled):
                return None
            if changes[dim]:
                shape[dim] = min(rooms[dim], (outer - first % outer - padded_reach) // step + 1)
                if shape[dim] < (spec.shape[dim] if first % outer < step else rooms[dim]):
                    return None
            steps[dim], tiled = step * padded_unit, 0 if changes[dim] else step * shape[dim]
            reach, padded_reach = reach + (spec.shape[dim] - 1) * step, padded_reach + (shape[dim] - 1) * step
        if first + reach > segment.length or first + padded_reach > segment.room:
            return None
        start, unit, padded_unit = start + first * padded_unit, unit * segment.length, padded_unit * segment.room
    return tuple(shape), tuple(steps), start


def row_dims(segment: Segment, spec: Spec, offset: int, changes: Sequence[bool]) -> int:
    """How many of a view's innermost dimensions make rows that lie whole, and aligned, in the innermost segment."""
    dims, found = spread_dims(spec), 0
    for count, dim in enumerate(dims, 1):
        width = math.prod(spec.shape[each] for each in dims[:count])
        if changes[dim] or spec.strides[dim] * spec.shape[dim] != width:
            break
        if not any(n % width for n in (offset, segment.tail, *(spec.strides[each] for each in dims[count:]))):
            found = count
    return found
