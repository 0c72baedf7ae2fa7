"""The graph that DataPipes form by holding one another."""

import collections
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from tshim.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe

__all__ = ["traverse", "traverse_dps"]

DataPipe = IterDataPipe | MapDataPipe
# By each pipe's id: the pipe, and the graph of its sources.
DataPipeGraph = dict[int, tuple[Any, Any]]

_CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque)
_PIPES = (IterDataPipe, MapDataPipe)


def _pipes_in(value: Any, seen: set[int], in_objects: bool) -> Iterator[Any]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, _PIPES):
        yield value
    elif isinstance(value, _CONTAINERS):
        items = list(value.values() if isinstance(value, dict) else value)
        # A container may be all of the data, so its types are looked at before its items.
        if in_objects or any(issubclass(cls, _PIPES + _CONTAINERS) for cls in set(map(type, items))):
            for item in items:
                yield from _pipes_in(item, seen, in_objects)
    elif in_objects and not callable(value) and not isinstance(value, ModuleType):
        yield from _pipes_in(getattr(value, "__dict__", None), seen, in_objects)


def _graph(pipe: Any, above: frozenset[int], in_objects: bool) -> DataPipeGraph:
    if not isinstance(pipe, _PIPES):
        raise RuntimeError(f"Expected `IterDataPipe` or `MapDataPipe`, but {type(pipe)} is found")
    above |= {id(pipe)}
    sources: DataPipeGraph = {}
    for source in _pipes_in(vars(pipe), set(above), in_objects):
        sources.update(_graph(source, above, in_objects))
    return {id(pipe): (pipe, sources)}


def traverse_dps(datapipe: Any) -> DataPipeGraph:
    """The graph of a pipe and those that it holds, directly or in lists, tuples, sets and dicts."""
    return _graph(datapipe, frozenset(), in_objects=False)


def traverse(datapipe: Any, only_datapipe: bool | None = None) -> DataPipeGraph:
    """Deprecated. Unless `only_datapipe`, it also looks in the attributes of other objects."""
    warnings.warn("`traverse` is deprecated: use `traverse_dps`", FutureWarning, stacklevel=2)
    return _graph(datapipe, frozenset(), in_objects=not only_datapipe)
