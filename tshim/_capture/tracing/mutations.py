"""Which containers a traced function may have changed itself. A change to any other is another thread's."""

from __future__ import annotations

import collections
import sys
import types
from collections.abc import Iterable
from typing import Any

from tshim._capture.tracing.trust import Origin

MUTATORS = frozenset(
    """__delitem__ __iadd__ __imul__ __init__ __ior__ __setitem__ add append appendleft clear difference_update discard
    extend extendleft insert intersection_update move_to_end pop popitem popleft remove reverse rotate setdefault sort
    symmetric_difference_update update""".split()
)
_MUTATING_MODULES = "_bisect", "_heapq", "_operator"


class Mutations:
    def __init__(self) -> None:
        self._changed: set[int] = set()
        # Whose code has changed a container that was not in a local variable, and so could be any.
        self._unknown: set[Origin] = set()
        self._had_company = len(sys._current_frames()) > 1

    def note(self, frame: types.FrameType, local: str | None, origin: Origin) -> None:
        """An instruction is about to change a container, which is in this local variable if that is known."""
        if local is None:
            self._unknown.add(origin)
        else:
            self._changed.add(id(frame.f_locals.get(local)))

    def note_reached(self, objects: Iterable[Any]) -> None:
        for each in objects:
            is_native = type(each) in (types.BuiltinFunctionType, types.MethodWrapperType, types.MethodDescriptorType)
            if is_native and (each.__name__ in MUTATORS or getattr(each, "__module__", None) in _MUTATING_MODULES):
                self._unknown.add(Origin.USER)

    def may_be_own(self, container: Any, is_parameter_group: bool) -> bool:
        if id(container) in self._changed or self._unknown - {Origin.OWN}:
            return True
        if not (self._had_company or len(sys._current_frames()) > 1):
            return True
        # tshim's own code changes the tables of modules and optimizers, but not their groups, and no one's lists.
        is_spared = type(container) is dict and (is_parameter_group or not self._unknown)
        return not (is_spared or isinstance(container, list | collections.deque))
