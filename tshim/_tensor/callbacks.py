"""The methods that call a Python function on each element."""

from collections.abc import Callable
from typing import Any

from tshim._core.device import CPU
from tshim._core.tensor import Tensor, extends_tensor


def _overwrite(name: str, function: Callable[..., Any], target: Any, *others: Any) -> Tensor:
    for tensor in (target, *others):
        if tensor.requires_grad:
            raise RuntimeError(f"Can't call {name}() on Variable that requires grad. Detach it first.")
        if tensor.device is not CPU or tensor.dtype is not target.dtype:
            raise TypeError(f"{name}() takes CPU tensors of one dtype, not {tensor.dtype} on {tensor.device}")
    columns = [tensor.expand_as(target).reshape(-1).tolist() for tensor in (target, *others)]
    return target.copy_(target.new_tensor(list(map(function, *columns))).view(target.shape))


@extends_tensor
class _Callbacks:
    def apply_(self: Any, callable: Callable[[Any], Any]) -> Tensor:
        """Replace each element `x` with `callable(x)`."""
        return _overwrite("apply_", callable, self)

    def map_(self: Any, other: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
        """Replace each element `x` with `callable(x, y)`, where `y` comes from `other`, broadcast."""
        return _overwrite("map_", callable, self, other)

    def map2_(self: Any, x: Tensor, y: Tensor, callable: Callable[[Any, Any, Any], Any]) -> Tensor:
        """`map_` with two other tensors."""
        return _overwrite("map2_", callable, self, x, y)
