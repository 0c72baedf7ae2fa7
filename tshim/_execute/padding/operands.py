"""Giving a padded program its operands, and putting back those that it has written."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import strides, writing
from tshim._core.buffer import Buffer
from tshim._core.device import CPU
from tshim._core.sizes import Shape
from tshim._core.spec import Spec, spec_of
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, alias, wrap
from tshim._core.window import reinterpret, to_logical, to_physical
from tshim._execute import memory
from tshim._execute.computation import Computation, assign
from tshim._execute.padding import arrays, geometry, history
from tshim._execute.padding.buffers import PaddedBuffer, Padding, bucket

_ALIGNMENT = 64


def with_shape(spec: Spec, shape: Shape) -> Spec:
    """The spec of a new tensor of this shape, in the order of a dense `spec`."""
    return spec_of(spec.dtype, spec.device, shape, spec.order and strides.in_order(shape, spec.order))


class Access:
    """How one operand is reached. This one needs no padding, and goes to the program as it is."""

    # Whether the padding of what `read` gives may lie on values of the storage that are not the operand's.
    overhangs = False

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def read(self, tensor: Tensor, buffer: Any) -> Tensor:
        return tensor

    def write(self, tensor: Tensor, written: Tensor) -> None:
        """Finish a write to what `read` gave."""


class Empty(Access):
    """It has nothing to read, and its storage may have any shape."""

    def read(self, tensor: Tensor, buffer: Any) -> Tensor:
        return wrap(np.empty(self.spec.shape, self.spec.numpy), self.spec)


class _Inner(Access):
    """A whole padded storage."""

    def read(self, tensor: Tensor, buffer: Any) -> Tensor:
        return buffer.inner  # type: ignore[no-any-return]

    def write(self, tensor: Tensor, written: Tensor) -> None:
        tensor._counter.version += 1


def _whole(tensor: Tensor, buffer: Any) -> Tensor:
    """The array behind a tensor, padded or not. A write to it counts as one to the tensor."""
    inner = buffer.inner if buffer.padding else tensor
    found = alias(inner, inner._storage.spec, 0)
    found._counter = tensor._counter
    return found


class _View(Access):
    """A view of the storage's array, which the program reads in place."""

    overhangs = True

    def __init__(self, spec: Spec, offset: int) -> None:
        self.spec, self.offset = spec, offset

    def read(self, tensor: Tensor, buffer: Any) -> Tensor:
        found = _whole(tensor, buffer)
        found._spec, found._offset = self.spec, self.offset
        return found


class _Rows(Computation):
    """Takes rows from a storage's array, by strides that are arguments. With `values` it puts them there.

    The numbers are the offset, the strides, the true lengths of the inner segments and, for putting, the true sizes.
    """

    gated = False  # the values were, when they were computed

    def __init__(self, held: Spec, values: Spec, outer: int, segment_rooms: Shape, puts: bool) -> None:
        self.held, self.values, self.shape, self.segment_rooms = held, values, values.shape[:outer], segment_rooms
        self.width = math.prod(values.shape[outer:])
        super().__init__("put_rows" if puts else "take_rows", self._compute, (held, values)[: 1 + puts], held.device)

    def _compute(self, xp: Any, given: Sequence[Any], numbers: Sequence[Any]) -> Any:
        kind, count = arrays.index_type(max(self.held.numel, self.values.numel)), len(self.shape)
        offset, *rest = (jnp.asarray(number).astype(kind) for number in numbers)
        steps = (lax.broadcasted_iota(kind, self.shape, axis) * step for axis, step in enumerate(rest[:count]))
        lengths = [0, *rest[count : count + len(self.segment_rooms) - 1]]
        places = arrays.recounted(sum(steps, start=offset), lengths, self.segment_rooms)
        rows = reinterpret(to_physical(given[0], self.held), self.values.numpy).reshape(-1, self.width)
        if len(given) == 1:
            return jnp.take(rows, places, 0, mode="clip").reshape(self.values.shape), {}
        places = arrays.masked(places, dict(enumerate(rest[len(rest) - count :])), len(rows))
        rows = rows.at[places].set(given[1].reshape(*self.shape, self.width), mode="drop")
        return None, {0: to_logical(reinterpret(rows, self.held.numpy).reshape(self.held.physical), self.held)}

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        return returned  # type: ignore[no-any-return]


_rows = functools.lru_cache(maxsize=1024)(_Rows)


