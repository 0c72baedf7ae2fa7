"""A script for `torchrun`: sharding over processes against training on the whole batch. It needs 2 or 4 of them."""

import sys

import tshim as torch
import tshim.distributed as dist
import tshim.distributed.checkpoint as dcp
import tshim.nn.functional as F
from tshim import nn
from tshim.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from tshim.distributed.fsdp import fully_shard
from tshim.distributed.tensor import DTensor, Partial, Shard, distribute_tensor
from tshim.distributed.tensor.experimental import implicit_replication
from tshim.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from tshim.testing import assert_close


def made():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 5))


def train(model, part=0, parts=1):
    optimizer, data = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5), torch.linspace(-1, 1, 64).view(8, 8)
    for _ in range(2):
        optimizer.zero_grad()
        F.cross_entropy(model(data.chunk(parts)[part]), (torch.arange(8) % 5).chunk(parts)[part]).backward()
        optimizer.step()
    return get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))


dist.init_process_group("gloo")
rank, size, expected = dist.get_rank(), dist.get_world_size(), train(made())
line, plan = dist.init_device_mesh("cpu", (size,)), {"0": ColwiseParallel(), "2": RowwiseParallel()}

uneven = distribute_tensor(torch.arange(5.0) + rank, line, [Shard(0)])
assert uneven.to_local().tolist() == [*map(torch.Tensor.tolist, torch.arange(5.0).chunk(size)), []][rank]
again = DTensor.from_local(uneven.to_local(), line, [Shard(0)], shape=(5,), stride=(1,))
assert again.full_tensor().tolist() == [0, 1, 2, 3, 4]
assert DTensor.from_local(torch.ones(2), line, [Partial()]).full_tensor().tolist() == [size] * 2
with implicit_replication():
    assert (torch.ones(1, 5) @ again).full_tensor().tolist() == [10]

model = fully_shard(made(), mesh=line)
assert_close(train(model, rank, size), expected)
assert [shard.data.shape for shard in model[0].weight.jax().addressable_shards] == [(8 // size, 8)]
grads = [each.grad.full_tensor().flatten() for each in model.parameters()]
assert_close(nn.utils.clip_grad_norm_(model.parameters(), 1.0).full_tensor(), torch.cat(grads).norm())
assert_close(train(parallelize_module(made(), line, plan)), expected)

grid = dist.init_device_mesh("cpu", (size // 2, 2), mesh_dim_names=("dp", "tp"))
assert_close(train(fully_shard(made(), mesh=grid), rank, size), expected)
both = fully_shard(parallelize_module(made(), grid["tp"], plan), mesh=grid["dp"])
assert_close(train(both, grid.get_local_rank("dp"), size // 2), expected)

dcp.save({"model": model, f"rank{rank}": rank}, checkpoint_id=sys.argv[1])
state = {"model": parallelize_module(made(), line, plan), f"rank{size - 1}": None}
dcp.load(state, checkpoint_id=sys.argv[1])
assert_close(state["model"][0].weight.full_tensor(), expected["0.weight"])
assert state[f"rank{size - 1}"] == size - 1
dist.destroy_process_group()
