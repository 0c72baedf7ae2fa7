"""What each thread has switched on: grad mode, the default device, autocast, and the transforms in progress."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import jax

    from tshim._capture.graphs.recorder import Recorder
    from tshim._core.device import device
    from tshim._core.dtypes import dtype
    from tshim._core.stack import Rest
    from tshim._execute.runs import Run
    from tshim._ops.helpers import Check
    from tshim._tape.batches import Level
    from tshim._tape.duals import Dual
    from tshim._tape.engine import Pass
    from tshim._tape.transforms import Transform
    from tshim.jit._listing import Graph


class _State(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.inference = False
        self.default_device: device | None = None
        # The accelerator that a device with no index stands for, and whether the program has chosen it.
        self.device_index, self.device_chosen = 0, False
        # The bits of the interpreters that are switched on and of those that are hidden, and the resulting stack.
        self.switched_on = self.hidden = 0
        self.stack: dict[str, Rest] = {}
        self.trace: Any = None
        self.recorder: Recorder | None = None
        self.listing: Graph | None = None
        # Inside a compiled function whose Python runs; and the count of backward passes when one last ended.
        self.compiling, self.compiled_at = False, -1
        # The sizes that are known to change in the latest such call.
        self.declared_sizes: set[int] = set()
        # Inside `export.export`, which runs the code eagerly while it records.
        self.exporting = False
        # Inside `mistakes.muted`.
        self.is_muted = False
        # Inside `implicit_replication`, where plain tensors are taken to be the same in every process.
        self.plain_is_replicated = False
        # Between a CUDA graph's `capture_begin` and `capture_end`.
        self.capturing = False
        # The open levels of `vmap` and of forward-mode differentiation, outermost first.
        self.levels: tuple[Level, ...] = ()
        self.duals: tuple[Dual, ...] = ()
        # The calls of `func`'s transforms that are under way, outermost first.
        self.transforms: tuple[Transform, ...] = ()
        # `__torch_function__`: the open modes, and whether arguments may take calls over.
        self.modes: tuple[Any, ...] = ()
        self.subclasses = True
        self.dispatch_modes: tuple[Any, ...] = ()
        self.autocast: tuple[tuple[str, dtype], ...] = ()
        self.autocast_dtypes: dict[str, dtype] = {}
        # (pack, unpack) pairs for the tensors that the graph saves, and why none may be added.
        self.saved_hooks: tuple[tuple[Callable[..., Any], Callable[..., Any]], ...] = ()
        self.saved_hooks_refusal: str | None = None
        self.backward_pass: Pass | None = None
        # The latest run of kernels, and what tells a training step's own repeats from those of the step.
        self.run: Run | None = None
        self.passing: Run | None = None
        self.meshed: Run | None = None
        self.backward_passes = self.runs_since_backward = self.long_runs = 0
        # Whether a kernel has gone on the tape since the last run was counted.
        self.has_recorded = False
        # For so many kernels more the thread goes round the queue.
        self.resting: float = 0
        # While a kernel is traced: the device that it is for, and the list that collects its checks on values.
        self.target: device | None = None
        self.checks: list[Check] | None = None
        # While a kernel that writes is traced for an accelerator: whether every earlier check there has passed.
        self.gate: jax.Array | None = None
        # The error of a failed check on an accelerator, which this thread's next read raises.
        self.owed_errors: list[Exception] = []
        # While a kernel is traced with symbols for its sizes: whether a condition on them holds, or its opposite.
        self.hint: Callable[[str, str], bool] | None = None
        # While an in-place operator runs on the host lane: the array that it may overwrite.
        self.scratch: np.ndarray[Any, Any] | None = None
        # NumPy keeps its error state in a context variable, and this is far cheaper to enter than `errstate`.
        with np.errstate(all="ignore"):
            self.quiet = contextvars.copy_context()

    def is_hurried(self) -> bool:
        """Whether this is a compiled function whose Python runs, or the backward pass that follows one."""
        return self.compiling or (self.backward_pass is not None and self.backward_passes == self.compiled_at)

    def changing_sizes(self) -> set[int] | None:
        return self.declared_sizes if self.declared_sizes and self.is_hurried() else None


state = _State()

# Hot paths test these before they pay for the thread-local, which alone decides what happens.
ANY_STACK: set[int] = set()  # the threads that have an interpreter on their stack, other than autocast
ANY_INTERPRETER: set[int] = set()  # those that have any
INFERENCE: list[Any] = []  # an item for each open `inference_mode`


class Untraceable(BaseException):
    """The code being traced needs something that only an eager run has. User code must not catch this."""


class Unguarded(Untraceable):
    """The code being traced reads or changes something that no guard covers, so it must run on every call."""


def forbid_skipping(what: str) -> None:
    if state.trace is not None:
        state.trace.unguarded(what)


def forbid_tracing(what: str) -> None:
    if state.trace is not None:
        raise Untraceable(what)


def is_transforming() -> bool:
    """Whether this thread is inside a trace, `vmap` or a forward-mode pass."""
    return bool(ANY_STACK and (state.trace is not None or state.levels or state.duals))
