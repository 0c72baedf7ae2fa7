"""What each of three processes sees. All run in one launch, whose results are recorded rank by rank."""

import copy
import datetime
import functools
import io
import json
import os
import socket
import sys
import tempfile
from pathlib import Path

from tests import recordings
from tests.recordings import outcome

SIZE = 3
PARTS = {}


def part(function):
    PARTS[function.__name__] = function
    return function


def after(tensor, collective, *args, **kwargs):
    collective(tensor, *args, **kwargs)
    return tensor


@part
def queries(torch, dist, rank):
    world = dist.group.WORLD
    return [
        [dist.get_rank(), dist.get_world_size(), str(dist.get_backend()), dist.get_backend_config()],
        [world.rank(), world.size(), dist.get_process_group_ranks(world), dist.Backend("GLOO")],
        [repr(dist.ReduceOp.MAX), str(dist.ReduceOp.SUM), dist.is_initialized(), dist.is_nccl_available()],
        outcome(dist.init_process_group, "gloo"),
    ]


@part
def reductions(torch, dist, rank):
    ops, found = dist.ReduceOp, {}
    for name in "SUM AVG PRODUCT MIN MAX".split():
        found[name] = after(torch.tensor([1.5, -2.0, 0.25]) * (rank + 1), dist.all_reduce, getattr(ops, name))
    for name in "BAND BOR BXOR PRODUCT".split():
        found[f"int {name}"] = after(torch.tensor([7, 1 << 40, -3]) + rank, dist.all_reduce, getattr(ops, name))
    for name in "float64 float16 bfloat16 int8 uint8 int32 int64 complex64".split():
        found[name] = after(torch.tensor([100, 2 + rank]).to(getattr(torch, name)), dist.all_reduce)
    for name in ("SUM", "MIN"):
        found[f"bool {name}"] = after(torch.tensor([rank == 1, True, False]), dist.all_reduce, getattr(ops, name)) != 0
    found["0-d"], found["empty"] = after(torch.tensor(rank), dist.all_reduce), after(torch.ones(0), dist.all_reduce)
    found["transposed"] = after((torch.arange(6.0) + rank).view(2, 3).t(), dist.all_reduce)
    leaf = after(torch.ones(2, requires_grad=True), dist.all_reduce)
    found["leaf"] = leaf, leaf.is_leaf
    reduced = after(torch.ones(2) * rank, dist.reduce, 1)
    found["reduce"] = reduced if rank == 1 else None
    large = after(torch.arange(100_003) * (rank + 1), dist.all_reduce)
    found["large"] = bool((large == torch.arange(100_003) * 6).all())
    return found


@part
def movement(torch, dist, rank):
    own, blanks = torch.tensor([[rank, -0.5], [float("inf"), rank * 2]]), lambda: list(torch.zeros(SIZE, 2, 2))
    found = {"broadcast": [after(own.clone().to(t), dist.broadcast, 2) for t in (torch.float16, torch.complex64)]}
    found["bool"] = after(torch.tensor([rank == 1, rank != 1]), dist.broadcast, group_src=1)
    found["all_gather"] = after(blanks(), dist.all_gather, own.t())
    found["into"] = after(torch.zeros(6, 2), dist.all_gather_into_tensor, own)
    dist.gather(own, gathered := blanks() if rank == 1 else None, dst=1)
    found["gather"] = gathered
    found["scatter"] = after(torch.zeros(2), dist.scatter, list(torch.arange(6.0).view(3, 2)) if rank == 2 else None, 2)
    ramp = torch.arange(6.0) + 10 * rank
    found["reduce_scatter"] = after(torch.zeros(2), dist.reduce_scatter, list(ramp.chunk(3)))
    found["its max"] = after(torch.zeros(2), dist.reduce_scatter_tensor, ramp, dist.ReduceOp.MAX)
    found["all_to_all_single"] = after(torch.zeros(6), dist.all_to_all_single, ramp)
    sizes = [[1, 2, 3], [0, 6, 0], [4, 1, 1]]
    column = [row[rank] for row in sizes]
    found["uneven"] = after(torch.zeros(sum(column)), dist.all_to_all_single, ramp, column, sizes[rank])
    found["all_to_all"] = after(list(torch.zeros(3, 2)), dist.all_to_all, list(ramp.chunk(3)))
    return found


