"""The values that a storage holds, with a class for each place where they can be."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import jax
import numpy as np
from jax.sharding import NamedSharding, SingleDeviceSharding

from tshim._core import faults
from tshim._core.device import CPU
from tshim._core.state import Untraceable

if TYPE_CHECKING:
    from tshim._core.spec import Spec
    from tshim._execute.runs import Run
    from tshim._tape.batches import Level

Array = np.ndarray[Any, Any]
READS_VALUES = "it reads the values of a tensor in Python"


class Buffer:
    """Several storages may hold one buffer, so its array is overwritten only while a storage finds it exclusive."""

    # A queued buffer becomes one of another class, so all have its slots.
    __slots__ = ("__weakref__", "array", "foreseen", "run", "slot")
    # `array` as it stands, for the queue: reading this cuts no run.
    value: Any
    # Whether `array` is NumPy's.
    on_host = False
    # Whether NumPy code shares the array, which is then written in place for ever, and never handed to XLA.
    pinned = False
    # Whether `host` gives all of its values, with no interpreter's help.
    is_plain = False
    # The bit of the interpreter that a kernel needs in order to use it.
    brings = 0
    # Whether it is a result of a run that is still open.
    is_queued = False
    # If its array is padded: the true sizes, and the room that each has.
    padding: Any = None
    # On a mesh: JAX's sharding of the array.
    sharding: Any = None
    # The levels of `vmap` along which its values differ.
    levels: tuple[Level, ...] = ()

    def __init__(self, array: Any) -> None:
        self.array = array

    def host(self, spec: Spec) -> Array:
        """The array on the host, for reading. `spec` is its storage's."""
        raise NotImplementedError

    def shared(self) -> Buffer:
        """The present values, for another storage to hold."""
        return self

    def is_exclusive(self) -> bool:
        """Whether nothing else holds the array: no NumPy view, JAX code or XLA call in flight."""
        return sys.getrefcount(self.array) <= SOLE_OWNER

    def wait(self) -> None:
        """Return once the values are computed."""


Buffer.value = vars(Buffer)["array"]


class HostBuffer(Buffer):
    """A NumPy array. A tensor of any device may have one, until kernels have read it often enough."""

    __slots__ = ()
    on_host = is_plain = True

    def host(self, spec: Spec) -> Array:
        return self.array if spec.device is CPU else faults.fetch(self.array, spec.device)

    def is_exclusive(self) -> bool:
        return sys.getrefcount(self.array) <= SOLE_OWNER and self.array.base is None and self.array.flags.writeable


class PinnedBuffer(HostBuffer):
    __slots__ = ()
    pinned = True

    def shared(self) -> Buffer:
        return HostBuffer(self.array.copy())


class DeviceBuffer(Buffer):
    """A JAX array on one device."""

    __slots__ = ()
    is_plain = True

    def host(self, spec: Spec) -> Array:
        array = self.array
        if spec.device is not CPU or (faults.FLAGS and faults.is_on_accelerator(array)):
            return faults.fetch(array, spec.device)
        # NumPy's own read of a result that has failed aborts the process.
        return np.asarray(array.block_until_ready(), order="C")

    def wait(self) -> None:
        self.array.block_until_ready()


class LentBuffer(DeviceBuffer):
    """A GPU's array that another library may write to."""

    __slots__ = ()

    def host(self, spec: Spec) -> Array:
        array = self.array  # JAX keeps the host's copy with the array, so read through a new one on the same memory
        return DeviceBuffer(jax.make_array_from_single_device_arrays(array.shape, array.sharding, [array])).host(spec)

    def shared(self) -> Buffer:
        with jax.enable_x64(True), jax.default_device(*self.array.devices()):
            return DeviceBuffer(self.array.copy())

    def is_exclusive(self) -> bool:
        return False


class ShardedBuffer(DeviceBuffer):
    """A JAX array on a mesh."""

    __slots__ = ()
    is_plain = False

    @property
    def sharding(self) -> Any:
        return self.array.sharding

    def host(self, spec: Spec) -> Array:
        if not (self.array.is_fully_addressable or self.array.is_fully_replicated):
            raise RuntimeError("other processes hold parts of this DTensor: call full_tensor() on every rank first")
        return super().host(spec)


