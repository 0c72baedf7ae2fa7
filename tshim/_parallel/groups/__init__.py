"""Several processes: JAX's coordination service (`service`, `channel`), and XLA's collectives (`communicator`)."""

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
    options = {"autotune": trace.autotune, "keeps_barriers": trace.recomputes}
    if trace in COMMUNICATOR_OF:
        return functools.partial(COMMUNICATOR_OF[trace].executable, **options)
    return functools.partial(Executable, products=PRODUCTS, allocates=None, **options)
