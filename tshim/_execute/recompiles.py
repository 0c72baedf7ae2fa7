"""One warning for a script that keeps compiling an operator for new shapes."""

from __future__ import annotations

import collections
import warnings
from typing import TYPE_CHECKING, Any

from tshim._execute import checks

if TYPE_CHECKING:
    from tshim._execute.computation import Computation

# Shapes of one kernel from one line: if they are known to keep changing, and if they may be those of a model's layers.
_WHEN_CHANGING, _OTHERWISE = 16, 128
_MOST_LINES = 4096
_counts: collections.Counter[Any] = collections.Counter()
_has_warned = False


def note(computation: Computation) -> None:
    """Count a computation that is about to get its first program."""
    global _has_warned
    if _has_warned or computation.host is True:
        return
    operator, line = checks.caller()
    if len(_counts) > _MOST_LINES:
        _counts.clear()
    key = computation.name, line, *((spec.dtype, spec.ndim) for spec in computation.specs[:4])
    _counts[key] += 1
    name = operator or computation.name.removesuffix("_backward")
    if _counts[key] >= (_WHEN_CHANGING if computation.keeps_changing else _OTHERWISE):
        _has_warned = True
        warnings.warn(
            f"`{name}` at {line} has been compiled for {_counts[key]} shapes, and cannot be padded to a few. Each new "
            "shape costs a compile: pad its operands to a few sizes yourself, if you can.",
            stacklevel=1,
        )


def forget() -> None:
    global _has_warned
    _counts.clear()
    _has_warned = False
