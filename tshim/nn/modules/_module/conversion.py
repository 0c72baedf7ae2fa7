"""Moving a module's tensors to another device, dtype or memory format."""

from collections.abc import Callable
from typing import Any, Self

import tshim
from tshim import Tensor, __future__
from tshim._tensor.subclasses import is_wrapper_subclass
from tshim.nn.modules._module.tree import Tree
from tshim.nn.parameter import Parameter, is_lazy
from tshim.utils import swap_tensors


def parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, bool, Any]:
    """Resolve the three signatures of `to` into (device, dtype, non_blocking, memory_format)."""
    if "copy" in kwargs:
        raise RuntimeError("A module's .to() does not accept copy argument: it converts the module in place")
    if "tensor" in kwargs:
        args = (kwargs.pop("tensor"), *args)
    if args and isinstance(args[0], Tensor):
        args = (args[0].device, args[0].dtype, *args[1:])
    elif args and isinstance(args[0], tshim.dtype):
        args = (None, *args)

    def to(device: Any = None, dtype: Any = None, non_blocking: bool = False, *, memory_format: Any = None) -> Any:
        if dtype is not None and not isinstance(dtype, tshim.dtype):
            raise TypeError(f"to() received an invalid combination of arguments: {dtype!r} is not a dtype")
        return None if device is None else tshim.device(device), dtype, non_blocking, memory_format

    return to(*args, **kwargs)


def _convert_placeholder(placeholder: Any, fn: Callable[[Tensor], Tensor]) -> Any:
    """A lazy module's tensor has only a device and a dtype to convert."""
    data = fn(tshim.empty(0, device=placeholder.device, dtype=placeholder.dtype))
    if (data.device.type == "meta") != (placeholder.device.type == "meta"):
        return type(placeholder)(placeholder.requires_grad, data.device, data.dtype)
    placeholder.data = data
    return placeholder


def _convert_parameter(parameter: Parameter, fn: Callable[[Tensor], Tensor]) -> Parameter:
    """Convert in place, so that optimizers and tied weights follow. Crossing to or from meta makes a new object."""
    if is_lazy(parameter):
        return _convert_placeholder(parameter, fn)
    grad = parameter.grad
    with tshim.no_grad():
        data, grad_data = fn(parameter), None if grad is None else fn(grad)
    # A wrapper's values are in its attributes, which `.data =` would leave as they are.
    is_wrapper = data is not parameter and (is_wrapper_subclass(parameter) or is_wrapper_subclass(data))
    if is_wrapper or __future__.get_swap_module_params_on_conversion():
        swap_tensors(parameter, Parameter(data, parameter.requires_grad))
        if grad is not None and grad_data is not None:
            swap_tensors(grad, grad_data.requires_grad_(grad.requires_grad))
            parameter.grad = grad
        return parameter
    if data.is_meta != parameter.is_meta or __future__.get_overwrite_module_params_on_conversion():
        parameter = Parameter(data, parameter.requires_grad)
        if grad is not None and grad_data is not None:
            parameter.grad = grad_data.requires_grad_(grad.requires_grad)
        return parameter
    if data is not parameter:
        parameter.data = data
    if grad is not None and grad_data is not None and grad_data is not grad:
        grad.data = grad_data
    return parameter


class Conversion(Tree):
    """Every conversion goes through `_apply`, which subclasses override to move tensors of their own."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        for name, parameter in self._parameters.items():
            if parameter is not None:
                self._parameters[name] = _convert_parameter(parameter, fn)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = _convert_placeholder(buffer, fn) if is_lazy(buffer) else fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move all parameters and buffers to a device, and cast those that are floating point or complex.

        Unlike `Tensor.to`, it changes the module itself, which it returns. The forms are `to(device)`, `to(dtype)`,
        `to(device, dtype)` and `to(tensor)`.

        Args:
            device: Where to move them.
            dtype: A floating-point or complex dtype.
            tensor: Stands for its device and dtype.
            non_blocking: Passed on to `Tensor.to`.
            memory_format: The order in memory for tensors of 4 or 5 dimensions.

        Example:
            >>> import tshim as torch
            >>> torch.nn.Linear(3, 4).to("cpu", torch.float64).weight.dtype
            torch.float64
        """
        device, dtype, non_blocking, memory_format = parse_to(*args, **kwargs)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"nn.Module.to only accepts floating point or complex dtypes, got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if tensor.device.type == "meta" and device is not None and device.type != "meta":
                raise NotImplementedError(
                    "Cannot copy out of meta tensor; no data! Allocate the module with to_empty(device=...) instead."
                )
            cast = dtype if tensor.dtype.is_floating_point or tensor.dtype.is_complex else None
            layout = {"memory_format": memory_format} if memory_format is not None and tensor.dim() in (4, 5) else {}
            return tensor.to(device, cast, non_blocking, **layout)

        return self._apply(convert)

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Give all tensors fresh, uninitialised memory on a device."""
        return self._apply(lambda tensor: tshim.empty_like(tensor, device=device), recurse=recurse)

    def cpu(self) -> Self:
        """Move all tensors to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Any = None) -> Self:
        """Move all tensors to a GPU."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def xpu(self, device: Any = None) -> Self:
        """Move all tensors with `Tensor.xpu`."""
        return self._apply(lambda tensor: tensor.xpu(device))

    def ipu(self, device: Any = None) -> Self:
        """Move all tensors with `Tensor.ipu`."""
        return self._apply(lambda tensor: tensor.ipu(device))  # type: ignore[attr-defined]

    def mtia(self, device: Any = None) -> Self:
        """Move all tensors with `Tensor.mtia`."""
        return self._apply(lambda tensor: tensor.mtia(device))  # type: ignore[attr-defined]

    def share_memory(self) -> Self:
        """Call `share_memory_` on all tensors."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def type(self, dst_type: Any) -> Self:
        """Cast all tensors, integers included."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def _cast_floats(self, dtype: Any) -> Self:
        return self._apply(lambda tensor: tensor.to(dtype) if tensor.dtype.is_floating_point else tensor)

    def half(self) -> Self:
        """Cast floating-point tensors to float16."""
        return self._cast_floats(tshim.float16)

    def bfloat16(self) -> Self:
        """Cast floating-point tensors to bfloat16."""
        return self._cast_floats(tshim.bfloat16)

    def float(self) -> Self:
        """Cast floating-point tensors to float32."""
        return self._cast_floats(tshim.float32)

    def double(self) -> Self:
        """Cast floating-point tensors to float64."""
        return self._cast_floats(tshim.float64)
