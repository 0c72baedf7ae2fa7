"""Setting the sharding and shuffling of every pipe in a graph."""

import inspect
import warnings
from typing import Any

from tshim._core.generator import Generator
from tshim.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe
from tshim.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES
from tshim.utils.data.graph import DataPipeGraph, traverse_dps
from tshim.utils.data.sampler import draw_seed

__all__ = ["apply_random_seed", "apply_sharding", "apply_shuffle_seed", "apply_shuffle_settings", "get_all_graph_pipes"]


def get_all_graph_pipes(graph: DataPipeGraph) -> list[Any]:
    """Each pipe once, before its sources."""
    found: dict[int, Any] = {}

    def visit(level: DataPipeGraph) -> None:
        for key, (pipe, sources) in level.items():
            if key not in found:
                found[key] = pipe
                visit(sources)

    visit(graph)
    return list(found.values())


def _has(pipe: Any, *methods: str) -> bool:
    return all(inspect.ismethod(getattr(pipe, name, None)) for name in methods)


def apply_sharding(
    datapipe: Any,
    num_of_instances: int,
    instance_id: int,
    sharding_group: SHARDING_PRIORITIES = SHARDING_PRIORITIES.DEFAULT,
) -> Any:
    """Tell each pipe with an `apply_sharding` method which shard to keep. No path may have two of them."""

    def visit(level: DataPipeGraph, sharded_by: Any) -> None:
        for pipe, sources in level.values():
            shards = _has(pipe, "apply_sharding")
            if shards and sharded_by is not None:
                raise RuntimeError(f"Sharding twice on a single pipeline would lose data: {pipe} feeds {sharded_by}")
            if shards:
                takes_group = len(inspect.signature(pipe.apply_sharding).parameters) > 2
                options = {"sharding_group": sharding_group} if takes_group else {}
                pipe.apply_sharding(num_of_instances, instance_id, **options)
            visit(sources, pipe if shards else sharded_by)

    visit(traverse_dps(datapipe), None)
    return datapipe


def shufflers_of(datapipe: Any) -> list[Any]:
    return [pipe for pipe in get_all_graph_pipes(traverse_dps(datapipe)) if _has(pipe, "set_shuffle", "set_seed")]


def apply_shuffle_settings(datapipe: Any, shuffle: bool | None = None) -> Any:
    """Switch every shuffler on or off. If one is wanted and there is none, it is added at the end."""
    if shuffle is None:
        return datapipe
    if shuffle and not shufflers_of(datapipe):
        warnings.warn("`shuffle=True` was set for a pipe with no Shuffler, so one is added at its end", stacklevel=2)
        datapipe = datapipe.shuffle()
    for shuffler in shufflers_of(datapipe):
        shuffler.set_shuffle(shuffle)
    return datapipe


def apply_random_seed(datapipe: Any, rng: Generator) -> Any:
    """Give each pipe with a `set_seed` method a seed of its own, drawn from `rng`."""
    for pipe in get_all_graph_pipes(traverse_dps(datapipe)):
        if _has(pipe, "set_seed"):
            pipe.set_seed(draw_seed(rng))
    return datapipe


def apply_shuffle_seed(datapipe: Any, rng: Generator) -> Any:
    """The deprecated name of `apply_random_seed`."""
    warnings.warn("`apply_shuffle_seed` is deprecated: use `apply_random_seed`", FutureWarning, stacklevel=2)
    return apply_random_seed(datapipe, rng)


def seed_for_epoch(dataset: Any, shared_seed: int | None) -> None:
    """Every worker and rank shuffles alike, so that their shards do not overlap."""
    if shared_seed is not None:
        apply_random_seed(dataset, Generator().manual_seed(shared_seed))


def shard_if_pipe(dataset: Any, count: int, index: int) -> None:
    if isinstance(dataset, (IterDataPipe, MapDataPipe)):
        apply_sharding(dataset, count, index)
