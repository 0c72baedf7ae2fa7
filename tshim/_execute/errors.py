"""Errors as the user should see them: PyTorch's classes, and no frames of tshim's or JAX's."""

import dis
import os
from collections.abc import Sequence
from types import TracebackType
from typing import NoReturn

from tshim._core.device import CPU
from tshim._core.faults import out_of_memory
from tshim._core.mistakes import PACKAGE
from tshim._core.spec import Spec

SHOW_FRAMES = bool(os.environ.get("TSHIM_TRACEBACK"))
# JAX and NumPy refuse a bad shape or dtype with none of these.
_OWN_FAULTS = (NameError, AttributeError, KeyError, ImportError, AssertionError)
_RAISE = dis.opmap["RAISE_VARARGS"]


def is_deliberate(error: BaseException) -> bool:
    """Whether a `raise` statement of tshim's own made this error."""
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    if trace is None:
        return False
    code = trace.tb_frame.f_code
    return code.co_filename.startswith(PACKAGE) and code.co_code[trace.tb_lasti] == _RAISE


def raise_for_user(error: Exception, name: str, specs: Sequence[Spec]) -> NoReturn:
    """Raise a kernel's error. One that came from JAX or NumPy is retold in terms of the user's tensors."""
    if SHOW_FRAMES or is_deliberate(error):
        raise error
    tensors = ", ".join(map(repr, specs[:8])) or "none"
    reason = str(error).strip().partition("\n")[0]
    if isinstance(error, MemoryError):
        raise out_of_memory(CPU, reason) from None
    if isinstance(error, _OWN_FAULTS):
        raise RuntimeError(
            f"{name}: a fault in tshim itself, and not in the call (tensors: {tensors}): {error!r}"
        ) from error
    raise RuntimeError(f"{name}: invalid arguments (tensors: {tensors}): {reason}") from None


def without_own_frames(trace: TracebackType | None) -> TracebackType | None:
    frames = []
    while trace is not None:
        if SHOW_FRAMES or not trace.tb_frame.f_code.co_filename.startswith(PACKAGE):
            frames.append(trace)
        trace = trace.tb_next
    for frame in reversed(frames):
        trace = TracebackType(trace, frame.tb_frame, frame.tb_lasti, frame.tb_lineno)
    return trace
