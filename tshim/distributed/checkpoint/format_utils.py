"""Between a checkpoint's folder and a file of `torch.save`."""

import os

import tshim
from tshim.distributed.checkpoint._loading import _load_state_dict as _load_state_dict
from tshim.distributed.checkpoint._loading import whole_state
from tshim.distributed.checkpoint._saving import save
from tshim.distributed.checkpoint.default_planner import _EmptyStateDictLoadPlanner as _EmptyStateDictLoadPlanner
from tshim.distributed.checkpoint.filesystem import FileSystemReader

__all__ = ["dcp_to_torch_save", "torch_save_to_dcp"]


def dcp_to_torch_save(dcp_checkpoint_dir: str | os.PathLike[str], torch_save_path: str | os.PathLike[str]) -> None:
    """Write a checkpoint's nested state to one file, which PyTorch reads too."""
    tshim.save(whole_state(FileSystemReader(dcp_checkpoint_dir)), torch_save_path)


def torch_save_to_dcp(torch_save_path: str | os.PathLike[str], dcp_checkpoint_dir: str | os.PathLike[str]) -> None:
    """Write a saved dict as a checkpoint. The file is unpickled without restriction."""
    save(tshim.load(torch_save_path, weights_only=False), checkpoint_id=dcp_checkpoint_dir, no_dist=True)