@part
def objects(torch, dist, rank):
    own = {"rank": rank, "text": "x" * 100 * rank, "ones": torch.ones(rank)}
    dist.gather_object(rank * [rank], gathered := [None] * SIZE if rank == 0 else None)
    found = [after([None] * SIZE, dist.all_gather_object, own), gathered]
    found.append(after(["a" * rank, rank], dist.broadcast_object_list, src=2))
    found.append(after([None], dist.scatter_object_list, ["p", ("q",), 3] if rank == 1 else None, src=1))
    if rank == 2:
        dist.send_object_list([own, None], dst=0)
    return [*found, after([0, 0], dist.recv_object_list, src=2) if rank == 0 else None]


@part
def messages(torch, dist, rank):
    following, previous, found = (rank + 1) % SIZE, (rank - 1) % SIZE, []
    first, second, third = torch.zeros(2), torch.zeros(1, dtype=torch.int64), torch.zeros(2)
    works = [dist.isend(torch.tensor([rank]), following, tag=7), dist.isend(torch.ones(2) * rank, following)]
    works += [dist.irecv(first, previous), dist.irecv(second, previous, tag=7)]
    batch = [
        dist.P2POp(dist.irecv, third, following, tag=1),
        dist.P2POp(dist.isend, torch.ones(2) + rank, previous, tag=1),
    ]
    for work in works + dist.batch_isend_irecv(batch):
        work.wait()
    if rank == 0:
        found = sorted((dist.recv(room := torch.zeros(1), tag=3), room.item()) for _ in range(2))
    else:
        dist.send(torch.tensor([rank * 1.5]), 0, tag=3)
    dist.monitored_barrier()
    return first, second, third, found


