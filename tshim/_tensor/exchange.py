"""Tensors to and from JAX arrays and DLPack, without a copy where the memory allows."""

from typing import Any

import jax
import numpy as np

from tshim._capture.tracing.pure import logical_array
from tshim._capture.tracing.regions import UNREAD
from tshim._core import cards, dtypes, faults
from tshim._core.buffer import LentBuffer
from tshim._core.device import CPU, META, from_jax_device, resolve
from tshim._core.spec import spec_of
from tshim._core.stack import send
from tshim._core.state import state
from tshim._core.tensor import Tensor, access, extends_tensor, require_dense, wrap
from tshim._dispatch import overrides
from tshim._execute import memory
from tshim._execute.executables import jax_placement
from tshim._execute.padding.buffers import PaddedBuffer
from tshim._tensor import dlpack, loans
from tshim._tensor.construction import from_numpy

__all__ = ["from_dlpack", "to_dlpack"]


def to_jax(tensor: Tensor) -> jax.Array:
    """The tensor's present values. A contiguous tensor shares the array until it is next written.

    In a function that is being compiled, this is a tracer. No gradient flows through it.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"to_jax takes a tensor, not {type(tensor).__name__}")
    if tensor.device is not CPU and state.trace is None and not state.capturing:
        faults.wait_for_checks()
    return _as_array(tensor)


def _as_array(tensor: Tensor) -> jax.Array:
    require_dense(tensor, "to_jax", TypeError)
    if tensor.device is META:
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    if state.trace is not None:
        return memory.traced_value(tensor)
    if state.capturing and tensor.device is not CPU:
        raise RuntimeError("operation not permitted when stream is capturing: a graph cannot record what JAX does")
    storage = access(tensor)._storage
    if type(storage.buffer) is LentBuffer:
        tensor = memory.snapshot(tensor)  # another library may write to the array, and JAX takes arrays to be constant
    if isinstance(buffer := storage.buffer, PaddedBuffer):
        tensor = memory.snapshot(tensor)  # so that its own storage stays padded
        if storage.spec.numel <= memory.SMALL:  # a wait costs less than a compile for each size
            values = np.array(tensor._values_in(buffer.peek()), order="C")
            tensor = wrap(values, spec_of(tensor.dtype, tensor.device, values.shape))
        storage = tensor._storage
    if tensor._spec is storage.spec:
        memory.move_to_xla(storage)
    with jax.enable_x64(True), jax.default_device(jax_placement(tensor.device)):
        array = logical_array(tensor)
        return jax.device_put(array) if type(array) is np.ndarray else array


def from_jax(array: jax.Array) -> Tensor:
    """A tensor on this array. Writing to the tensor leaves the array as it is."""
    if isinstance(array, jax.core.Tracer) and state.trace is not None:
        # A tracer has no device. It is taken to be beside the tensors that the function has read so far.
        read = {each.spec.device for each in getattr(state.trace, "regions", {}).values() if each.buffer is not UNREAD}
        place = min(read - {CPU}, key=str, default=CPU) if read else resolve(None)
        return wrap(array.astype(array.dtype), spec_of(dtypes.from_numpy(array.dtype), place, array.shape))
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"from_jax takes a JAX array, not {type(array).__name__}. Inside a transform use functionalize."
        )
    if len(array.devices()) != 1:
        raise NotImplementedError("tensors on several devices are not implemented in tshim")
    if array.weak_type:
        with jax.enable_x64(True):
            array = array.astype(array.dtype)
    place = from_jax_device(*array.devices())
    return wrap(array, spec_of(dtypes.from_numpy(array.dtype), place, array.shape))


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of any object with `__dlpack__`, or of a capsule."""
    source = ext_tensor if hasattr(ext_tensor, "__dlpack__") else dlpack.Capsule(ext_tensor)
    if isinstance(source, Tensor):
        with overrides.switched_off():
            shared = source.detach()
    elif isinstance(source, jax.Array):
        shared = from_jax(source)
    elif (found := source.__dlpack_device__())[0] in (dlpack.CPU, dlpack.CUDA_HOST):
        shared = from_numpy(_writable(np.from_dlpack(source)))
    elif found[0] in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        place = cards.at_ordinal(found[1])
        shared = loans.borrow(dlpack.unpack(source.__dlpack__()), place)
    else:
        with jax.enable_x64(True):
            shared = from_jax(jax.dlpack.from_dlpack(source))
    result = shared.to(device, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"cannot move the data to {device} without a copy")
    return result


