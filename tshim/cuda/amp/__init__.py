"""The older spellings of `amp`, for GPUs."""

from tshim.cuda.amp.autocast_mode import autocast, custom_bwd, custom_fwd
from tshim.cuda.amp.common import amp_definitely_not_available
from tshim.cuda.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "amp_definitely_not_available", "autocast", "custom_bwd", "custom_fwd"]
