"""A program's checks on values, gathered into one small report."""

from __future__ import annotations

import contextlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core.counts import counts
from tshim._core.device import CPU, device
from tshim._core.faults import SHOWN, Site, wait_for_checks
from tshim._core.mistakes import PACKAGE
from tshim._core.state import state
from tshim._ops.helpers import Check

_OWN = PACKAGE, jax.__path__[0] + os.sep
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), "<frozen")


class TracedCheck(NamedTuple):
    """A check inside a trace. One with no `site.where` must be read as soon as the program has run."""

    ok: Any
    shown: Sequence[Any]
    site: Site


@contextlib.contextmanager
def collecting(gate: Any = None) -> Iterator[list[Check]]:
    """Gather what kernels `require`. Where `gate` is false, an earlier check has failed."""
    outer = state.checks, state.gate
    state.checks, state.gate = [], gate
    try:
        yield state.checks
    finally:
        state.checks, state.gate = outer


def settle() -> None:
    """Raise for any check that has failed so far. In a trace, the program's are read before its effects are applied."""
    if state.trace is None:
        wait_for_checks()
    else:
        state.trace.reads_checks_at_once = True


def report(checks: Sequence[Check | TracedCheck]) -> jax.Array:
    """The number of the first check that failed, counted from 1, and the integers of its message; or else zeros."""
    found = jnp.zeros(1 + SHOWN, int)
    for number, check in reversed(list(enumerate(checks, 1))):
        row = [number, *check.shown, *[0] * (SHOWN - len(check.shown))]
        found = jnp.where(check.ok, found, jnp.stack([jnp.asarray(value, int) for value in row]))
    return found


def first_failure(found: jax.Array, place: device) -> list[int]:
    """Wait for a `report`. Empty if every check passed."""
    counts.waits += place is not CPU
    row: list[int] = np.asarray(found).tolist()
    return row if row[0] else []


def advanced(flag: jax.Array, ticket: Any, checks: Sequence[Check | TracedCheck]) -> jax.Array:
    """A device's flag after these checks. It keeps the earliest failure."""
    own = report(checks)
    own = own + jnp.where((jnp.arange(own.size) == 0) & (own[0] != 0), ticket, 0)
    return jnp.where(flag[0] != 0, flag, own)


def caller() -> tuple[str | None, str]:
    """The operator that the user has called, if any, and the line of that.

    Where the line is in a library, that of the user's own code which called the library follows it.
    """
    operator, lines = None, list[str]()
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(_OWN):
            installed = code.co_filename.startswith(_INSTALLED)
            if not (installed and lines):
                lines.append(f"{code.co_filename}, line {frame.f_lineno}")
            if not installed:
                break
        elif not lines and "overloads" in code.co_freevars:  # a function of the dispatcher
            operator = frame.f_locals["overloads"].name
        frame = frame.f_back
    return operator, ", called from ".join(lines)


def located(sites: Sequence[Site]) -> tuple[Site, ...]:
    """The checks of the kernel that is being called, as those of the `caller`."""
    operator, where = caller()
    return tuple([Site(operator or sites[0].operator, site.error, site.message, where) for site in sites])
