"""Meta's accelerators, which tshim does not use."""

from tshim.mps import device_count, is_available

__all__ = ["device_count", "is_available"]
