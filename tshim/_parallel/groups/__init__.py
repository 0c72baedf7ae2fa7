"""Several processes: JAX's coordination service (`service`, `channel`), and XLA's collectives (`communicator`).

Processes find each other through the service. Each group gets a CPU client of its own, joined by Gloo, so JAX's CPU
devices and arrays are untouched. If a release of JAX lacks a private constructor that `service` calls, the error names
that release.

In a trace a collective is a primitive, and the program runs under `shard_map`, with a token that keeps the collectives
in order. Such a program donates no buffers.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from tshim._core.numerics import PRODUCTS
from tshim._execute.executables import Executable

# The communicator whose collectives a trace holds.
COMMUNICATOR_OF: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def executable_for(trace: Any) -> Callable[..., Any]:
    """What makes an XLA program of a trace. It takes the positional arguments of `Executable`."""
    options = {"autotune": trace.autotune, "keeps_barriers": True}
    if trace in COMMUNICATOR_OF:
        return functools.partial(COMMUNICATOR_OF[trace].executable, **options)
    return functools.partial(Executable, products=PRODUCTS, allocates=None, **options)
