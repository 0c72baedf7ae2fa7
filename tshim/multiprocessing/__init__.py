"""The standard library's `multiprocessing`, with processes in which JAX works, and tensors in shared memory.

Processes are forked from a server that has imported JAX and never run it. It starts with the first process, and ends
with the program, or kills its workers if the program is killed. It imports the program's modules once, except those
whose import computes or starts threads, which each process imports for itself. The main script's functions and classes
are sent to each process.

A lock, queue or shared value from the standard library can be sent too. Under its start method `fork`, each use of its
lock is a message to the parent, which one from this module avoids.
"""

import multiprocessing as _standard
import threading as _threading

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
__all__ += [
    "Array",
    "AuthenticationError",
    "Barrier",
    "BoundedSemaphore",
    "BufferTooShort",
    "Condition",
    "Event",
    "JoinableQueue",
    "Lock",
    "Manager",
    "Pipe",
    "Pool",
    "Process",
    "ProcessError",
    "Queue",
    "RLock",
    "RawArray",
    "RawValue",
    "Semaphore",
    "SimpleQueue",
    "TimeoutError",
    "Value",
    "active_children",
    "allow_connection_pickling",
    "cpu_count",
    "current_process",
    "freeze_support",
    "get_all_start_methods",
    "get_context",
    "get_logger",
    "get_start_method",
    "log_to_stderr",
    "parent_process",
    "reducer",
    "set_executable",
    "set_forkserver_preload",
    "set_start_method",
]

Array = _CONTEXT.Array
AuthenticationError = _CONTEXT.AuthenticationError
Barrier = _CONTEXT.Barrier
BoundedSemaphore = _CONTEXT.BoundedSemaphore
BufferTooShort = _CONTEXT.BufferTooShort
Condition = _CONTEXT.Condition
Event = _CONTEXT.Event
JoinableQueue = _CONTEXT.JoinableQueue
Lock = _CONTEXT.Lock
Manager = _CONTEXT.Manager
Pipe = _CONTEXT.Pipe
Pool = _CONTEXT.Pool
Process = _CONTEXT.Process
ProcessError = _CONTEXT.ProcessError
Queue = _CONTEXT.Queue
RLock = _CONTEXT.RLock
RawArray = _CONTEXT.RawArray
RawValue = _CONTEXT.RawValue
Semaphore = _CONTEXT.Semaphore
SimpleQueue = _CONTEXT.SimpleQueue
TimeoutError = _CONTEXT.TimeoutError
Value = _CONTEXT.Value
active_children = _CONTEXT.active_children
allow_connection_pickling = _CONTEXT.allow_connection_pickling
cpu_count = _CONTEXT.cpu_count
current_process = _CONTEXT.current_process
freeze_support = _CONTEXT.freeze_support
get_context = _CONTEXT.get_context
get_logger = _CONTEXT.get_logger
log_to_stderr = _CONTEXT.log_to_stderr
parent_process = _CONTEXT.parent_process
reducer = _CONTEXT.reducer
set_executable = _CONTEXT.set_executable
set_forkserver_preload = _CONTEXT.set_forkserver_preload
# The start method stays the standard library's setting. It makes no difference to the processes started here.
get_all_start_methods = _standard.get_all_start_methods
get_start_method = _standard.get_start_method
set_start_method = _standard.set_start_method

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


def _set_thread_name(name: str) -> None:
    _threading.current_thread().name = name
