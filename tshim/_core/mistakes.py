"""Warnings about what is likely to be a mistake in the user's code."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from tshim._core.state import state

PACKAGE = str(Path(__file__).parent.parent) + os.sep
# What `set_warn_always` last chose, and the messages that `warn_once` has given.
always = False
_given: set[str] = set()


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called tshim, so that Python shows it once for each such line."""
    if state.is_muted:
        return
    level, frame = 2, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_once(message: str) -> None:
    """For what PyTorch says once in a process, unless `set_warn_always` is on."""
    if always or message not in _given:
        if not (always or state.is_muted):
            _given.add(message)
        warn(message)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """A block in which tshim repeats calls that the user's code has made, and has been warned of."""
    before, state.is_muted = state.is_muted, True
    try:
        yield
    finally:
        state.is_muted = before
