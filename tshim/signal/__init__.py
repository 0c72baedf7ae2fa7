"""Signal processing."""

from tshim.signal import windows

__all__ = ["windows"]
