# Written by tools/generate_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-cannot-match, overload-overlap, override, misc"
from builtins import bool as _bool, complex as _complex, float as _float, int as _int
from collections.abc import Iterator, Sequence
from typing import Any, Self, overload
from tshim import return_types as _results
from tshim._core.device import device as _device
from tshim._core.dtypes import dtype as _dtype
from tshim._core.formats import layout as _layout, memory_format as _memory_format
from tshim._core.generator import Generator as _Generator
from tshim._core.tensor import Tensor as _Tensor
from tshim.multiprocessing import reductions as reductions
from tshim.multiprocessing._context import Process as Process
from tshim.multiprocessing.spawn import ProcessContext as ProcessContext
from tshim.multiprocessing.spawn import ProcessExitedException as ProcessExitedException
from tshim.multiprocessing.spawn import ProcessRaisedException as ProcessRaisedException
from tshim.multiprocessing.spawn import SpawnContext as SpawnContext
from tshim.multiprocessing.spawn import spawn as spawn
from tshim.multiprocessing.spawn import start_processes as start_processes

Array: Any
class AuthenticationError(Exception): ...
Barrier: Any
BoundedSemaphore: Any
class BufferTooShort(Exception): ...
Condition: Any
Event: Any
JoinableQueue: Any
Lock: Any
Manager: Any
Pipe: Any
Pool: Any
class ProcessError(Exception): ...
Queue: Any
RLock: Any
RawArray: Any
RawValue: Any
Semaphore: Any
SimpleQueue: Any
class TimeoutError(Exception): ...
Value: Any
def active_children() -> Any: ...
allow_connection_pickling: Any
cpu_count: Any
def current_process() -> Any: ...
freeze_support: Any
def get_all_sharing_strategies() -> Any: ...
get_all_start_methods: Any
get_context: Any
get_logger: Any
def get_sharing_strategy() -> str: ...
get_start_method: Any
log_to_stderr: Any
def parent_process() -> Any: ...
set_executable: Any
set_forkserver_preload: Any
def set_sharing_strategy(new_strategy: str) -> None: ...
set_start_method: Any
