"""The older spellings of `amp`, for the CPU."""

from tshim.cpu.amp.autocast_mode import autocast
from tshim.cpu.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast"]
