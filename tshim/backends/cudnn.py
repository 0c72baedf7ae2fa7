"""cuDNN's switches. XLA calls cuDNN on a GPU whatever they say."""

import contextlib
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from tshim import _settings
from tshim._core.device import available
from tshim.backends._flags import overridden

enabled = True
benchmark = False
benchmark_limit: int | None = None
deterministic = False
allow_tf32 = True
fp32_precision = "none"
conv = SimpleNamespace(fp32_precision="tf32")
rnn = SimpleNamespace(fp32_precision="tf32")


def is_available() -> bool:
    """Whether JAX has a GPU."""
    return bool(available("cuda"))


def version() -> int | None:
    """None: JAX does not publish the version that it loaded."""
    return None


def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    fp32_precision: str = "none",
) -> contextlib.AbstractContextManager[None]:
    """Set the switches for a block."""
    return overridden(__name__, **locals())


class _Watched(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "deterministic" and value:
            _settings.check_deterministic(warn_only=True)
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Watched
