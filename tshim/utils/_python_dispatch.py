"""`__torch_dispatch__` is not implemented."""

from typing import Any

from tshim import Tensor
from tshim._placeholders import declare


def is_traceable_wrapper_subclass(t: Any) -> bool:
    """Whether `t` is a tensor subclass that can take itself apart into plain tensors."""
    return isinstance(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")


declare(__name__, "Use torch.overrides.TorchFunctionMode.", {"": "TorchDispatchMode"})
