"""`load`, under PyTorch's path for it."""

from tshim.distributed.checkpoint._loading import _load_state_dict as _load_state_dict
from tshim.distributed.checkpoint._loading import load, load_state_dict

__all__ = ["load", "load_state_dict"]
