"""What the parts of `__torch_dispatch__` share."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from tshim import ops
from tshim._core.state import state
from tshim._registry import table
from tshim._registry.definitions import PRIVATE
from tshim._registry.table import Entry


@contextlib.contextmanager
def recording(grad_enabled: bool) -> Iterator[None]:
    outer, state.grad_enabled = state.grad_enabled, grad_enabled
    try:
        yield
    finally:
        state.grad_enabled = outer


def dispatches(value: Any) -> bool:
    """Whether this is a tensor whose class has a `__torch_dispatch__` of its own."""
    return bool(getattr(type(value), "_brings", 0))


@functools.cache
def op_of(entry: Entry) -> Any:
    """The member of `torch.ops` for an entry. tshim's own operators are in `torch.ops.tshim`."""
    name = entry.library or ("aten" if table.BY_NAME.get(entry.name) is entry else "quantized")
    if entry in PRIVATE.get(entry.base, ()):
        name = "tshim"
        vars(ops.tshim).setdefault(entry.base, ops.OpOverloadPacket(entry.base, PRIVATE[entry.base], name))
    return getattr(getattr(getattr(ops, name), entry.base), entry.overload or "default")
