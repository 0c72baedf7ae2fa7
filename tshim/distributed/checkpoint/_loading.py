"""`load`."""

from typing import Any

import tshim
from tshim import Tensor
from tshim.distributed.checkpoint import _common
from tshim.distributed.checkpoint.default_planner import DefaultLoadPlanner, _EmptyStateDictLoadPlanner
from tshim.distributed.checkpoint.filesystem import FileSystemReader
from tshim.distributed.checkpoint.metadata import name_of
from tshim.distributed.checkpoint.stateful import Stateful
from tshim.utils._pytree import tree_map_only


def _with_lists(value: Any, routes: set[Any], route: tuple[Any, ...] = ()) -> Any:
    """A dict that was built from positions was a list."""
    if route in routes:
        return value
    found = {key: _with_lists(item, routes, (*route, key)) for key, item in value.items()}
    return [found.get(n, {}) for n in range(max(found) + 1)] if set(map(type, found)) == {int} else found


def whole_state(reader: FileSystemReader) -> Any:
    """The nested state that was saved. Its tensors may be mapped from the file."""
    items, state = reader._items(), dict[Any, Any]()
    for route, read in items.items():
        holder = state
        for step in route[:-1]:
            holder = holder.setdefault(step, {})
        holder[route[-1]] = read()
    return _with_lists(state, set(items))


def _matched(state: dict[str, Any], reader: FileSystemReader, partial: bool) -> list[tuple[Any, Any, Any]]:
    """Each container and key of the state with its saved value. All is checked before anything is written."""
    saved = {name_of(route): read for route, read in reader._items().items()}
    found = []
    for route, (holder, key) in _common.leaves(state):
        name, target = name_of(route), holder[key]
        if name not in saved:
            if partial:
                continue
            raise RuntimeError(f"Missing key in checkpoint state_dict: {name}.")
        value = saved[name]()
        if isinstance(target, Tensor):
            if not isinstance(value, Tensor):
                raise ValueError(f"{name} is a tensor, but the checkpoint has a {type(value).__name__} for it")
            if value.shape != target.shape:
                raise ValueError(f"Size mismatch between saved {value.shape} and current: {target.shape} for {name}")
            if target.is_meta:
                raise RuntimeError(f"{name} is on the meta device: give it memory with to_empty() before loading")
        found.append((holder, key, value))
    return found


def load(
    state_dict: dict[str, Any],
    *,
    checkpoint_id: Any = None,
    storage_reader: FileSystemReader | None = None,
    planner: DefaultLoadPlanner | None = None,
    process_group: Any = None,
    no_dist: bool = False,
) -> None:
    """Fill in `state_dict` from the folder `checkpoint_id`. Tensors are written in place, and keep their sharding."""
    reader = _common.storage_for(FileSystemReader, storage_reader, checkpoint_id)
    _common.require_exactly(DefaultLoadPlanner, planner)
    state, partial = _common.expanded(state_dict), planner is not None and planner.allow_partial_load
    matched = _common.Ranks(process_group, no_dist).attempt("Loading", lambda: _matched(state, reader, partial))
    with tshim.no_grad():
        for holder, key, value in matched:
            # A copy, since the value is mapped from a file that may be overwritten.
            value = value.clone() if isinstance(value, Tensor) else value
            if isinstance(holder[key], Tensor):
                holder[key].copy_(value)
            else:
                holder[key] = value
    for key, value in state.items():
        if isinstance(state_dict[key], Stateful):
            state_dict[key].load_state_dict(value)
        else:
            state_dict[key] = value


def load_state_dict(
    state_dict: dict[str, Any],
    storage_reader: FileSystemReader,
    process_group: Any = None,
    coordinator_rank: int = 0,
    no_dist: bool = False,
    planner: DefaultLoadPlanner | _EmptyStateDictLoadPlanner | None = None,
) -> None:
    """The older form of `load`."""
    if not isinstance(planner, _EmptyStateDictLoadPlanner):
        load(state_dict, storage_reader=storage_reader, planner=planner, process_group=process_group, no_dist=no_dist)
    elif state_dict:
        raise AssertionError("this planner fills an empty state_dict")
    else:
        state_dict.update(tree_map_only(Tensor, Tensor.clone, whole_state(storage_reader)))


_load_state_dict = load_state_dict
