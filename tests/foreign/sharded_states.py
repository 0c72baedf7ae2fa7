"""States for the reader of sharded checkpoints. Under real PyTorch, running this file rewrites their fixtures."""

import os
import shutil
import tempfile
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from torch import distributed, nn
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh


def trained(steps):
    """A model and its optimizer, after steps on gradients that need no backward pass."""
    model = nn.Linear(3, 2)
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.5)
        parameter.grad = torch.arange(1.0, parameter.numel() + 1).view_as(parameter) if steps else None
    optimizer = torch.optim.Adam(model.parameters(), lr=0.125 if steps else 1.0)
    for _ in range(steps):
        optimizer.step()
    optimizer.zero_grad()
    return model, optimizer


def whole():
    return {
        "rows": torch.arange(20.0).view(5, 4),
        "tiles": torch.arange(24).view(4, 6).bfloat16(),
        "short": torch.tensor([7]),
    }


def others():
    plain = {"epoch": 3, "name": "run", "milestones": [1, 2.5, None], "betas": (0.5, torch.ones(2))}
    return plain | {"list": [torch.tensor(True), {"turned": torch.arange(6).view(2, 3).t()}], "empty": torch.ones(0, 2)}


def save_sharded(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    placements = {"rows": Shard(0), "tiles": Shard(1), "short": Shard(0)}
    state = {name: distribute_tensor(tensor, mesh, [placements[name]]) for name, tensor in whole().items()}
    state |= {"copied": distribute_tensor(torch.ones(2), mesh, [Replicate()]), f"rank{rank}": rank}
    dcp.save(state, checkpoint_id="sharded")
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.chdir(Path(__file__).parent / "fixtures")  # the metadata holds the path that it was given
    for folder in ("single", "sharded"):
        shutil.rmtree(folder, ignore_errors=True)
    dcp.save(
        dict(zip(("model", "optimizer"), get_state_dict(*trained(2)), strict=True)) | others(), checkpoint_id="single"
    )
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(save_sharded, (f"{scratch}/store",), 2, start_method="fork")
