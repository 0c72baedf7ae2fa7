"""Helpers around `compile`."""

import contextlib
import sys
import warnings
from collections.abc import Iterator

from tshim._capture.compile import settings
from tshim._core.device import available, device


def is_compile_supported(device_type: str) -> bool:
    """XLA compiles for every device that it has."""
    return bool(available(device(device_type).type))


_warned: set[str] = set()


def warn_once(msg: str, stacklevel: int = 1) -> None:
    """Warn, unless this message has been given before."""
    if msg not in _warned:
        _warned.add(msg)
        warnings.warn(msg, stacklevel=stacklevel + 1)


@contextlib.contextmanager
def disable_cache_limit() -> Iterator[None]:
    """A block in which a function may be compiled any number of times."""
    config = settings.config
    before = config.recompile_limit, config.accumulated_recompile_limit
    config.recompile_limit = config.accumulated_recompile_limit = sys.maxsize
    try:
        yield
    finally:
        config.recompile_limit, config.accumulated_recompile_limit = before