class QueuedBuffer(Buffer):
    """A result of a run of kernels that is still open. Its `value` is None while its kernel waits."""

    __slots__ = ()
    is_plain = is_queued = True
    run: Run | None
    slot: int

    def cut(self, reason: str) -> None:
        if (run := self.run) is not None:
            run.cut(reason)
            if self.value is None:
                raise RuntimeError(f"this tensor has no values, because computing it failed: {run.failure}")

    @property
    def array(self) -> Any:  # type: ignore[override]
        QueuedBuffer.cut(self, "a value is read")
        return self.value

    def host(self, spec: Spec) -> Array:
        return buffer_of(self.array).host(spec)

    def is_exclusive(self) -> bool:
        return sys.getrefcount(self.value) <= SOLE_OWNER

    def wait(self) -> None:
        buffer_of(self.array).wait()


class QueuedShardedBuffer(QueuedBuffer):
    """Its sharding is the one that XLA chose when the kernel first ran on such operands."""

    __slots__ = ()
    is_plain = False
    sharding = vars(Buffer)["foreseen"]


class TracedBuffer(Buffer):
    """A JAX tracer."""

    __slots__ = ()

    def host(self, spec: Spec) -> Array:
        raise Untraceable(READS_VALUES)


class MetaBuffer(Buffer):
    __slots__ = ()

    def host(self, spec: Spec) -> Array:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")


class MissingBuffer(Buffer):
    """Values that are not there. Whoever asks for them gets this error."""

    __slots__ = ("error", "message")

    def __init__(self, error: type[BaseException], message: str) -> None:
        self.error, self.message = error, message

    @property
    def array(self) -> NoReturn:  # type: ignore[override]
        raise self.error(self.message)

    def host(self, spec: Spec) -> Array:
        raise self.error(self.message)


class BatchedBuffer(MissingBuffer):
    """Inside `vmap` a tensor looks like one sample. `batch` is the array of all, with a leading axis for each level."""

    __slots__ = ("batch", "levels")
    error = RuntimeError
    message = (
        "vmap: a batched tensor has no one value, so .item(), data-dependent control flow and data-dependent "
        "shapes cannot be used. Select with torch.where instead."
    )

    def __init__(self, batch: Any, levels: tuple[Level, ...]) -> None:
        self.batch, self.levels = batch, levels


class Parts(MissingBuffer):
    """For a tensor that is made of dense ones. A family's subclass names them."""

    __slots__ = ()
    error, message = RuntimeError, "a sparse or nested tensor has no single array: make a plain dense tensor first"

    def host(self, spec: Spec) -> Array:
        return super().host(spec) if spec.kind is None else spec.kind.refuse("reading the storage", RuntimeError)


_META = MetaBuffer(None)
# By type of array. JAX's own types are learnt as they come.
_CLASSES: dict[type, type[Buffer]] = {np.ndarray: HostBuffer}
_probe = Buffer(object())
SOLE_OWNER = sys.getrefcount(_probe.array)


def buffer_of(values: Any) -> Buffer:
    """A buffer for a NumPy array, a JAX array or a tracer, or with None for `meta`. A buffer stays as it is."""
    cls = _CLASSES.get(type(values))
    if cls is None:
        if values is None or isinstance(values, Buffer):
            return values or _META
        cls = _CLASSES[type(values)] = TracedBuffer if isinstance(values, jax.core.Tracer) else DeviceBuffer
    if cls is DeviceBuffer and type(getattr(values, "sharding", None)) is not SingleDeviceSharding and on_mesh(values):
        return ShardedBuffer(values)
    return cls(values)


def whole_array(buffer: Buffer) -> Any:
    """The array, which inside `vmap` is that of the whole batch."""
    return buffer.batch if isinstance(buffer, BatchedBuffer) else buffer.array


def on_mesh(array: Any) -> bool:
    """Whether this is an array with values, on a mesh rather than on one device or the host."""
    if type(array) is np.ndarray or not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        return False
    sharding = array.sharding
    return bool(sharding.mesh.axis_names) if type(sharding) is NamedSharding else len(sharding.device_set) > 1
