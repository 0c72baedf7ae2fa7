"""The parts of `torch.distributed` that can be imported, and raise when they are used."""

import enum

from tshim._compat.placeholders import declare, submodule

declare(
    "tshim.distributed",
    "",
    {
        "": """ProcessGroupGloo all_gather_coalesced breakpoint register_rendezvous_handler rendezvous shrink_group
            split_group""",
        "autograd": "backward context get_gradients",
        "pipelining": "PipelineStage Schedule1F1B ScheduleGPipe SplitPoint pipeline",
        "rpc": "RRef TensorPipeRpcBackendOptions get_worker_info init_rpc remote rpc_async rpc_sync shutdown",
    },
)
vars(submodule("tshim.distributed", "rpc")).update(
    is_available=lambda: False, BackendType=enum.Enum("BackendType", "TENSORPIPE")
)