def _writable(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """NumPy marks memory read-only when an older producer does not say. PyTorch writes to it."""
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(type("Memory", (), {"__array_interface__": interface, "owner": array})())


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule of the tensor's memory."""
    return tensor.detach().__dlpack__()


def _exported(tensor: Tensor) -> Any:
    return tensor.detach().numpy() if tensor.device is CPU and tensor.dtype.numpy.kind != "V" else to_jax(tensor)


def _lent_capsule(
    tensor: Tensor, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
) -> Any:
    """The GPU is waited for, so every `stream` is safe. Every `max_version` allows the unversioned capsule."""
    if not (stream is None or type(stream) is int):
        raise TypeError(f"stream must be an int or None, not {type(stream).__name__}")
    own = tensor.__dlpack_device__()
    if dl_device is None or tuple(dl_device) == own:
        return dlpack.pack(loans.lend(tensor.clone() if copy else tensor, by_address=False), own)
    if copy is False or dl_device[0] not in (dlpack.CPU, dlpack.CUDA):
        raise BufferError(f"a tensor on {tensor.device} cannot be exported to {dl_device} with copy={copy}")
    moved = tensor.to(CPU if dl_device[0] == dlpack.CPU else cards.at_ordinal(dl_device[1]))
    return moved.__dlpack__(max_version=max_version)


class _Hideable:
    """A method that an interpreter can take away, so that `hasattr` does not find it."""

    def __init__(self, method: Any) -> None:
        self.method, self.__doc__ = overrides.overridable(method), method.__doc__

    def __get__(self, tensor: Tensor | None, owner: type) -> Any:
        return self.method if tensor is None else send("query", self.method.__name__, self.method.__get__, tensor)


@extends_tensor
class _Exchange:
    @_Hideable
    def jax(self: Any) -> Any:
        """`to_jax`, except that a check on values that has failed on the device is left for the next read to raise.

        Libraries call this in every forward pass to see whether JAX is tracing, and ignore any error.
        """
        return _as_array(self)

    def __dlpack__(self: Any, **options: Any) -> Any:
        if self.requires_grad or self.is_conj():
            raise BufferError(
                "Can't export tensors that require gradient or are conjugated: use detach() or resolve_conj()"
            )
        return _lent_capsule(self, **options) if cards.is_nvidia(self.device) else _exported(self).__dlpack__(**options)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        if cards.is_nvidia(self.device):
            return dlpack.CUDA, cards.ordinal_of(self.device)
        return (dlpack.CPU, 0) if self.device is CPU else _exported(self).__dlpack_device__()

    @property
    def __cuda_array_interface__(self: Any) -> dict[str, Any]:
        """The memory of a tensor on a GPU, for CuPy and Numba. Their writes show until tshim next writes to it."""
        if not cards.is_nvidia(self.device) or self._spec.kind is not None:
            raise AttributeError(f"only dense CUDA tensors have __cuda_array_interface__, and this is a {self.type()}")
        if self.requires_grad:
            raise RuntimeError("Can't get __cuda_array_interface__ on a tensor that requires grad: use detach()")
        interface = loans.lend(self, by_address=True).interface(self._spec.numpy.str)
        return interface | {"version": 2} | ({"strides": None} if self.is_contiguous() else {})
