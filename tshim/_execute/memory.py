"""Handing a tensor's values to a kernel, or to another tensor."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import writing
from tshim._core.buffer import Buffer, DeviceBuffer, HostBuffer, on_mesh
from tshim._core.device import CPU, device
from tshim._core.spec import Spec
from tshim._core.stack import send
from tshim._core.state import ANY_STACK, state
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, wrap
from tshim._core.window import Window, to_logical, to_physical, window_of
from tshim._execute.executables import Executable, jax_placement
from tshim._execute.padding.buffers import unpad

# Up to this many elements, NumPy is done sooner than XLA can be called.
SMALL = 1 << 15
_READS_OF_SMALL = 16


def operand(tensor: Tensor, counted: bool = True) -> tuple[Buffer, Window | None]:
    """A buffer to give XLA, and the window that reads the tensor from it: None if it is `spec.physical` already.

    If `counted`, this is a read that may move a host array to XLA.
    """
    storage, spec = tensor._storage, tensor._spec
    if storage.buffer.padding:
        unpad(storage)
    if counted and storage.buffer.on_host:
        if spec.dtype is not storage.spec.dtype and spec is spec.packed():
            relabel(storage, spec)
        if 2 * spec.span >= storage.spec.numel or not spec.device.policy.host_lane:
            settle(storage)
    buffer, held = storage.buffer, storage.spec
    if spec is held:
        return buffer.shared() if buffer.pinned else buffer, None
    if buffer.on_host and not spec.expanded:
        values = to_physical(tensor._values_in(buffer.array), spec)
        return HostBuffer(values.copy() if buffer.pinned else values), None
    window = window_of(held, spec)
    return buffer.shared() if buffer.pinned else buffer, None if window.direct else window.at(tensor._offset)


def relabel(storage: Storage, spec: Spec) -> None:
    """Give host bytes the dtype and shape of a dense tensor that fills them, so that no kernel converts them."""
    with writing.lock:
        if type(storage.buffer) is HostBuffer and spec.numel * spec.dtype.itemsize == storage.nbytes != 0:
            if storage.spec.dtype is spec.dtype and storage.is_exclusive():
                storage.buffer.array.resize(spec.physical, refcheck=False)  # a view would be copied by the first write
            else:
                storage.buffer = HostBuffer(storage.buffer.array.reshape(-1).view(spec.numpy).reshape(spec.physical))
            storage.spec = spec


def settle(storage: Storage) -> None:
    """Count a kernel's read of a host array. One that keeps being read moves to XLA, to be copied no more."""
    if not storage.buffer.pinned:
        storage.reads += 1
        is_large = storage.spec.numel > SMALL // 4
        if storage.reads > ((1 if is_large else _READS_OF_SMALL) if storage.spec.device is CPU else not is_large):
            move_to_xla(storage)


def move_to_xla(storage: Storage) -> None:
    """Give XLA the storage's array, if that is on the host and NumPy does not share it."""
    place = jax_placement(storage.spec.device)
    with writing.lock, jax.enable_x64(True), jax.default_device(place), jax.ensure_compile_time_eval():
        if type(storage.buffer) is HostBuffer:
            storage.buffer = DeviceBuffer(jax.device_put(storage.buffer.array))


def donatable(storage: Storage, may_copy: bool = True) -> Any:
    """Inside `writing.atomic`: the storage's array if nothing else holds it, or else one for XLA to consume.

    Without `may_copy` that is None. A queued buffer must have its value already.
    """
    if type(storage.buffer.value) is np.ndarray:
        return storage.buffer.value  # XLA never writes to a NumPy argument
    array = storage.donate()
    return copied(storage.buffer.value, storage.spec.device) if array is None and may_copy else array


def copied(array: jax.Array, place: device) -> Any:
    """What to donate in place of an array that someone else holds."""
    if place is CPU and not on_mesh(array):
        return np.asarray(array)
    return _copier(place, array.shape, array.dtype)([array])


@functools.lru_cache(maxsize=1024)
def _copier(place: device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Executable:
    return Executable("copy", jnp.copy, place, largest=math.prod(shape), allocates=math.prod(shape) * dtype.itemsize)


def traced_value(tensor: Tensor) -> jax.Array:
    tensor = state.trace.read(tensor)
    window, array = window_of(tensor._storage.spec, tensor._spec), jnp.asarray(tensor._storage.buffer.array)
    if window.direct:
        return to_logical(array, tensor._spec)  # type: ignore[no-any-return]
    return window.at(tensor._offset).read(array, tensor._offset)


def snapshot(tensor: Tensor) -> Tensor:
    """A tensor that keeps these values whatever is written later. It shares the buffer until someone does write."""
    if ANY_STACK or tensor._brings:
        return send("snapshot", None, _snapshot, tensor, brought=tensor._brings)
    return _snapshot(tensor)


def _snapshot(tensor: Tensor) -> Tensor:
    storage = tensor._storage
    buffer, held = storage.buffer, storage.spec
    if buffer.pinned and not tensor._spec.expanded:
        return wrap(to_physical(tensor._host(), tensor._spec).copy(), tensor._spec.packed())
    kept = wrap(buffer.shared(), held)
    kept._spec, kept._offset = tensor._spec, tensor._offset
    if storage.sharding is not None:
        kept._storage.sharding = storage.sharding
    return kept
