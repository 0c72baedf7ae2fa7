"""What `fully_shard` keeps about a module."""

from tshim import nn
from tshim.distributed.fsdp._group import Group


def _get_module_state(module: nn.Module) -> Group | None:
    return getattr(module, "_fsdp_group", None)
