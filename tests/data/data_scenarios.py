"""Datasets, samplers, collation and loaders, as PyTorch runs them."""

import collections
import random
import types

import numpy as np

from tests.recordings import outcome

Point = collections.namedtuple("Point", "x y")


def typed(value):
    """The recording keeps no container types, so spell them out."""
    if isinstance(value, collections.abc.Mapping):
        return [type(value).__name__, {key: typed(item) for key, item in value.items()}]
    if isinstance(value, (list, tuple, collections.deque)):
        return [type(value).__name__, *map(typed, value)]
    return value


def seeded(torch, seed=3):
    torch.manual_seed(seed)
    return torch.utils.data, torch.Generator().manual_seed(seed + 1)


def samplers(torch):
    data, own = seeded(torch)
    made = [
        data.RandomSampler(range(7)),
        data.RandomSampler(range(5), num_samples=12),
        data.RandomSampler(range(5), generator=own),
        data.RandomSampler(range(9), replacement=True, num_samples=40, generator=own),
        data.SubsetRandomSampler([10, 20, 30, 40]),
        data.WeightedRandomSampler([0.1, 3, 1, 0], 6),
        data.WeightedRandomSampler([0.1, 3, 1, 2], 3, replacement=False, generator=own),
        data.BatchSampler(data.SequentialSampler(range(7)), 3, False),
        data.BatchSampler(range(7), 3, True),
    ]
    for size, drop_last in ((7, False), (7, True), (1, False), (2, True), (6, True)):
        made += [data.DistributedSampler(range(size), 3, rank, seed=2, drop_last=drop_last) for rank in (0, 2)]
    made[-1].set_epoch(4)
    return [(len(each), list(each), list(each)) for each in made], torch.rand(1), torch.rand(1, generator=own)


def datasets(torch):
    data, own = seeded(torch)
    rows = data.TensorDataset(torch.arange(6).view(3, 2), torch.arange(3))
    joined, named = rows + data.Subset(rows, [2, 0]), data.StackDataset(a=range(3), b=rows)
    splits = [data.random_split(range(11), lengths, own) for lengths in ([4, 7], [0.3, 0.3, 0.4], [0.5, 0.5, 0])]
    return [
        typed([joined[index] for index in (0, 3, -1)]),
        (len(joined), joined.cumulative_sizes, outcome(joined.__getitem__, 5), outcome(joined.__getitem__, -6)),
        typed([named[1], named.__getitems__([2, 0]), data.StackDataset(range(3), "abc").__getitems__([1])]),
        data.Subset(rows, [2, 0])[[1, 0]],
        [[part.indices for part in split] for split in splits],
    ]


