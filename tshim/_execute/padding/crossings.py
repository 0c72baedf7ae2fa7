"""Where calls at their true sizes meet padding: writes through views, and reads of padded storages.

Importing this gives `computation` its two hooks.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

from tshim._core.buffer import Buffer
from tshim._core.spec import Spec, spec_of
from tshim._core.tensor import Tensor, wrap
from tshim._execute import computation as computations
from tshim._execute.computation import Computation
from tshim._execute.padding import operands
from tshim._execute.padding.families import Choice, Recipe
from tshim._execute.padding.generic import Generic
from tshim._execute.padding.sizing import Sizing, is_watched
from tshim._execute.padding.symbols import Symbols


class _Write(Computation):
    """Replaces the values of its first operand by those of its second."""

    gated = False  # the values were, when they were computed

    def __init__(self, target: Spec, values: Spec) -> None:
        super().__init__("write_view", lambda xp, given, numbers: given[1], (target, values), target.device)

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        return None, {0: returned}


@functools.lru_cache(maxsize=1024)
def _write_for(target: Spec, values: Spec) -> _Write:
    def make(shape: Sequence[Any]) -> _Write:
        return _Write(*[spec_of(target.dtype, target.device, tuple(shape))] * 2)

    made = _Write(target, values)
    made.sizing = Sizing.by(lambda: Recipe((_Write, target.dtype, target.device, target.ndim), target.shape, make))
    return made


def _write_padded(target: Tensor, buffer: Buffer, spec: Spec) -> bool:
    if not Sizing.is_possible(spec.device) or (write := _write_for(target._spec, spec)).sizing is None:
        return False
    return write.sizing.run(write, [target, wrap(buffer, spec)], (), True, False) is not None


def _over_padding(own: Computation, tensors: Sequence[Tensor], numbers: Any, donate: bool) -> list[Tensor] | None:
    """A call at its true sizes reads a padded storage in place: part of it, or a result that waits in the queue."""
    padded = (each for each in tensors if each._storage.buffer.padding)
    may_wait = not own.keeps_changing
    if is_watched() or not any((may_wait and t._storage.buffer.is_queued) or not operands.is_whole(t) for t in padded):
        return None
    sizing = own.derived.get(Sizing) or own.derived.setdefault(Sizing, Sizing(functools.partial(_without_symbols, own)))
    generic = sizing.decide(own, (), numbers)
    return generic and sizing.call(own, generic, tensors, numbers, donate)  # type: ignore[no-any-return]


def _without_symbols(own: Computation, suspects: Any, numbers: Sequence[Any], check: Any) -> Choice:
    try:
        return Choice(Generic(copy.copy(own), Symbols(0), (), numbers, grows=False))
    except Exception:
        return Choice(None)  # the call itself raises, or else only the host lane can make it


computations.write_padded, computations.over_padding = _write_padded, _over_padding
forget = _write_for.cache_clear
