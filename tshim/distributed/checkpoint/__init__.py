"""Saving sharded state, and loading it on any mesh.

`load`, `format_utils.dcp_to_torch_save` and `FileSystemReader.read_metadata` also read PyTorch's folders. The index and
every value are read as with `weights_only=True`, so a value of another class needs `safe_globals`. The index may have
1 GiB, and keys 64 deep. It can name only files in its folder, and its chunks must fill each tensor exactly.
"""

from tshim._compat.placeholders import declare
from tshim.distributed.checkpoint._loading import load, load_state_dict
from tshim.distributed.checkpoint._saving import async_save, save, save_state_dict
from tshim.distributed.checkpoint.api import CheckpointException
from tshim.distributed.checkpoint.default_planner import DefaultLoadPlanner, DefaultSavePlanner
from tshim.distributed.checkpoint.filesystem import FileSystemReader, FileSystemWriter
from tshim.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    TensorStorageMetadata,
)

__all__ = [
    "BytesStorageMetadata",
    "CheckpointException",
    "ChunkStorageMetadata",
    "DefaultLoadPlanner",
    "DefaultSavePlanner",
    "FileSystemReader",
    "FileSystemWriter",
    "Metadata",
    "TensorStorageMetadata",
    "async_save",
    "load",
    "load_state_dict",
    "save",
    "save_state_dict",
]

_HUGGING_FACE = "HuggingFaceStorageReader HuggingFaceStorageWriter"
declare(
    __name__,
    "Use torch.distributed.checkpoint.save and load with a folder.",
    {
        "": f"""LoadPlan LoadPlanner SavePlan SavePlanner StorageReader StorageWriter
            load_sharded_optimizer_state_dict {_HUGGING_FACE}""",
        "_consolidate_hf_safetensors": "consolidate_safetensors_files",
        "hf_storage": _HUGGING_FACE,
        "planner": "LoadPlan LoadPlanner SavePlan SavePlanner",
        "storage": "StorageReader StorageWriter",
        "optimizer": "load_sharded_optimizer_state_dict",
    },
)
