"""Registering hooks."""

import warnings
from collections import OrderedDict
from typing import Any

from tshim._core.hooks import RemovableHandle

__all__ = ["RemovableHandle", "unserializable_hook", "warn_if_has_hooks"]


def add_hook(
    hooks: OrderedDict[int, Any], hook: Any, *options: tuple[OrderedDict[int, bool], bool], prepend: bool = False
) -> RemovableHandle:
    """Put a hook in its dict, and its id in the dict of each option that is switched on."""
    handle = RemovableHandle(hooks, extra_dict=[table for table, _ in options])
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    for table, enabled in options:
        if enabled:
            table[handle.id] = True
    return handle


def unserializable_hook(f: Any) -> Any:
    """Mark a hook as one that may be dropped without a warning when its tensor is saved."""
    f.__torch_unserializable__ = True
    return f


def warn_if_has_hooks(tensor: Any) -> None:
    """Warn about each gradient hook that saving this tensor would drop."""
    for hook in (tensor._backward_hooks or {}).values():
        if not hasattr(hook, "__torch_unserializable__"):
            warnings.warn(f"backward hook {hook!r} on tensor will not be serialized", stacklevel=2)
