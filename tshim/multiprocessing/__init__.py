"""The standard library's `multiprocessing`, with processes in which JAX works, and tensors in shared memory."""

import multiprocessing as _standard

from tshim.multiprocessing._context import CONTEXT as _CONTEXT
from tshim.multiprocessing.reductions import init_reductions
from tshim.multiprocessing.spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    SpawnContext,
    spawn,
    start_processes,
)

__all__ = ["ProcessContext", "ProcessExitedException", "ProcessRaisedException", "SpawnContext", "spawn"]
__all__ += ["get_all_sharing_strategies", "get_sharing_strategy", "set_sharing_strategy", "start_processes"]
__all__ += _standard.__all__

# The start method stays the standard library's setting. It makes no difference to the processes started here.
globals().update({name: getattr(_standard if "start_method" in name else _CONTEXT, name) for name in _standard.__all__})
init_reductions()

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name last given to `set_sharing_strategy`."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Only recorded: memory is always passed by descriptor, and a DataLoader's batches keep none open."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"the sharing strategy must be 'file_descriptor' or 'file_system', not {new_strategy!r}")
    _strategy = new_strategy
