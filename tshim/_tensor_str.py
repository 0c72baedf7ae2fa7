"""The parts of a tensor's repr, from which subclasses build their own."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from tshim._core import printing
from tshim._core.printing import PRINT_OPTS, set_printoptions
from tshim._core.stack import unwatched
from tshim._core.tensor import Tensor

__all__ = ["PRINT_OPTS", "get_printoptions", "printoptions", "set_printoptions"]


def get_printoptions() -> dict[str, Any]:
    """The options of printing, as arguments for `set_printoptions`."""
    return dataclasses.asdict(PRINT_OPTS)


@contextlib.contextmanager
def printoptions(**kwargs: Any) -> Iterator[None]:
    """`set_printoptions` for one block."""
    before = get_printoptions()
    set_printoptions(**kwargs)
    try:
        yield
    finally:
        set_printoptions(**before)


def _tensor_str(self: Tensor, indent: int) -> str:
    with unwatched():
        return printing.format_values(self, indent) if self.numel() else "[]"


def _add_suffixes(tensor_str: str, suffixes: list[str], indent: int, force_newline: bool) -> str:
    return printing.append_suffixes(tensor_str, suffixes, indent, force_newline)


def _str(self: Tensor, *, tensor_contents: str | None = None) -> str:
    with unwatched():
        return printing.format_tensor(self, tensor_contents)


_str_intern = _str
