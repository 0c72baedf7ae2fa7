"""The buffer of a storage whose array is padded, and the sizes that it may be padded to."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tshim._core import writing
from tshim._core.buffer import SOLE_OWNER, Array, Buffer, buffer_of
from tshim._core.counts import counts
from tshim._core.device import CPU, device, to_jax
from tshim._core.sizes import Shape
from tshim._core.spec import Spec
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, wrap
from tshim._execute.executables import Executable

_MOST_KEPT = 1 << 15


def bucket(size: int, smallest: int = 1, is_fine: bool = False) -> int:
    """The next power of two, or with `is_fine` three quarters of that if those will do."""
    power = max(smallest, 1 << (size - 1).bit_length())
    return power * 3 // 4 if is_fine and max(smallest, 8) < size <= power * 3 // 4 else power


class Padding(NamedTuple):
    """For each axis of a storage's array: its true size, its room, and whether its size is one that changes."""

    sizes: Shape
    rooms: Shape
    changes: tuple[bool, ...]

    @classmethod
    def of(cls, spec: Spec, rooms: Sequence[int], changes: Sequence[bool]) -> Padding:
        """From the same facts in the order of a dense tensor's dimensions."""
        order = spec.order or range(spec.ndim)
        return cls(spec.physical, tuple([rooms[dim] for dim in order]), tuple([changes[dim] for dim in order]))


class PaddedBuffer(Buffer):
    """`inner` is an ordinary tensor, with the values at the start of each axis. Only padded kernels see it.

    Any other reader gets a cropped copy.
    """

    __slots__ = ("_cropped", "_fetched", "inner", "padding")
    is_plain = True

    def __init__(self, inner: Tensor, padding: Padding) -> None:
        self.inner, self.padding = inner, padding
        self._cropped: Any = None
        self._fetched: Array | None = None

    def host(self, spec: Spec) -> Array:
        whole = self.inner._storage.host()
        if self._fetched is None:
            self._fetched = np.ascontiguousarray(_corner(whole, self.padding))
        return self._fetched

    def note_source(self, source: Tensor) -> None:
        """It is a copy of this tensor. Of a small one that is on the host it keeps the values, for `peek`."""
        spec, buffer = source._spec, source._storage.buffer
        if buffer.on_host and spec.numel <= _MOST_KEPT and spec.contiguous and self.inner._spec.contiguous:
            self._fetched = np.array(source._values_in(buffer.array), order="C")

    def peek(self) -> Array:
        """`host`, except that a check that has failed on the device is left for the next read to raise."""
        if self._fetched is not None:
            return self._fetched
        buffer = self.inner._storage.buffer
        counts.waits += self.inner._spec.device is not CPU and not buffer.on_host
        return np.ascontiguousarray(_corner(np.asarray(buffer.array), self.padding))

    @property
    def array(self) -> Any:  # type: ignore[override]
        if self._cropped is None:
            spec, padding = self.inner._spec, self.padding
            with jax.core.eval_context():
                if spec.device is CPU and padding.sizes != padding.rooms:
                    with jax.enable_x64(True), jax.default_device(to_jax(CPU)):
                        self._cropped = jax.device_put(self.host(spec))
                elif type(array := self.inner._storage.buffer.array) is np.ndarray or array.shape != padding.sizes:
                    self._cropped = _cropper(spec.device, padding, spec.numpy)([array])
                else:
                    self._cropped = array
        return self._cropped

    value = array

    def is_exclusive(self) -> bool:
        return False

    def wait(self) -> None:
        self.inner._storage.buffer.wait()

    @property
    def is_queued(self) -> bool:  # type: ignore[override]
        return self.inner._storage.buffer.is_queued


def _corner(array: Any, padding: Padding) -> Any:
    return array.reshape(padding.rooms)[tuple(map(slice, padding.sizes))]


@functools.lru_cache(maxsize=256)
def _cropper(place: device, padding: Padding, dtype: np.dtype[Any]) -> Executable:
    count = math.prod(padding.sizes)
    crop = functools.partial(_corner, padding=padding)
    return Executable("crop", crop, place, largest=count, allocates=count * dtype.itemsize)


def unpad(storage: Storage) -> None:
    """Give the storage an array of its true shape, for a kernel that is not padded."""
    buffer = storage.buffer
    cropped = buffer_of(buffer.array)
    with writing.lock:
        if storage.buffer is buffer:
            storage.buffer = cropped


def claim(storage: Storage) -> None:
    """Inside `writing.atomic`: give a padded storage an inner tensor to write to. Readers wait for `release`."""
    donated = writing.donated
    donated[storage] = storage.buffer
    vars(storage).pop("buffer", None)
    inner = donated[storage].inner
    if sys.getrefcount(donated[storage]) > SOLE_OWNER:
        inner = wrap(inner._storage.buffer, inner._storage.spec)
    donated[storage] = PaddedBuffer(inner, donated[storage].padding)


def release(storage: Storage) -> None:
    if (buffer := writing.donated.pop(storage, None)) is not None:
        vars(storage).setdefault("buffer", buffer)