class _Gathered(Access):
    """A copy that is made on the device, row by row."""

    def __init__(self, tensor: Tensor, held: Spec, segments: Any, rooms: Shape, changes: Sequence[bool]) -> None:
        spec, offset = tensor._spec, tensor._offset
        dims = geometry.spread_dims(spec)[::-1]
        outer = len(dims) - geometry.row_dims(segments[-1], spec, offset, changes)
        values = spec_of(spec.dtype, spec.device, tuple([rooms[dim] for dim in dims]))
        width = math.prod(values.shape[outer:])
        lengths, segment_rooms, *_ = zip(*segments[:-1], segments[-1].in_units_of(width), strict=True)
        self.kernel = functools.partial(_rows, held, values, outer, segment_rooms)
        self.numbers = [offset // width, *(spec.strides[dim] // width for dim in dims[:outer]), *lengths[1:]]
        self.sizes, self.values = [spec.shape[dim] for dim in dims[:outer]], values
        steps = dict(zip(dims, values.strides, strict=True))
        own = tuple([steps.get(dim, int(size == 1)) for dim, size in enumerate(spec.shape)])
        self.spec = spec_of(spec.dtype, spec.device, rooms, own, spec.conj, spec.neg)

    def read(self, tensor: Tensor, buffer: Any) -> Tensor:
        (found,) = self.kernel(False).execute([_whole(tensor, buffer)], self.numbers)
        found._spec = self.spec
        return found

    def write(self, tensor: Tensor, written: Tensor) -> None:
        values = alias(written, self.values, 0)
        self.kernel(True).execute([_whole(tensor, tensor._storage.buffer), values], [*self.numbers, *self.sizes])


def _padded_on_host(values: np.ndarray[Any, Any], spec: Spec) -> Tensor:
    """The array is aligned, since XLA copies any other."""
    if spec.numel <= memory.SMALL // 8:
        data = np.zeros(spec.physical, spec.numpy)
    else:
        nbytes = spec.numel * spec.dtype.itemsize
        raw = np.zeros(nbytes + _ALIGNMENT, np.uint8)
        start = -raw.__array_interface__["data"][0] % _ALIGNMENT
        data = raw[start : start + nbytes].view(spec.numpy).reshape(spec.physical)
    if history.mode == "always" and spec.dtype.is_floating_point:
        data[...] = np.nan  # so that a test sees any padding that is read
    to_logical(data, spec)[(*map(slice, values.shape), ...)] = values
    return wrap(data, spec)


@functools.lru_cache(maxsize=256)
def _padder(spec: Spec, padded: Spec) -> Computation:
    made = Computation("pad", lambda xp, given, numbers: arrays.fitted(given[0], padded.shape), [spec], spec.device)
    made.strides = lambda shape, position: padded.strides  # type: ignore[method-assign]
    return made


class _Copied(Access):
    """A padded copy of a tensor that is on the host, or that fills an array of its true shape."""

    def __init__(self, spec: Spec, rooms: Shape, changes: Sequence[bool], is_written: bool) -> None:
        self.packed = spec.packed()
        self.padding = Padding.of(self.packed, rooms, changes)
        self.spec = self.copy = with_shape(self.packed, rooms)
        self.distinct: Any = ...
        if spec.expanded and not is_written:
            self.distinct = tuple([slice(None if step else 1) for step in spec.strides])
            self.copy = with_shape(
                self.packed, tuple([n if step else 1 for n, step in zip(rooms, spec.strides, strict=True)])
            )
            steps = tuple([own and new for own, new in zip(spec.strides, self.copy.strides, strict=True)])
            self.spec = spec_of(spec.dtype, spec.device, rooms, steps)

    def read(self, tensor: Tensor, buffer: Buffer) -> Tensor:
        if buffer.is_queued or not (buffer.on_host or self.spec.device is CPU):
            return _padder(tensor._spec, self.spec).execute([tensor], ())[0]
        values = tensor._values_in(buffer.array if buffer.on_host else buffer.host(tensor._storage.spec))
        found = _padded_on_host(values[self.distinct], self.copy)
        found._spec = self.spec
        return found

    def write(self, tensor: Tensor, written: Tensor) -> None:
        is_padded = any(self.padding.changes)
        assign(tensor, PaddedBuffer(written, self.padding) if is_padded else written._storage.buffer, self.packed)


def pad_on_host(storage: Storage, constant: Sequence[int]) -> None:
    """Before part of it is written on an accelerator: pad a storage that is still on the host, but for these sizes."""
    with writing.lock:
        if not storage.buffer.on_host:
            return
        spec = storage.spec
        changes = [size > 1 and size not in constant and size not in history.WIDTHS for size in spec.shape]
        rooms = tuple([bucket(size) if flag else size for size, flag in zip(spec.shape, changes, strict=True)])
        inner = _padded_on_host(to_logical(storage.buffer.array, spec), with_shape(spec, rooms))
        storage.buffer = PaddedBuffer(inner, Padding.of(spec, rooms, changes))


def is_whole(tensor: Tensor) -> bool:
    spec, held = tensor._spec, tensor._storage.spec
    return spec is held or (spec.dense and spec.numel * spec.dtype.itemsize == held.numel * held.dtype.itemsize)


def access_to(tensor: Tensor, buffer: Any, rooms: Shape, changes: Sequence[bool], is_written: bool) -> Access | None:
    """None if the tensor is a view of items that its storage's padding would cut."""
    spec, held, padding = tensor._spec, tensor._storage.spec, buffer.padding
    if padding is None:
        fills = is_whole(tensor)
        if fills and not any(changes):
            return Access(spec)
        if fills or buffer.on_host:
            return _Copied(spec, rooms, changes, is_written)
        padding = Padding((held.numel,), (held.numel,), (False,))
    elif spec is held:
        return _Inner(buffer.inner._spec)
    else:
        held = buffer.inner._spec
    if (segments := geometry.segments_for(padding, held.dtype.itemsize, spec.dtype.itemsize)) is None:
        return None
    if (view := geometry.padded_view(segments, spec, tensor._offset, rooms, changes)) is None:
        return _Gathered(tensor, held, segments, rooms, changes)
    return _View(spec_of(spec.dtype, spec.device, *view[:2], spec.conj, spec.neg), view[2])
