"""The two places where the suite reaches inside tshim: to see which overloads a call enters, and to force buckets."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any
from unittest import mock

from conformance import calls

# A frame from here, between the case's call and an operator, means that another operator called it.
_INNER = (
    "tshim._ops",
    "tshim._registry",
    "tshim._execute",
    "tshim._tape",
    "tshim._dispatch",
    "tshim._capture",
    "tshim._parallel",
)
_DISPATCH = ("tshim._dispatch.dispatch", "tshim._dispatch.autocast", "tshim._dispatch.overrides", "tshim._core.stack")


@contextlib.contextmanager
def watching_overloads() -> Iterator[set[str]]:
    """Collects the overloads that the case's call is matched to, without those that they call in turn."""
    dispatch = importlib.import_module("tshim._dispatch.dispatch")
    bind, entered = dispatch.bind, set()

    def noting(found: Any, *rest: Any) -> Any:
        if getattr(found.entry, "namespace", "aten") == "aten" and _is_outermost(sys._getframe(1)):
            entered.add(found.entry.name)
        return bind(found, *rest)

    # A signature is matched only the first time that it is met.
    dispatch.forget_plans()
    with mock.patch.object(dispatch, "bind", noting):
        yield entered


def _is_outermost(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code is not calls.invoke.__code__:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_INNER) and module not in _DISPATCH:
            return False
        frame = frame.f_back
    return frame is not None


@contextlib.contextmanager
def forcing_buckets() -> Iterator[None]:
    """Pads whatever can be padded. Plans remember their choice, so none is carried in or out."""
    dispatch, history = map(importlib.import_module, ("tshim._dispatch.dispatch", "tshim._execute.padding.history"))
    dispatch.forget_plans()
    try:
        with mock.patch.object(history, "mode", "always"):
            yield
    finally:
        dispatch.forget_plans()
