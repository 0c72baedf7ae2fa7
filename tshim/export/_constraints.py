"""Holding a graph to its declared shapes, and checking that the code is as dynamic as was declared."""

from __future__ import annotations

from typing import Any

from tshim._capture.graphs import replay
from tshim._capture.graphs.graph import Graph
from tshim._capture.graphs.program import RecordedModule
from tshim._core.device import META
from tshim._core.mistakes import muted
from tshim._registry import aten
from tshim.autograd.grad_mode import no_grad
from tshim.export.dynamic_shapes import Dim

Declared = dict[str, list[Any]]


def impose(declared: Declared, inputs: dict[str, Any]) -> None:
    """Ask of the inputs all that was declared. While a graph is recorded, each answer becomes a guard."""
    roots: dict[str, Any] = {}
    for path, entries in declared.items():
        tensor = inputs[path]
        tensor.dtype  # noqa: B018
        for dim, (size, entry) in enumerate(zip(tensor.shape, entries, strict=True)):
            if entry is None:
                int(size)
            elif isinstance(entry, Dim) and not _fits(size, entry, roots):
                raise RuntimeError(
                    f"Constraints violated ({entry.root.__name__})! `{path}.size({dim})` is {size} in the example, "
                    f"which does not fit {entry!r}"
                )


def _fits(size: Any, dim: Dim, roots: dict[str, Any]) -> bool:
    root = dim.root
    value = size - dim.offset if dim.offset else size
    if dim.scale != 1:
        if value % dim.scale != 0:
            return False
        value = value // dim.scale
    first = roots.setdefault(root.__name__, value)
    if first is not value and first != value:
        return False
    return bool((dim is root and root.min == 0) or value >= root.min) and (root.max is None or bool(value <= root.max))


def name_sizes(graph: Graph, declared: Declared) -> dict[str, list[tuple[str, int, int]]]:
    """Give the free dimensions their symbols. Returns (input, dimension, step) for each symbol that must be free."""
    required: dict[str, list[tuple[str, int, int]]] = {}
    promised = set()
    for each in graph.inputs:
        for dim, entry in enumerate(declared[each.name]):
            if isinstance(entry, Dim):
                symbol, each.free[dim], step = entry.root.__name__, entry.__name__, entry.scale
                graph.ranges[symbol] = entry.root.min, entry.root.max
            elif entry is not None:
                # Hints name no relations, so sizes that are equal in the example are taken to vary together.
                symbol = each.free[dim] = f"size{each.example[dim]}"
                graph.ranges[symbol], step = (0, None), 1
            else:
                continue
            required.setdefault(symbol, []).append((each.name, dim, step))
            if entry is not Dim.AUTO:
                promised.add(symbol)
    return {symbol: places for symbol, places in required.items() if symbol in promised}


def check_free(program: RecordedModule, graph: Graph, symbol: str, places: list[tuple[str, int, int]]) -> None:
    """Run the graph on `meta` with other values of the symbol. Raises if none of them gets through."""
    failure = None
    name, dim, step = places[0]
    size = next(each.example[dim] for each in graph.inputs if each.name == name)
    for change in (1, -1, size // step):
        shapes = {each.name: list(each.example) for each in graph.inputs}
        for name, dim, step in places:
            shapes[name][dim] += change * step
        values = {each.name: aten.empty(shapes[each.name], dtype=each.dtype, device=META) for each in graph.inputs}
        for key, tensor in program._state_for(graph).items():
            values[key] = aten.empty_like(tensor, device=META)
        try:
            with no_grad(), muted():
                replay.run(graph, values, META)
            return
        except (RuntimeError, IndexError, ValueError) as error:
            if "meta" in str(error):
                return  # the rest depends on values, so only the guards can tell, when the program runs
            failure = failure or error
    raise RuntimeError(
        f"Constraints violated ({symbol})! `{places[0][0]}.size({places[0][1]})` was marked as dynamic, but the code "
        f"works only when it is {size}: {failure}"
    )
