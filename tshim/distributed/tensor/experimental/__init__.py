"""Mixing plain tensors with DTensors. The rest of PyTorch's package is not implemented."""

import contextlib
from collections.abc import Iterator

from tshim._compat.placeholders import declare
from tshim._core.state import state


@contextlib.contextmanager
def implicit_replication() -> Iterator[None]:
    """A block in which a plain tensor counts as replicated. It must have the same values in every process."""
    before, state.plain_is_replicated = state.plain_is_replicated, True
    try:
        yield
    finally:
        state.plain_is_replicated = before


declare(
    __name__,
    "",
    {"": "context_parallel local_map register_sharding", "_attention": "context_parallel set_rotate_method"},
)
