"""The older wrapper, which is not implemented, and its options."""

from tshim._compat.placeholders import placeholder
from tshim.distributed.fsdp.api import *  # noqa: F403

FullyShardedDataParallel = placeholder(__name__, "FullyShardedDataParallel", "Use torch.distributed.fsdp.fully_shard.")
