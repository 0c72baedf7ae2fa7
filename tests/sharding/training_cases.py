"""A GPT on eight devices against the same GPT on one."""

import collections
import functools
from pathlib import Path

import jax
import pytest

import tshim as torch
import tshim.distributed.checkpoint as dcp
import tshim.nn.functional as F
from tshim import nn
from tshim.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from tshim.distributed.device_mesh import init_device_mesh
from tshim.distributed.fsdp import fully_shard
from tshim.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from tshim.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, SequenceParallel, parallelize_module
from tshim.testing import assert_close

SYMBOLS, WIDTH, LENGTH, STEPS = 65, 32, 8, 5
compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **details: compilations.append(event) if "jaxpr_to_mlir" in event else None
)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.merge, self.up, self.down = (nn.Linear(WIDTH, WIDTH) for _ in range(6))

    def forward(self, x):
        normed = self.norm(x)
        heads = [layer(normed).unflatten(-1, (8, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value)]
        x = x + self.merge(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(x)))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.symbols, self.blocks = nn.Embedding(SYMBOLS, WIDTH), nn.Sequential(Block())
        self.head = nn.Linear(WIDTH, SYMBOLS, bias=False)
        self.symbols.weight = self.head.weight

    def forward(self, ids):
        return self.head(self.blocks(self.symbols(ids)))


def fully_sharded(model, mesh=None):
    for module in (*model.blocks, model):
        fully_shard(module, mesh=mesh)
    return model


def tensor_parallel(model, mesh=None):
    plan = {f"blocks.*.{name}": ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {f"blocks.*.{name}": RowwiseParallel() for name in ("merge", "down")}
    plan |= {"symbols": RowwiseParallel(input_layouts=Replicate()), "head": ColwiseParallel(output_layouts=Replicate())}
    return parallelize_module(model, mesh or init_device_mesh("cpu", (8,)), plan)


def two_dimensional(model):
    mesh = init_device_mesh("cpu", (2, 4), mesh_dim_names=("dp", "tp"))
    parallelize_module(model, mesh["tp"], {"blocks.*.norm": SequenceParallel()})
    return fully_sharded(tensor_parallel(model, mesh["tp"]), mesh["dp"])


def made(distribute):
    torch.manual_seed(0)
    model = distribute(GPT())
    # A key's bias has no gradient but rounding, which a small `eps` would magnify.
    return model, torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-4)


def stepper(model, optimizer, compiled=False):
    def step(ids):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    run = torch.compile(step, fullgraph=True) if compiled else step
    return lambda n: run(torch.randint(SYMBOLS, (8, LENGTH + 1), generator=torch.Generator().manual_seed(n))).item()


@functools.cache
def on_one_device():
    return list(map(stepper(*made(lambda model: model)), range(STEPS)))


def shares(tensors):
    """The fraction of these tensors' bytes that each device holds."""
    held = collections.Counter()
    for tensor in tensors:
        for shard in tensor.jax().addressable_shards:
            held[shard.device] += shard.data.nbytes
    return [count / sum(tensor.nbytes for tensor in tensors) for count in held.values()]


def moments(optimizer):
    return [state[name] for state in optimizer.state.values() for name in ("exp_avg", "exp_avg_sq")]


def losses_of(step, numbers):
    """The last step must compile nothing."""
    losses, before = list(map(step, numbers[:-1])), len(compilations)
    losses.append(step(numbers[-1]))
    assert len(compilations) == before > 0
    return losses


@pytest.mark.parametrize("distribute", [nn.DataParallel, fully_sharded, tensor_parallel, two_dimensional])
def test_training_gives_the_losses_of_one_device(distribute):
    model, optimizer = made(distribute)
    for compiled, numbers in ((False, range(3)), (True, range(3, STEPS))):
        losses = losses_of(stepper(model, optimizer, compiled), numbers)
        assert losses == pytest.approx([on_one_device()[n] for n in numbers], rel=1e-5)
        check_sharding(distribute, model, optimizer)


def test_an_eager_step_is_fused(monkeypatch):
    monkeypatch.setattr("tshim._execute.fusion.COMPILE_AT", 1)
    monkeypatch.setattr("tshim._execute.fusion.FUSE_AT", 1)
    model, optimizer = made(two_dimensional)
    step = stepper(model, optimizer)
    losses, before = list(map(step, range(STEPS - 1))), torch.stats().programs_run
    losses.append(step(STEPS - 1))
    assert torch.stats().programs_run - before <= 4
    assert losses == pytest.approx(on_one_device(), rel=1e-5)
    check_sharding(two_dimensional, model, optimizer)


def check_sharding(distribute, model, optimizer):
    if distribute is nn.DataParallel:
        assert shares([model(torch.zeros(8, LENGTH, dtype=torch.long))]) == [1 / 8] * 8
        return
    assert model.symbols.weight is model.head.weight
    for parameter in model.parameters():
        others = [parameter.grad, optimizer.state[parameter]["exp_avg"], optimizer.state[parameter]["exp_avg_sq"]]
        if isinstance(parameter, DTensor):
            assert len({(each.placements, each.jax().sharding) for each in (parameter, *others)}) == 1
        else:
            assert not any(isinstance(other, DTensor) for other in others)
    if distribute is fully_sharded:
        assert model.head.weight.placements == (Shard(0),)
        for tensors in (list(model.parameters()), [each.grad for each in model.parameters()], moments(optimizer)):
            assert shares(tensors) == [1 / 8] * 8
    else:
        assert shares([model.blocks[0].query.weight, model.blocks[0].down.weight]) == [1 / 8] * 8


def test_a_checkpoint_loads_on_another_mesh(tmp_path):
    model, optimizer = made(fully_sharded)
    step = stepper(model, optimizer)
    step(0), step(1)
    saved = [tensor.full_tensor() for tensor in (*model.parameters(), *moments(optimizer))]
    torch.save([model.state_dict(), optimizer.state_dict()], tmp_path / "whole.pt")
    dcp.save(dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True)), checkpoint_id=tmp_path)

    def from_file(model, optimizer):
        for target, state in zip((model, optimizer), torch.load(tmp_path / "whole.pt"), strict=True):
            target.load_state_dict(state)

    def from_folder(model, optimizer):
        state = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))
        dcp.load(state, checkpoint_id=tmp_path)
        set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])

    for load in (from_file, from_folder):
        model, optimizer = made(functools.partial(fully_sharded, mesh=init_device_mesh("cpu", (2,))))
        load(model, optimizer)
        assert shares([*model.parameters(), *moments(optimizer)]) == [1 / 2] * 2
        assert_close(
            [tensor.full_tensor() for tensor in (*model.parameters(), *moments(optimizer))], saved, rtol=0, atol=0
        )
        assert {state["step"].item() for state in optimizer.state.values()} == {2}


def test_a_checkpoint_of_pytorchs_two_ranks_loads_on_eight_devices():
    mesh = init_device_mesh("cpu", (4, 2))
    state = {"tiles": distribute_tensor(torch.zeros(4, 6), mesh, [Shard(0), Shard(1)])}
    dcp.load(state, checkpoint_id=Path(__file__).parents[1] / "foreign" / "fixtures" / "sharded")
    assert shares(state.values()) == [1 / 8] * 8
    assert_close(state["tiles"].full_tensor(), torch.arange(24.0).view(4, 6))