def collation(torch):
    data = torch.utils.data
    samples = [
        *(1, 1.5, True, "a", b"b", np.float32(2), np.int16(2), np.bool_(True), np.ones(2, np.uint8), np.array(3.0)),
        *((1, "s"), [1, [2.0]], Point(1, 2.0), {"a": 1, "b": ["x"]}, collections.OrderedDict(k=1), range(2)),
        *(collections.defaultdict(list, k=1), types.MappingProxyType({"k": np.ones(1)}), collections.deque([1, 2])),
        *(collections.UserDict(k=np.int8(1)), np.array(["s"]), np.str_("s"), None, {1}, 1j, torch.ones(2, 0), ()),
    ]
    mixed = [[1, 2.5], [[1], [1, 2]], [torch.ones(1), torch.ones(2)], [torch.ones(1), torch.ones(1).double()], []]
    last = torch.ones(2, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    return [
        [typed(outcome(data.default_collate, [each, each])) for each in samples],
        [typed(outcome(data.default_convert, each)) for each in samples],
        [outcome(data.default_collate, batch) for batch in mixed],
        [
            data.default_collate([each, each]).stride()
            for each in (last, last[0], last[:, :1, :1, :1], torch.ones(2, 3).T)
        ],
        data.default_collate([torch.ones(1, requires_grad=True)] * 2).requires_grad,
    ]


def loaders(torch):
    data, own = seeded(torch)
    rows = data.TensorDataset(torch.arange(14.0).view(7, 2), torch.arange(7))
    options = [
        {"batch_size": 3, "shuffle": True},
        {"batch_size": 3, "shuffle": True, "drop_last": True, "generator": own},
        {"batch_size": None},
        {"batch_sampler": [[0, -1], [3]]},
        {"batch_size": 2, "sampler": torch.tensor([4, 1, 2])},
        {"batch_size": 4, "collate_fn": len},
    ]
    made = [data.DataLoader(rows, **each) for each in options]
    made.append(data.DataLoader(data.Subset(data.Subset(rows, [6, 5, 1]), [2, 0]), 2))
    return [(len(each), each.batch_size, typed(list(each)), typed(list(each))) for each in made], torch.rand(1)


def streams(torch):
    data, _ = seeded(torch)

    class Count(data.IterableDataset):
        def __iter__(self):
            self.at = 0
            return self

        def __next__(self):
            self.at += 1
            if self.at > 5:
                raise StopIteration
            return self.at

        def __len__(self):
            return 5

    options = [{"batch_size": 2}, {"batch_size": 2, "drop_last": True}, {"batch_size": None}, {"batch_size": 5}]
    made = [data.DataLoader(Count(), **each) for each in options] + [data.DataLoader(Count() + Count(), 4)]
    return [(len(each), [batch for batch in each]) for each in made]


def refusals(torch):
    data = torch.utils.data

    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter([1])

    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    def batches(dataset, **options):
        return list(data.DataLoader(dataset, **options))

    options = [
        *({"num_workers": -1}, {"timeout": -1}, {"timeout": 1}, {"prefetch_factor": 2}, {"persistent_workers": True}),
        *({"batch_size": 0}, {"batch_size": True}, {"batch_size": 2.0}, {"drop_last": 1}),
        *({"batch_size": None, "drop_last": True}, {"sampler": [0], "shuffle": True}, {"sampler": [5]}),
        *({"batch_sampler": [[0]], "batch_size": 2}, {"multiprocessing_context": "spawn"}),
        *({"num_workers": 1, "multiprocessing_context": each} for each in ("nonsense", 3)),
        *({"num_workers": 1, "prefetch_factor": each} for each in (-1, 0)),
    ]
    calls = [
        lambda: batches([], shuffle=True),
        lambda: batches(data.Dataset(), sampler=[0]),
        lambda: batches(data.TensorDataset(torch.ones(2)), sampler=[2]),
        lambda: len(data.DataLoader(Stream())),
        lambda: setattr(data.DataLoader([1]), "batch_size", 2),
        lambda: data.TensorDataset(torch.ones(2), torch.ones(3)),
        lambda: data.ConcatDataset([]),
        lambda: data.ConcatDataset([Stream()]),
        lambda: list(iter(data.ChainDataset([[1]]))),
        lambda: data.StackDataset(),
        lambda: data.StackDataset([1], [1, 2]),
        lambda: data.StackDataset([1], b=[1]),
        lambda: batches(Doubled([5], [0])),
        lambda: data.random_split(range(3), [1, 1]),
        lambda: data.random_split(range(3), [1.5, -0.5]),
        lambda: data.RandomSampler([1], replacement=1),
        lambda: data.WeightedRandomSampler([[1.0]], 1),
        lambda: data.DistributedSampler([1], 2, 2),
        lambda: data.DistributedSampler([1]),
    ]
    return [
        [outcome(batches, [1, 2], **each) for each in options],
        [outcome(batches, Stream(), **each) for each in ({"shuffle": True}, {"sampler": [0]}, {"shuffle": False})],
        [outcome(call) for call in calls],
    ]


def worker_seeds(torch):
    data, own = seeded(torch)

    class Draws(data.Dataset):
        offset = 0

        def __len__(self):
            return 5

        def __getitem__(self, index):
            info = data.get_worker_info()
            draws = torch.randint(1000, ()).item(), random.randrange(1000), np.random.randint(1000)
            return index, info.id, info.num_workers, str(info.seed), self.offset, *draws

    def start(number):
        data.get_worker_info().dataset.offset += 10 + number

    made = [
        data.DataLoader(Draws(), 2, shuffle=True, num_workers=2, worker_init_fn=start),
        data.DataLoader(
            Draws(), None, True, num_workers=2, worker_init_fn=start, persistent_workers=True, generator=own
        ),
    ]
    return [(list(each), list(each)) for each in made], data.get_worker_info(), torch.rand(1)


def uneven_streams(torch):
    data, _ = seeded(torch)

    class Uneven(data.IterableDataset):
        def __iter__(self):
            number = data.get_worker_info().id
            return iter(range(100 * number, 100 * number + (7, 0, 3)[number]))

    kept = data.DataLoader(Uneven(), 2, num_workers=3, persistent_workers=True, prefetch_factor=1)
    return next(iter(kept)), list(kept), list(kept), list(data.DataLoader(Uneven(), 2, num_workers=3, drop_last=True))


def prefetch(torch):
    asked = []

    def order():
        for index in range(12):
            asked.append(index)
            yield index

    batches = iter(torch.utils.data.DataLoader(range(12), sampler=order(), num_workers=2, prefetch_factor=3))
    return [len(asked), *(len(asked) for _ in batches)]


def going_on_after_an_error(torch):
    batches = iter(torch.utils.data.DataLoader(range(4), num_workers=2, collate_fn=lambda rows: 6 // (rows[0] - 1)))
    return [outcome(next, batches) for _ in range(5)]


SCENARIOS = {
    each.__name__: each
    for each in (samplers, datasets, collation, loaders, streams, refusals)
    + (worker_seeds, uneven_streams, prefetch, going_on_after_an_error)
}
