"""oneDNN's switches. There are no mkldnn tensors, and XLA chooses its own CPU kernels."""

import contextlib

from tshim.backends._flags import overridden

enabled = True
deterministic = False
allow_tf32: bool | None = None
fp32_precision = "none"


def is_available() -> bool:
    """Always False."""
    return False


def flags(
    enabled: bool = False, deterministic: bool = False, allow_tf32: bool = True, fp32_precision: str = "none"
) -> contextlib.AbstractContextManager[None]:
    """Set the switches for a block."""
    return overridden(__name__, **locals())
