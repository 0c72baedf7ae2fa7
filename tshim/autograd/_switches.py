"""Settings that allow PyTorch's engine a shortcut. This engine takes none of them, whatever they say."""

import threading
from typing import Any

from tshim._core.contexts import ContextDecorator

_flags = threading.local()


class _Switch(ContextDecorator):
    """Sets its flag at once. As a context or decorator, it puts the old value back afterwards."""

    flag: str

    def __init__(self, mode: bool) -> None:
        self.mode, self.prev = mode, getattr(_flags, self.flag, True)
        self.__enter__()

    def __call__(self, orig_func: Any) -> Any:
        self.__exit__()
        return super().__call__(orig_func)

    def __enter__(self) -> None:
        setattr(_flags, self.flag, self.mode)

    def __exit__(self, *exception: object) -> None:
        setattr(_flags, self.flag, self.prev)

    def clone(self) -> Any:
        return type(self)(self.mode)


class set_multithreading_enabled(_Switch):
    """Whether a backward pass may use other threads. Here it always runs on the caller's."""

    flag = "threads"


class enforce_grad_layout_policy(_Switch):
    """Whether a new `.grad` must have its tensor's strides. Here it always does."""

    flag = "layout"

    def __init__(self, enable: bool = True) -> None:
        super().__init__(enable)


def is_multithreading_enabled() -> bool:
    """What `set_multithreading_enabled` last said in this thread."""
    return getattr(_flags, "threads", True)


def is_view_replay_enabled() -> bool:
    """False: a write through a view is differentiated from its geometry, and no view operator is run again."""
    return False
