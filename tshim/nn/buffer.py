"""Marking a tensor so that assigning it to a module registers it as a buffer."""

from typing import Any

import tshim
from tshim import Tensor


class _BufferMeta(type(Tensor)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        marked = cls is Buffer and isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)
        return marked or super().__instancecheck__(instance)


class Buffer(Tensor, metaclass=_BufferMeta):
    """Returns a marked plain tensor on the same memory, which `isinstance` counts as a Buffer."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        source = tshim.empty(0) if data is None else data
        buffer = source.detach().requires_grad_(source.requires_grad)
        buffer.persistent, buffer._is_buffer = persistent, True
        return buffer
