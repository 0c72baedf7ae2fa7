"""`save`."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from tshim import Tensor
from tshim._core.tensor import sharding_of
from tshim._parallel.sharding import moves
from tshim.distributed.checkpoint import _common
from tshim.distributed.checkpoint.default_planner import DefaultSavePlanner
from tshim.distributed.checkpoint.filesystem import FileSystemWriter
from tshim.distributed.checkpoint.metadata import Route, name_of


def _whole(value: Any) -> Any:
    return moves.gathered(value.detach()) if isinstance(value, Tensor) and sharding_of(value) is not None else value


def _items(state_dict: Mapping[str, Any], ranks: _common.Ranks) -> dict[Route, Any]:
    """All the ranks' values, on the first rank. Of several with one name, the lowest rank's counts."""
    own = {route: holder[key] for route, (holder, key) in _common.leaves(_common.expanded(state_dict))}
    if len(set(map(name_of, own))) < len(own):
        raise ValueError("duplicated flatten key: two values of the state have the same dotted name")
    first = set(ranks.exchange(list(own))[0])
    items, extra = {}, {}
    for route, value in own.items():
        value = _whole(value)
        if route not in first:
            extra[route] = value
        elif ranks.own == 0:
            items[route] = value
    for found in reversed(ranks.exchange(extra)):
        items.update(found)
    return items


def save(
    state_dict: Mapping[str, Any],
    *,
    checkpoint_id: Any = None,
    storage_writer: FileSystemWriter | None = None,
    planner: DefaultSavePlanner | None = None,
    process_group: Any = None,
    no_dist: bool = False,
    use_collectives: bool = True,
) -> None:
    """Write nested dicts of tensors, DTensors, stateful objects and plain values to the folder `checkpoint_id`.

    In a process group every rank calls this, and the first one writes.
    """
    if not use_collectives and not no_dist:
        warnings.warn("tshim does not implement use_collectives=False: every rank must call save", stacklevel=2)
    writer = _common.storage_for(FileSystemWriter, storage_writer, checkpoint_id)
    _common.require_exactly(DefaultSavePlanner, planner)
    ranks = _common.Ranks(process_group, no_dist)
    items = _items(state_dict, ranks)
    ranks.attempt("Saving", lambda: writer._write(items) if ranks.own == 0 else None)


def async_save(state_dict: Mapping[str, Any], **options: Any) -> Future[None]:
    """`save`, with its outcome in a future. The checkpoint is written before this returns."""
    future: Future[None] = Future()
    for name in ("async_checkpointer_type", "async_stager"):
        options.pop(name, None)
    try:
        save(state_dict, **options)
    except _common.CheckpointException as error:
        future.set_exception(error)
    else:
        future.set_result(None)
    return future


def save_state_dict(
    state_dict: Mapping[str, Any],
    storage_writer: FileSystemWriter,
    process_group: Any = None,
    coordinator_rank: int = 0,
    no_dist: bool = False,
    planner: DefaultSavePlanner | None = None,
) -> None:
    """The older form of `save`."""
    save(state_dict, storage_writer=storage_writer, planner=planner, process_group=process_group, no_dist=no_dist)
