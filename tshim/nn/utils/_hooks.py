"""Finding the forward pre-hook that recomputes one of a module's tensors."""

from typing import Any

from tshim.nn.modules.module import Module


def find_hook(module: Module, kind: type, **attributes: str) -> int | None:
    """Return the key of the first hook of this class with these attributes."""
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and all(getattr(hook, name) == value for name, value in attributes.items()):
            return key
    return None


def take_hook(module: Module, kind: type, missing: str, **attributes: str) -> Any:
    """Unregister and return that hook, or raise ValueError with the message `missing`."""
    key = find_hook(module, kind, **attributes)
    if key is None:
        raise ValueError(missing)
    return module._forward_pre_hooks.pop(key)
