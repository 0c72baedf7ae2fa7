"""Questions about what and where a tensor is, and the devices that tshim never has."""

from typing import Any

from tshim._core.device import device as Device
from tshim._core.tensor import Tensor, extends_tensor

__all__ = ["get_device", "is_distributed", "typename"]


def typename(obj: Any, /) -> str:
    """A tensor's legacy type, or the dotted name of a class, a function or an object's class."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    path = (getattr(obj, "__module__", None) or "builtins").split(".")
    path = {"builtins": [], "tshim": ["torch", *path[1:]]}.get(path[0], path)
    return ".".join([*path, named.__qualname__])


def get_device(input: Tensor) -> int:
    """The index of the tensor's device, or -1 on the CPU."""
    return input.get_device()


def is_distributed(input: Tensor) -> bool:
    """False: a tensor belongs to one process."""
    return False


@extends_tensor
class _Queries:
    is_ipu = is_maia = is_mtia = is_vulkan = property(lambda self: False)

    def is_distributed(self: Any) -> bool:
        """False: a tensor belongs to one process."""
        return False

    def xpu(self: Any, device: Any = None, non_blocking: bool = False, memory_format: Any = None) -> Tensor:
        """Raises, as moving to any device that JAX does not have does."""
        return self.to(Device("xpu"))

    def module_load(self: Any, other: Tensor, assign: bool = False) -> Tensor:
        """The tensor that loading `other` from a state dict into this one leaves."""
        return (other if assign else self.copy_(other)).detach()
