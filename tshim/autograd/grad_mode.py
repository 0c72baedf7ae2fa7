"""Switching the recording of gradients on and off, for the current thread."""

from typing import Any, Self, overload

from tshim._core.contexts import ContextDecorator, F
from tshim._core.state import INFERENCE, state


def is_grad_enabled() -> bool:
    """Whether operations are being recorded."""
    return state.grad_enabled


def is_inference_mode_enabled() -> bool:
    """Whether an `inference_mode` block is open."""
    return state.inference


class _GradMode(ContextDecorator):
    mode: bool

    @overload
    def __new__(cls, orig_func: None = None) -> Self: ...
    @overload
    def __new__(cls, orig_func: F) -> F: ...  # type: ignore[misc]
    def __new__(cls, orig_func: Any = None) -> Any:
        # `@no_grad` works without parentheses too.
        return super().__new__(cls) if orig_func is None else cls()(orig_func)

    def __enter__(self) -> None:
        self.prev, state.grad_enabled = state.grad_enabled, self.mode

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled = self.prev


class no_grad(_GradMode):
    """A context or decorator in which autograd records nothing, which saves memory in evaluation and manual updates.

    Results do not require grad, though a factory still obeys `requires_grad=True`. It holds for the current thread, and
    does not switch off dropout, as `Module.eval()` does.

    Args:
        orig_func: The function, when it is used as `@torch.no_grad` without parentheses.

    Example:
        >>> import tshim as torch
        >>> x = torch.ones(2, requires_grad=True)
        >>> with torch.no_grad():
        ...     y = x * 2
        >>> y.requires_grad
        False
    """

    mode = False


class enable_grad(_GradMode):
    """A context or decorator that undoes `no_grad`."""

    mode = True


class set_grad_enabled(ContextDecorator):
    """Sets the mode at once. As a context or decorator, it puts the old mode back afterwards."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_grad_enabled(): argument 'enabled' must be bool, not {type(mode).__name__}")
        self.mode, self.prev, state.grad_enabled = mode, state.grad_enabled, mode

    def __call__(self, orig_func: Any) -> Any:
        state.grad_enabled = self.prev
        return super().__call__(orig_func)

    def __enter__(self) -> None:
        state.grad_enabled = self.mode

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled = self.prev

    def clone(self) -> "set_grad_enabled":
        return type(self)(self.mode)


class inference_mode(ContextDecorator):
    """A context or decorator like `no_grad`, which also marks the tensors made in it.

    Unlike in PyTorch, they may be used freely afterwards.

    Args:
        mode: False switches it off.

    Example:
        >>> import tshim as torch
        >>> x = torch.ones(2, requires_grad=True)
        >>> with torch.inference_mode():
        ...     y = x * 2
        >>> y.requires_grad, y.is_inference()
        (False, True)
    """

    @overload
    def __new__(cls, mode: bool = True) -> Self: ...
    @overload
    def __new__(cls, mode: F) -> F: ...  # type: ignore[misc]
    def __new__(cls, mode: Any = True) -> Any:
        return super().__new__(cls) if isinstance(mode, bool) else cls()(mode)

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        self.prev = state.grad_enabled, state.inference
        state.grad_enabled, state.inference = not self.mode, self.mode
        INFERENCE.append(None)

    def __exit__(self, *exception: object) -> None:
        state.grad_enabled, state.inference = self.prev
        INFERENCE.pop()
