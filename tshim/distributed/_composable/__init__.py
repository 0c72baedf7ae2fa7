"""Functions that change a module in place, with no wrapper. `fsdp` is an older path of `fully_shard`."""

import functools
from typing import Any

from tshim import nn
from tshim.utils.checkpoint import checkpoint as _checkpoint


def checkpoint(module: nn.Module, **kwargs: Any) -> nn.Module:
    """Have the backward pass compute `module`'s activations again. The options are `utils.checkpoint.checkpoint`'s."""
    if kwargs.pop("use_reentrant", False):
        raise NotImplementedError("a module's checkpoint does not take use_reentrant=True")
    vars(module)["forward"] = functools.partial(_checkpoint, module.forward, use_reentrant=False, **kwargs)
    return module