@part
def handles(torch, dist, rank):
    tensors = [torch.ones(2) * n for n in range(3)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    # The first rank goes on to send, which the second waits for before it joins in.
    late = torch.ones(1)
    if rank == 1:
        dist.recv(torch.zeros(1), 0)
    work = dist.all_reduce(late, async_op=True)
    if rank == 0:
        dist.send(torch.ones(1), 1)
    doubled = work.get_future().then(lambda done: done.value()[0] * 2).wait()
    waited = [(each.wait(), each.is_completed()) for each in works]
    return tensors, doubled, waited, dist.barrier(async_op=True).wait(), dist.barrier()


@part
def subgroups(torch, dist, rank):
    ends, alone = dist.new_group([2, 0]), dist.new_group([1])
    own, _ = dist.new_subgroups_by_enumeration([[0], [1, 2]])
    found = [dist.get_rank(ends), dist.get_world_size(ends), ends == dist.GroupMember.NON_GROUP_MEMBER]
    found += [after(torch.tensor([rank + 1.0]), dist.all_reduce, group=each) for each in (ends, alone, own)]
    if rank != 1:
        found += [
            after(torch.tensor([rank]), dist.broadcast, 2, ends),
            after([0, 0], dist.all_gather_object, rank, ends),
        ]
        found += [dist.get_global_rank(ends, 1), dist.get_group_rank(ends, 2), outcome(dist.get_group_rank, ends, 1)]
    dist.barrier()
    dist.destroy_process_group(ends)
    return found


@part
def bad_calls(torch, dist, rank):
    x = torch.ones(2)
    calls = [
        lambda: dist.all_reduce([x]),
        lambda: dist.all_reduce(x, dist.ReduceOp.BAND),
        lambda: dist.all_reduce(x * 1j, dist.ReduceOp.MAX),
        lambda: dist.all_gather([x], x),
        lambda: dist.all_gather([x.long()] * SIZE, x),
        lambda: dist.all_gather_into_tensor(torch.ones(5), x),
        lambda: dist.all_to_all_single(x, x),
        lambda: dist.broadcast(x),
        lambda: dist.gather(x, None, dst=rank),
        lambda: dist.send(x, rank),
        lambda: dist.new_group([0, 5]),
        lambda: dist.new_subgroups(2),
        lambda: dist.P2POp(dist.send, x, 0),
    ]
    return list(map(outcome, calls)), x


@part
def gradients(torch, dist, rank):
    functional = __import__(f"{torch.__name__}.distributed.nn.functional", fromlist=["all_gather"])
    calls = {
        "all_reduce": functional.all_reduce,
        "broadcast": lambda x: functional.broadcast(x, 1),
        "all_gather": lambda x: torch.cat(functional.all_gather(x)[:2]),
        "reduce_scatter": lambda x: functional.reduce_scatter(torch.empty(1), list(x.chunk(3))),
        "scatter": lambda x: functional.scatter(list(x.chunk(3)), 2),
        "all_to_all_single": lambda x: functional.all_to_all_single(torch.empty(3), x),
    }
    found = {}
    for name, call in calls.items():
        x = (torch.arange(3.0) + rank).requires_grad_()
        y = call(x)
        y.backward((torch.arange(len(y)) + 1.0) * (rank + 1))
        found[name] = y, x.grad
    return found


def network(torch, rank, normalise=False):
    torch.manual_seed(rank)
    nn = torch.nn
    return nn.Sequential(
        nn.Linear(3, 3, bias=False), nn.BatchNorm1d(3) if normalise else nn.Identity(), nn.Linear(3, 3)
    )


def train(torch, model, steps=2, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(4, 3)).square().mean().backward()
        optimizer.step()
    return model.state_dict()


@part
def data_parallel(torch, dist, rank):
    parallel = torch.nn.parallel.DistributedDataParallel
    model = parallel(network(torch, rank, normalise=True), bucket_cap_mb=1e-5)
    found = {"trained": copy.deepcopy(train(torch, model))}
    model.zero_grad()
    with model.no_sync():
        model(torch.randn(4, 3)).square().mean().backward()
    found["own"] = model.module[2].bias.grad.clone()
    (model(torch.randn(4, 3)) + model(torch.randn(4, 3))).square().mean().backward()
    found["added"] = model.module[2].bias.grad
    torch.save(model, file := io.BytesIO())
    found["loaded"] = train(torch, torch.load(io.BytesIO(file.getvalue()), weights_only=False))
    found["own buffers"] = train(torch, parallel(network(torch, rank, normalise=True), broadcast_buffers=False))
    found["refused"] = outcome(parallel, torch.nn.ReLU()), outcome(parallel, network(torch, rank), device_ids=[0])
    return found


@part
def unused_parameters(torch, dist, rank):
    class Branches(torch.nn.ModuleList):
        def forward(self, x, number):
            return self[number](x)

    def wrapped(**options):
        torch.manual_seed(rank)
        return torch.nn.parallel.DistributedDataParallel(Branches(torch.nn.Linear(3, 3) for _ in range(3)), **options)

    lenient, strict = wrapped(find_unused_parameters=True), wrapped()
    with lenient.no_sync():
        lenient(torch.randn(4, 3), 0).square().mean().backward()
    lenient(torch.randn(4, 3), rank % 2).square().mean().backward()
    strict(torch.randn(4, 3), 0).square().mean().backward()
    return [each.grad for each in lenient.parameters()], outcome(strict, torch.randn(4, 3), 0)


@part
def hooks(torch, dist, rank):
    standard = __import__(f"{torch.__name__}.distributed.algorithms.ddp_comm_hooks.default_hooks", fromlist=["_"])
    seen, found = [], []

    def summing(state, bucket):
        state.append([bucket.index(), bucket.is_last(), len(bucket.buffer()), len(bucket.gradients())])
        return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])

    for state, hook in ((seen, summing), (None, standard.allreduce_hook), (None, standard.fp16_compress_hook)):
        model = torch.nn.parallel.DistributedDataParallel(network(torch, rank))
        model.register_comm_hook(state, hook)
        model(torch.randn(4, 3)).square().mean().backward()
        found.append(model.module[2].bias.grad)
    assert found[2].dtype is torch.float32 and torch.equal(found[2], found[2].half().float())
    return found[:2], found[2].half(), seen, outcome(model.register_comm_hook, None, summing)


