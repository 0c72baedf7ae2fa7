"""The calls that a scripted module has seen, from which it is recorded when it is saved.

A tensor of up to 65,536 elements is remembered with its values, and a larger one by its shape. When an example is made
from a first layer, the batch and the sides of an image are free.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from tshim._capture.graphs import structures
from tshim._core.state import is_transforming, state
from tshim._core.tensor import Tensor
from tshim._registry import aten

Call = tuple[tuple[Any, ...], dict[str, Any]]

# For each method, the first calls of this many signatures are kept. Larger tensors are kept as shapes alone.
_SIGNATURES, _ELEMENTS = 8, 1 << 16


class _Local(threading.local):
    busy = False


local = _Local()


def _key(path: str, leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf._spec, leaf._spec.device
    return float if type(leaf) is float else leaf if type(leaf) in structures.CONSTANTS else type(leaf)


def _kept(path: str, leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf
    if leaf.numel() <= _ELEMENTS:
        return leaf.detach().clone()
    return aten.full((), leaf.is_floating_point(), dtype=leaf.dtype, device=leaf.device).expand(leaf.shape)


class Examples:
    def __init__(self) -> None:
        self.given: dict[str, list[Call]] = {}
        self.seen: dict[str, dict[str, Call]] = {}

    def __deepcopy__(self, memo: Any) -> Examples:
        twin = Examples()
        twin.given = {name: list(calls) for name, calls in self.given.items()}
        twin.seen = {name: dict(calls) for name, calls in self.seen.items()}
        return twin

    def calls(self, name: str) -> list[Call]:
        return [*self.given.get(name, ()), *self.seen.get(name, {}).values()]

    def run(self, name: str, method: Callable[..., Any], owner: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call the method, and remember the call if it succeeds, is new, and comes from outside all scripted code."""
        if is_transforming() or local.busy or state.recorder is not None:
            return method(owner, *args, **kwargs)
        call = key = None
        # A container that cannot be copied must not stop the call. Saving then asks for an example.
        with contextlib.suppress(Exception):
            if len(self.seen.get(name, ())) < _SIGNATURES:
                key = repr(structures.template((args, kwargs), _key))
                call = None if key in self.seen.get(name, ()) else structures.transform((args, kwargs), _kept)
        local.busy = True
        try:
            result = method(owner, *args, **kwargs)
        finally:
            local.busy = False
        if call is not None and key is not None:
            self.seen.setdefault(name, {})[key] = call
        return result
