"""`Variable`, which older programs wrap their tensors in."""

from types import SimpleNamespace
from typing import Any

from tshim._core.mistakes import warn
from tshim._core.tensor import Tensor
from tshim._dispatch.overrides import switched_off
from tshim._tape import engine


class _VariableMeta(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableMeta):
    """Gives a plain leaf tensor on the same memory."""

    # Libraries use this to run something when the current backward pass has finished.
    _execution_engine = SimpleNamespace(queue_callback=lambda callback: engine.current().callbacks.append(callback))

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if volatile and requires_grad:
            raise ValueError("Variable can't be volatile and require_grad at the same time!")
        if volatile:
            warn("volatile has no effect, so this is recorded like any tensor. Use `with torch.no_grad():`.")
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        with switched_off():
            return (Tensor() if data is None else data).detach().requires_grad_(requires_grad)