@part
def uneven_inputs(torch, dist, rank):
    found = []
    for divide in (True, False):
        model = torch.nn.parallel.DistributedDataParallel(network(torch, rank, normalise=True))
        with model.join(divide_by_initial_world_size=divide):
            train(torch, model, steps=[1, 3, 2][rank])
        found.append(model.state_dict())

    def strictly():
        with model.join(throw_on_early_termination=True):
            train(torch, model, steps=rank + 1)

    return found, outcome(strictly)


@part
def divided_optimizer(torch, dist, rank):
    divided = __import__(f"{torch.__name__}.distributed.optim", fromlist=["_"]).ZeroRedundancyOptimizer
    model = torch.nn.parallel.DistributedDataParallel(network(torch, rank))
    optimizer, fresh = (divided(model.parameters(), torch.optim.SGD, lr=lr, momentum=0.9) for lr in (0.1, 9.0))
    train(torch, model, optimizer=optimizer)
    optimizer.consolidate_state_dict()
    saved = after([optimizer.state_dict() if rank == 0 else None], dist.broadcast_object_list)[0]
    found = copy.deepcopy(saved["state"]), len(optimizer.optim.state)
    fresh.load_state_dict(saved)
    return found, train(torch, model, optimizer=fresh)


def _exercise(store):
    store.set("a/b", "one")
    store.set("a", b"")
    found = [store.get("a/b"), store.add("n", 2), store.add("n", -5), store.get("n"), store.check(["a", "none"])]
    found += [store.compare_set(*each) for each in (("a/b", "two", "x"), ("a/b", "one", "y"), ("new", "", "z"))]
    store.append("new", "!")
    found += [store.delete_key("a"), store.multi_get(["a/b", "new"]), store.check(["a"])]
    return found


@part
def stores(torch, dist, rank):
    served = dist.TCPStore("127.0.0.1", 0, is_master=True) if rank == 0 else None
    port = after([served and served.port], dist.broadcast_object_list)[0]
    shared = served or dist.TCPStore("127.0.0.1", port)
    tickets = after([None] * SIZE, dist.all_gather_object, [shared.add("ticket", 1) for _ in range(5)])
    with tempfile.TemporaryDirectory() as folder:
        kinds = dist.PrefixStore(f"rank{rank}", shared), dist.HashStore(), dist.FileStore(f"{folder}/store", 1)
        found = [sorted(sum(tickets, [])), *map(_exercise, kinds)]
        del kinds
    found.append(outcome(shared.wait, ["never"], datetime.timedelta(seconds=0.05)))
    found.append(outcome(dist.TCPStore, "127.0.0.1", port, is_master=True))
    dist.barrier()
    return found


@part
def starting_again(torch, dist, rank):
    """Comes last: it leaves no group."""
    folder = os.environ["SCENARIO_FOLDER"]
    found, store = [], dist.FileStore(f"{folder}/store", SIZE)
    for options in ({"store": store}, {"init_method": f"file://{folder}/meeting"}):
        dist.barrier()
        dist.destroy_process_group()
        found += [dist.is_initialized(), outcome(dist.get_rank), dist.group.WORLD]
        dist.init_process_group(rank=SIZE - 1 - rank, world_size=SIZE, **options)
        found += [after(torch.tensor([rank]), dist.broadcast, 0), str(dist.get_backend())]
    dist.barrier()
    dist.destroy_process_group()
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _rank(rank, library, port, folder):
    torch, os.environ["SCENARIO_FOLDER"] = __import__(library), folder
    dist, early = torch.distributed, torch.arange(40_000.0).sin()
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", datetime.timedelta(minutes=5), SIZE, rank)
    assert torch.equal(after(early.clone(), dist.broadcast, 1), early)
    found = {
        name: recordings.observe(torch, functools.partial(each, dist=dist, rank=rank)) for name, each in PARTS.items()
    }
    Path(folder, f"{rank}.json").write_text(json.dumps(found))


@functools.cache
def _launch(library):
    with tempfile.TemporaryDirectory() as folder:
        sys.modules[library].multiprocessing.spawn(_rank, (library, free_port(), folder), SIZE)
        return [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(SIZE)]


SCENARIOS = {name: lambda torch, name=name: [each[name] for each in _launch(torch.__spec__.name)] for name in PARTS}
