"""DataPipes, as PyTorch runs them."""

import os
import tempfile
from pathlib import Path

from tests.recordings import outcome


def start(torch):
    torch.manual_seed(5)
    return torch.utils.data, torch.utils.data.datapipes.iter.IterableWrapper


def read(make):
    """A pipe's length, and two passes over it. Each may be the class of an error."""
    pipe = outcome(make)
    return pipe if isinstance(pipe, str) else [outcome(len, pipe), *(outcome(lambda: [*pipe]) for _ in range(2))]


def iter_pipes(torch):
    data, wrap = start(torch)
    numbers, rows, table = wrap(range(7)), wrap([(1, 2, 3), [4, 5, 6]]), wrap([{"a": 1, "b": 2}])
    makers = {
        "map": lambda: numbers.map(str),
        "column": lambda: rows.map(str, 1),
        "columns": lambda: rows.map(lambda a, b: a + b, (2, 0)),
        "appended": lambda: rows.map(str, 0, -1),
        "keyed": lambda: table.map(lambda a, b: a - b, ["a", "b"], "c"),
        "arity": lambda: rows.map(lambda a: a, (0, 1)),
        "output alone": lambda: rows.map(str, output_col=0),
        "not callable": lambda: rows.map(3),
        "filter": lambda: rows.filter(lambda x: x > 2, 1),
        "filter of ints": lambda: numbers.filter(lambda x: x % 2),
        "batch": lambda: numbers.batch(3).collate(),
        "whole batches": lambda: numbers.batch(3, True),
        "no batch": lambda: numbers.batch(0),
        **{f"unbatch {n}": lambda n=n: numbers.batch(2).batch(2).unbatch(n) for n in (-2, -1, 0, 1, 3)},
        "concat": lambda: numbers.concat(rows),
        "concat a list": lambda: numbers.concat([1]),
        "zip": lambda: numbers.zip(rows),
        "zip itself": lambda: numbers.zip(numbers),
        "mux": lambda: numbers.mux(rows),
        "groups": lambda: numbers.groupby(lambda x: x % 3, keep_key=True),
        "sized groups": lambda: numbers.groupby(lambda x: x % 2, group_size=3),
        "pushed out": lambda: numbers.groupby(lambda x: x % 3, buffer_size=4),
        "too small": lambda: numbers.groupby(lambda x: x % 3, buffer_size=3, group_size=2),
        "dropped": lambda: numbers.groupby(lambda x: x % 4, buffer_size=3, group_size=2, drop_remaining=True),
        "shuffle": lambda: numbers.shuffle(),
        "small buffer": lambda: numbers.shuffle(buffer_size=3).set_seed(1),
        "flat shuffle": lambda: numbers.batch(2).shuffle(unbatch_level=1),
        "shuffle off": lambda: numbers.shuffle().set_shuffle(False),
        "sampler": lambda: data.datapipes.iter.Sampler(numbers, data.RandomSampler),
        "shard": lambda: data.graph_settings.apply_sharding(numbers.sharding_filter(), 3, 1),
        "shard twice": lambda: data.graph_settings.apply_sharding(numbers.sharding_filter().sharding_filter(), 2, 0),
        "unknown": lambda: numbers.nonsense(),
    }
    return {name: read(make) for name, make in makers.items()}


def splitting(torch):
    _, wrap = start(torch)

    def branches(pipes):
        return [read(lambda pipe=pipe: pipe) for pipe in pipes]

    def stale(pipe):
        first = iter(pipe)
        return next(first), next(iter(pipe)), outcome(next, first)

    def numbers():
        return wrap(range(5))

    def parity(x):
        return x % 2 if x else None

    copies = [list(zip(*wrap([[1]]).fork(2, copy=how), strict=True)) for how in (None, "shallow")]
    return {
        "fork": branches(numbers().fork(2)),
        "in step": [*zip(*numbers().fork(3, buffer_size=1), strict=True)],
        "overflow": [outcome(lambda n=n: [*numbers().fork(2, buffer_size=n)[0]]) for n in (-1, 4, 5)],
        "copies": [pairs[0][0] is pairs[0][1] for pairs in copies],
        "demux": branches(numbers().demux(2, parity, drop_none=True)),
        "demux overflow": [outcome(lambda n=n: [*numbers().demux(2, lambda x: x % 2, False, n)[0]]) for n in (1, 2)],
        "demux of None": outcome(lambda: [*numbers().demux(2, parity)[0]]),
        "no branches": outcome(numbers().fork, 0),
        "stale": [stale(numbers()), stale(numbers().fork(2)[0])],
    }


def map_pipes(torch):
    data, _ = start(torch)
    wrap = data.datapipes.map.SequenceWrapper
    letters, numbers = wrap("abcde"), wrap(range(3))
    pipes = [letters.map(str.upper), letters.batch(2), letters.batch(2, True), letters.concat(numbers)]
    pipes += [letters.zip(numbers), letters.shuffle(), letters.shuffle(indices=[4, 0, 2]).set_seed(1)]
    return [read(lambda pipe=pipe: pipe) for pipe in pipes], list(data.DataLoader(numbers, 2, shuffle=True))


def files(torch):
    data, _ = start(torch)
    with tempfile.TemporaryDirectory() as root:
        Path(root, "sub").mkdir()
        for name, text in {"b.txt": "hello", "a.json": "[1]", "sub/c.cls": "7", "d.bin": "?"}.items():
            Path(root, name).write_text(text)
        lister = data.datapipes.iter.FileLister
        paths = [lister(root), lister(root, ["*.cls", "*.txt"], recursive=True), lister(os.path.join(root, "b.txt"))]
        pairs = [
            lister(root, "*.txt").open_files().read_from_stream(2),
            lister(root, recursive=True).open_files("b").routed_decode(data.datapipes.utils.decoder.basichandlers),
        ]
        return [
            [[os.path.relpath(path, root) for path in pipe] for pipe in paths],
            [[(os.path.basename(path), value) for path, value in pipe] for pipe in pairs],
            read(lambda: lister(root).open_files("w")),
            read(lambda: lister(os.path.join(root, "absent"))),
        ]


def own_pipes(torch):
    data, wrap = start(torch)

    class Twice(data.IterDataPipe[int]):
        def __init__(self, source):
            self.source, self.resets = source, 0

        def __iter__(self):
            for item in self.source:
                yield from (item, item)

        def reset(self):
            self.resets += 1

    data.functional_datapipe("twice")(Twice)
    try:
        pipe = wrap([1, 2]).twice()
        found = [[*pipe], [*pipe], pipe.resets, repr(pipe), outcome(data.functional_datapipe("twice"), Twice)]
    finally:
        del data.IterDataPipe.functions["twice"]
    with data.guaranteed_datapipes_determinism():
        found.append(outcome(data.non_deterministic(Twice), [1]))
    graph = data.graph.traverse_dps(wrap([1]).map(str).zip(wrap([3]).shuffle()))
    return found, [type(each).__name__ for each in data.graph_settings.get_all_graph_pipes(graph)]


def in_loaders(torch):
    data, wrap = start(torch)

    def pipe():
        return wrap(range(9)).shuffle().zip(wrap(range(9)).shuffle(buffer_size=2)).sharding_filter()

    options = [{}, {"shuffle": False}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
    made = [data.DataLoader(pipe(), 3, **each) for each in options] + [data.DataLoader(wrap(range(5)), 5, True)]
    return [([*each], [*each]) for each in made], torch.rand(1)


SCENARIOS = {each.__name__: each for each in (iter_pipes, splitting, map_pipes, files, own_pipes, in_loaders)}
