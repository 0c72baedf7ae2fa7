"""Reading and writing a view inside an XLA program, as reshape, slice, transpose and broadcast."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from tshim._core import strides
from tshim._core.sizes import common_divisor, less, surely_less
from tshim._core.spec import Spec


def reinterpret(array: Array, dtype: Any) -> Array:
    """The same bytes as a flat array of another dtype. Bytes that fill no whole element are left off."""
    flat = array.reshape(-1)
    if flat.dtype == dtype:
        return flat
    if jnp.iscomplexobj(flat):
        return reinterpret(jnp.stack([flat.real, flat.imag], -1), dtype)
    if jnp.issubdtype(dtype, jnp.complexfloating):
        parts = reinterpret(flat, jnp.finfo(dtype).dtype)
        pairs = parts[: parts.size // 2 * 2].reshape(-1, 2)
        return lax.complex(pairs[:, 0], pairs[:, 1])
    ratio = max(jnp.dtype(dtype).itemsize // flat.dtype.itemsize, 1)
    return flat[: flat.size // ratio * ratio].view(dtype)


def _index(offset: Any, unit: int, length: int) -> Any:
    """`offset // unit % length`. For symbolic sizes JAX cannot simplify that, or prove the slice in bounds."""
    if isinstance(offset, Array) or type(offset) is type(unit) is type(length) is int:
        return offset // unit % length
    steps = 0 if surely_less(offset, unit) else offset // unit
    # At a size where the two are equal the box is empty, or else `lax.slice` refuses it.
    return steps if steps != length and surely_less(steps, length + 1) else steps % length


class Window:
    """How the elements of a view lie in a storage.

    The storage is seen as a grid with one axis for each evenly spaced run of the view's dimensions, so that the view
    is a box in it. Offsets at which the box would wrap around the grid, and overlapping views, need `gathered`.
    """

    def __init__(self, held: Spec, spec: Spec, by_index: bool = False) -> None:
        self.held, self.spec, self.by_index = held, spec, by_index
        extent = held.numel * held.dtype.itemsize // spec.dtype.itemsize
        self.dims = [d for d in strides.by_stride(spec.strides) if spec.shape[d] != 1 and spec.strides[d] != 0]
        runs: list[tuple[int, int]] = []
        for dim in self.dims:
            size, stride = spec.shape[dim], spec.strides[dim]
            if runs and runs[-1][1] == size * stride:
                size *= runs.pop()[0]
            runs.append((size, stride))
        self.axes: list[tuple[int, int, int, int]] = []  # length, elements per index, the box's length, its step
        outer = extent
        for count, stride in [*runs, (1, 1)] if spec.numel != 0 else []:
            unit = common_divisor(outer, stride)
            self.axes.append((outer // unit, unit, (count - 1) * (stride // unit) + 1, stride // unit))
            outer = unit
        # A view that reaches both ends of the storage can only start at 0, so its offset is no kernel argument.
        self.movable = spec.span != extent and spec.numel != 0
        plain = spec.dtype is held.dtype and not (spec.conj or spec.neg)
        self.whole = plain and spec.dense and spec.numel == held.numel
        # The array is already what a storage made for this view would hold.
        self.direct = self.whole and spec.physical == held.physical

    def at(self, offset: int) -> Window:
        """The window to use for a view that starts at `offset`."""
        for length, unit, box, _ in self.axes[1:]:
            if box != 1 and less(length, _index(offset, unit, length) + box):
                return self.gathered
        return self

    @functools.cached_property
    def gathered(self) -> Window:
        return Window(self.held, self.spec, by_index=True)

    def read(self, array: Array, offset: Any) -> Array:
        spec = self.spec
        if spec.numel == 0:
            return jnp.zeros(spec.shape, self._dtype(array))
        flat = reinterpret(array, self._dtype(array))
        if self.by_index:
            return self._signed(flat.at[self._positions(offset)].get(mode="promise_in_bounds"))
        box = self._box(flat.reshape([axis[0] for axis in self.axes]), offset)
        values = lax.slice(box, [0] * box.ndim, box.shape, [axis[3] for axis in self.axes])
        values = values.reshape([spec.shape[dim] for dim in self.dims]).transpose(strides.inverse(self.dims))
        return self._signed(lax.broadcast_in_dim(values, spec.shape, sorted(self.dims)))

    def write(self, array: Array, values: Array, offset: Any) -> Array:
        """`array` with the view's elements replaced by `values`, which has the view's shape."""
        spec = self.spec
        if spec.numel == 0:
            return array
        flat, values = reinterpret(array, self._dtype(array)), self._signed(values)
        if self.by_index:
            flat = flat.at[self._positions(offset)].set(values, mode="promise_in_bounds")
        else:
            grid = flat.reshape([axis[0] for axis in self.axes])
            values = values[tuple(slice(None) if dim in self.dims else 0 for dim in range(spec.ndim))]
            values = values.transpose([sorted(self.dims).index(dim) for dim in self.dims])
            values = values.reshape([(box - 1) // step + 1 for _, _, box, step in self.axes])
            gaps = [(0, 0, step - 1) for *_, step in self.axes]
            if any(gap != 0 for *_, gap in gaps):
                ours = lax.pad(jnp.ones(values.shape, bool), False, gaps)
                values = jnp.where(ours, lax.pad(values, jnp.zeros((), values.dtype), gaps), self._box(grid, offset))
            flat = (
                lax.dynamic_update_slice(grid, values, self._starts(offset)) if values.shape != grid.shape else values
            )
        written = reinterpret(flat, array.dtype)
        if written.size != array.size:
            written = jnp.concatenate([written, array.reshape(-1)[written.size :]])
        return written.reshape(array.shape)

    def _dtype(self, array: Array) -> Any:
        return array.dtype if self.spec.dtype is self.held.dtype else self.spec.numpy

    def _signed(self, values: Array) -> Array:
        values = jnp.conj(values) if self.spec.conj else values
        return -values if self.spec.neg else values

    def _starts(self, offset: Any) -> list[Any]:
        return [0 * offset if box == length else _index(offset, unit, length) for length, unit, box, _ in self.axes]

    def _box(self, grid: Array, offset: Any) -> Array:
        starts, sizes = self._starts(offset), [axis[2] for axis in self.axes]
        if isinstance(offset, Array):
            return lax.dynamic_slice(grid, starts, sizes, allow_negative_indices=False)
        return lax.slice(grid, starts, [start + size for start, size in zip(starts, sizes, strict=True)])

    def _positions(self, offset: Any) -> Array:
        shape = self.spec.shape
        steps = (lax.broadcasted_iota(int, shape, dim) * stride for dim, stride in enumerate(self.spec.strides))
        return jnp.broadcast_to(sum(steps, start=jnp.asarray(offset)), shape)


@functools.lru_cache(maxsize=8192)
def window_of(held: Spec, spec: Spec) -> Window:
    return Window(held, spec)


def to_logical(array: Any, spec: Spec) -> Any:
    """A storage's whole array, with its dimensions in the tensor's order."""
    return array if spec.order is None else array.transpose(spec.to_logical)


def to_physical(array: Any, spec: Spec) -> Any:
    return array if spec.order is None else array.transpose(spec.order)
