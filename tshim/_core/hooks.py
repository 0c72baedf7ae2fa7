"""The handle that unregisters a hook."""

import weakref
from collections import OrderedDict
from typing import Any, Self


class RemovableHandle:
    """Owns the key `id` in a dict of hooks, and in the dicts that hold those hooks' options."""

    next_id = 0

    def __init__(self, hooks_dict: Any, *, extra_dict: Any = None) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or ()
        self.__setstate__((hooks_dict, RemovableHandle.next_id, extras))

    def remove(self) -> None:
        """Unregister the hook. Doing so twice is harmless."""
        for reference in (self.hooks_dict_ref, *self.extra_dict_ref):
            if (table := reference()) is not None:
                table.pop(self.id, None)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.hooks_dict_ref(), self.id, tuple(reference() for reference in self.extra_dict_ref)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        tables = (state[0], *(state[2] if len(state) > 2 and state[2] else ()))
        references: list[weakref.ref[Any]] = [
            weakref.ref(OrderedDict() if table is None else table) for table in tables
        ]
        self.hooks_dict_ref: weakref.ref[Any] = references[0]
        self.id: int = state[1]
        self.extra_dict_ref: tuple[weakref.ref[Any], ...] = tuple(references[1:])
        RemovableHandle.next_id = max(RemovableHandle.next_id, self.id + 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_to(hooks: dict[int, Any], hook: Any) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle
