"""What each thread has switched on: grad mode, the default device, and the trace in progress."""

import contextvars
import threading
from typing import Any

import numpy as np


class _State(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.inference = False
        self.default_device: Any = None
        self.trace: Any = None
        # While a kernel is traced: the list that collects its checks on values.
        self.checks: list[Any] | None = None
        # While an in-place operator runs on the host lane: the array that it may overwrite.
        self.scratch: Any = None
        # NumPy keeps its error state in a context variable, and this is far cheaper to enter than `errstate`.
        with np.errstate(all="ignore"):
            self.quiet = contextvars.copy_context()


state = _State()

# Non-empty while any thread is tracing. Hot paths test it before they pay for the thread-local.
TRACES: list[Any] = []


class Untraceable(BaseException):
    """The code being traced needs something that only an eager run has. User code must not catch this."""


def forbid_tracing(what: str) -> None:
    if TRACES and state.trace is not None:
        raise Untraceable(what)
