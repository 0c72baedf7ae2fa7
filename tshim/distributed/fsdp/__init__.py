"""Fully sharded data parallelism: `fully_shard`. The older FullyShardedDataParallel wrapper is not implemented."""

from tshim._compat.placeholders import declare
from tshim.distributed.fsdp import wrap as wrap
from tshim.distributed.fsdp._fully_shard import FSDPModule, UnshardHandle, fully_shard, register_fsdp_forward_method
from tshim.distributed.fsdp._policies import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy
from tshim.distributed.fsdp.api import *  # noqa: F403
from tshim.distributed.fsdp.fully_sharded_data_parallel import FullyShardedDataParallel as FullyShardedDataParallel

__all__ = [
    "CPUOffloadPolicy",
    "FSDPModule",
    "MixedPrecisionPolicy",
    "OffloadPolicy",
    "UnshardHandle",
    "fully_shard",
    "register_fsdp_forward_method",
]

declare(
    __name__,
    "Use torch.distributed.fsdp.fully_shard.",
    {
        "": "DataParallelMeshDims share_comm_ctx",
        "_common_utils": "_FSDPState",
        "sharded_grad_scaler": "ShardedGradScaler",
    },
)
