"""A `multiprocessing` context whose processes come from tshim's fork server."""

from __future__ import annotations

import multiprocessing
import signal
import sys
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from types import FunctionType
from typing import Any

from tshim.multiprocessing._launch import Popen
from tshim.multiprocessing._parcels import can_bequeath


class Process(BaseProcess):
    """A process in which JAX works, whatever the parent has computed. The main script does not run again."""

    _start_method = None
    _Popen = Popen
    # Modules for the server to import, besides those that the target and its arguments name.
    _preload: list[str] = []

    def _definitions(self) -> list[Any]:
        """The main script's functions and classes, which tasks and queued objects refer to by name."""
        members = list(vars(sys.modules["__main__"]).values())
        found = [each for each in members if isinstance(each, (type, FunctionType)) and each.__module__ == "__main__"]
        return found if can_bequeath(found) else list(filter(can_bequeath, found))

    def _bootstrap(self, parent_sentinel: int | None = None) -> int:
        signal.signal(signal.SIGINT, self._on_interrupt)
        return super()._bootstrap(parent_sentinel)  # type: ignore[misc]

    _on_interrupt: Any = staticmethod(signal.default_int_handler)


class Context(BaseContext):
    """Its locks and queues have names, so that they can be sent to a process that is not a fork of this one."""

    _name = "forkserver"
    Process = Process

    def get_context(self, method: str | None = None) -> Any:
        if method is not None:
            multiprocessing.get_context(method)  # raises for an unknown one
        return self


CONTEXT = Context()
