"""Tensors as other dtypes, on other devices, and as Python and NumPy values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tshim._core import dtypes, formats
from tshim._core.device import CPU
from tshim._core.device import device as Device
from tshim._core.mistakes import warn
from tshim._core.printing import format_tensor
from tshim._core.stack import interpreted, unwatched
from tshim._core.state import forbid_tracing, state
from tshim._core.tensor import Tensor, access, extends_tensor, sharding_of
from tshim._dispatch.overrides import shortcut_for
from tshim._registry import aten
from tshim._tensor.construction import from_numpy
from tshim._tensor.subclasses import is_wrapper_subclass

_CASTS = {
    **{"bool": dtypes.bool, "byte": dtypes.uint8, "char": dtypes.int8, "short": dtypes.int16, "int": dtypes.int32},
    **{"long": dtypes.int64, "half": dtypes.float16, "bfloat16": dtypes.bfloat16, "float": dtypes.float32},
    **{"double": dtypes.float64, "chalf": dtypes.complex32, "cfloat": dtypes.complex64, "cdouble": dtypes.complex128},
}


def _cast_to(dtype: dtypes.dtype) -> Callable[..., Tensor]:
    @shortcut_for(lambda self, *, memory_format=None: aten.to(self, dtype, memory_format=memory_format))
    def cast(self: Tensor, *, memory_format: formats.memory_format | None = None) -> Tensor:
        if self._spec.dtype is dtype and memory_format is None:
            return self
        return aten.to(self, dtype, memory_format=memory_format)

    cast.__doc__ = f"`self.to({dtype})`."
    return cast


for _name, _dtype in _CASTS.items():
    setattr(Tensor, _name, _cast_to(_dtype))


def _to(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if args and not isinstance(args[0], (Tensor, dtypes.dtype, type)):
        named = dict(zip(("device", "dtype", "non_blocking", "copy"), args, strict=False))
        if len(args) > len(named) or named.keys() & kwargs.keys():
            raise TypeError("to() received an invalid combination of arguments")
        args, kwargs = (), named | kwargs
    return aten.to(self, *args, **kwargs)


def _number(tensor: Tensor, kind: type) -> Any:
    if tensor._spec.numel != 1:
        raise ValueError("only one element tensors can be converted to Python scalars")
    value = tensor.item()
    if type(value) is complex and kind is not complex:
        if value.imag:
            raise RuntimeError(f"value cannot be converted to type {kind.__name__} without overflow")
        value = value.real
    return kind(value)


@extends_tensor
class _Conversion:
    # NumPy then leaves `array * tensor` to the tensor.
    __array_priority__ = 1000

    @shortcut_for(_to)
    def to(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        """This tensor with another dtype, device or memory format: itself if nothing changes, and otherwise a copy.

        It never works in place, so keep the result. Gradients flow back through it. The forms are `to(device)`,
        `to(dtype)`, `to(device, dtype)` and `to(other)`.

        Args:
            device: A device or its name.
            dtype: The new dtype. Floats become integers by dropping the fraction.
            other: A tensor that stands for its device and dtype.
            non_blocking: Allows a transfer to finish later. It changes no value.
            copy: Make a new tensor even if nothing changes.
            memory_format: The order in memory.

        Shape:
            That of the tensor.

        Example:
            >>> import tshim as torch
            >>> torch.tensor([1.7, -1.7]).to("cpu", torch.int64)
            tensor([ 1, -1])
        """
        if len(args) == 1 and not kwargs and (args[0] is self._spec.dtype or args[0] is self._spec.device):
            return self
        return _to(self, *args, **kwargs)

    def cpu(self: Any, memory_format: formats.memory_format | None = None) -> Tensor:
        """This tensor on the CPU."""
        return self.to(CPU) if memory_format is None else self.to(CPU, memory_format=memory_format)

    def cuda(self: Any, device: Any = None, non_blocking: bool = False, memory_format: Any = None) -> Tensor:
        """This tensor on a GPU."""
        place = Device("cuda", device) if device is None or isinstance(device, int) else Device(device)
        if place.type != "cuda":
            raise RuntimeError(f"Invalid device, must be cuda device: {place}")
        return self.to(self.device if device is None and self.is_cuda else place, memory_format=memory_format)

    @interpreted("query")
    def tolist(self: Any) -> Any:
        """The values as nested lists of Python numbers, copied from whichever device holds them.

        Shape:
            One level of lists for each dimension. A tensor with none gives a number.

        Example:
            >>> import tshim as torch
            >>> torch.tensor([[1, 2], [3, 4]]).tolist()
            [[1, 2], [3, 4]]
        """
        return self._host().tolist()

    def numpy(self: Any, *, force: bool = False) -> np.ndarray[Any, Any]:
        """A NumPy array that shares this tensor's memory, so that a write to either shows in both.

        The tensor must be on the CPU and must not require grad, hence the usual `x.detach().cpu().numpy()`.

        Args:
            force: Detach it, and copy it where sharing is impossible.

        Shape:
            That of the tensor.

        Example:
            >>> import tshim as torch
            >>> x = torch.zeros(2)
            >>> x.numpy()[0] = 7
            >>> x
            tensor([7., 0.])
        """
        forbid_tracing("it converts a tensor to NumPy")
        if self._spec.kind is not None:
            raise TypeError(f"can't convert {self._spec.kind.label} to numpy. Make a plain dense tensor first.")
        if force:
            self = self.detach().cpu().resolve_conj().resolve_neg()
        if self.device is not CPU:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")
        if self.requires_grad and state.grad_enabled:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
        if self.is_conj() or self.is_neg():
            raise RuntimeError(
                "Can't call numpy() on a conjugated or negated view. Use resolve_conj() or resolve_neg()."
            )
        if self.dtype is dtypes.bfloat16 or self.dtype in dtypes.FLOAT8:
            raise TypeError(f"Got unsupported ScalarType {self.dtype.label}")
        return self._over(access(self)._storage.pin()).view()

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.clone().numpy() if copy else self.numpy(), dtype, copy=False if copy is False else None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
        return from_numpy(array.astype(np.uint8) if array.dtype == bool else array)

    def __int__(self: Any) -> int:
        return _number(self, int)

    def __float__(self: Any) -> float:
        if self._edge is not None and state.grad_enabled:
            warn("Converting a tensor with requires_grad=True to a scalar loses its gradient. To say so, use .item().")
        return _number(self, float)

    def __complex__(self: Any) -> complex:
        return _number(self, complex)

    def __index__(self: Any) -> int:
        if self._spec.numel != 1 or self._spec.dtype.kind > dtypes.INTEGER:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self.item())

    def __repr__(self: Any, *, tensor_contents: str | None = None) -> str:
        with unwatched():
            if tensor_contents is not None:
                return format_tensor(self, tensor_contents)
            if is_wrapper_subclass(self):
                return f"{type(self).__name__}(..., size={tuple(self.shape)}, dtype={self.dtype})"
            return format_tensor(self) if sharding_of(self) is None else sharding_of(self).mesh._describe(self)

    def __format__(self: Any, format_spec: str) -> str:
        if self.ndim == 0 and not self.is_meta and type(self) is Tensor:
            return format(self.item(), format_spec)
        return object.__format__(self, format_spec)
