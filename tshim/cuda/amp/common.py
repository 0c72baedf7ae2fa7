"""Whether mixed precision on a GPU can be had."""

from tshim._core.device import available

__all__ = ["amp_definitely_not_available"]


def amp_definitely_not_available() -> bool:
    """Whether there is no GPU."""
    return not available("cuda")
