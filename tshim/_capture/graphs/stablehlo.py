"""A graph as a `jax.export` program, for those who have JAX and no tshim. tshim itself never reads one.

The program is called with 64 bits on, as `exported.call(weights, *inputs)`, and returns a dict:

- `outputs`: The result's tensors and numbers, flattened into a list.
- `weights`, `inputs`: New values, by name, of those that the model wrote.
- `ok`: False if an index was out of range, or the values took a branch that the program lacks. Floats are then NaN.

Where a guard or an operator cannot be proved right for all values of a symbolic size, that size gets a lower bound or
the example's value, and JAX refuses other inputs.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from tshim._capture.graphs import replay
from tshim._capture.graphs.graph import Graph, Node, map_leaves
from tshim._capture.tracing.pure import as_pure, poisoned
from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.mistakes import muted
from tshim._core.sizes import is_symbolic, wrap_dims
from tshim._core.spec import spec_of
from tshim._core.state import state
from tshim._core.tensor import Tensor, stand_in, wrap
from tshim._execute import memory
from tshim._registry import aten

Shapes = tuple[tuple[str, ...], ...]

_IMPURE, _TEST = "the function is not pure", "aten.is_nonzero.default"
# Each path is a whole copy of the model. An input that takes a later one gets `ok` false.
_PATHS = 8
_LINEAR = re.compile(r"(?:(?P<scale>\d+)\*)?(?P<symbol>\w+)")
_FOLDERS = re.compile(r"(?<![\w/)\]])(?:[A-Za-z]:)?[/\\](?:[^\s/\\][^/\\:'\"]*[/\\])+")
_FRAMES, _LOWERING = "jax_traceback_in_locations_limit", threading.RLock()


@contextlib.contextmanager
def _without_tracebacks() -> Iterator[None]:
    """JAX would note the path of each Python file that led to an operation. Its setting holds for all threads."""
    with _LOWERING:
        before = jax.config.values[_FRAMES]
        jax.config.update(_FRAMES, 0)
        try:
            yield
        finally:
            jax.config.update(_FRAMES, before)


def lower(graph: Graph, weights: Mapping[str, Tensor]) -> tuple[bytes | None, dict[str, Any]]:
    """The serialised program with as many symbolic sizes as can be proved right, and a description or the obstacle."""
    first = obstacle = ""
    for shapes, constraints in dict.fromkeys(_attempts(graph)):
        try:
            exported = _export(graph, weights, shapes, constraints)
        except Exception as error:
            # Too free a size can fail anywhere: in a guard, in an operator's checks or in JAX.
            obstacle = _FOLDERS.sub("", str(error).strip().partition("\n")[0])
            first = first or obstacle
            if obstacle.startswith(_IMPURE):
                return None, {"obstacle": obstacle.replace(_IMPURE, "the model is no pure function of arrays")}
            continue
        tensors = (each for each in graph.inputs if each.dtype is not None)
        inputs = [
            {"name": each.name, "dtype": each.dtype and each.dtype.name, "shape": list(shape)}
            for each, shape in zip(tensors, shapes, strict=True)
        ]
        numbers = {each.name: each.example for each in graph.inputs if each.dtype is None}
        facts: dict[str, Any] = {
            "weights": list(weights),
            "inputs": inputs,
            "constraints": list(constraints),
            "numbers": numbers,
        }
        facts["narrowed_by"] = first or None
        return bytes(exported.serialize()), {**facts, "jax": jax.__version__, "platforms": list(exported.platforms)}
    return None, {"obstacle": obstacle}


def _attempts(graph: Graph) -> Iterator[tuple[Shapes, tuple[str, ...]]]:
    """From all free sizes over their whole ranges, by way of the leading ones alone, to the example's shapes."""
    tensors = [each for each in graph.inputs if each.dtype is not None]
    seen = {free: size for each in tensors for free, size in zip(each.free, each.example, strict=True) if free}
    leading = {parts["symbol"] for each in tensors if each.free and (parts := _LINEAR.match(each.free[0] or ""))}
    everything = set(graph.ranges)
    for symbols, floors in (
        (everything, {}),
        (everything, dict.fromkeys(everything, 2)),
        (everything, {symbol: min(seen.get(symbol, 1), 8) for symbol in everything - leading}),
        (everything, {symbol: seen.get(symbol, 1) for symbol in everything - leading}),
        (leading, {}),
        (leading, dict.fromkeys(leading, 2)),
        (set(), {}),
    ):
        shifts, constraints = {}, []
        for symbol in sorted(symbols):
            (low, high), floor = graph.ranges[symbol], floors.get(symbol, 1)
            # JAX proves far more about `n + 7` than about an `n` that is constrained to be at least 8.
            shift = shifts[symbol] = max(floor, low) - 1 if floor > 2 else 0
            constraints += [f"{symbol} >= {max(floor, low)}"] if max(floor, low) - shift > 1 else []
            constraints += [] if high is None else [f"{symbol} <= {high - shift}"]
        shapes = tuple(tuple(map(_spelling, each.free, each.example, itertools.repeat(shifts))) for each in tensors)
        yield shapes, tuple(constraints)


def _spelling(free: str | None, size: int, shifts: dict[str, int]) -> str:
    parts = _LINEAR.match(free or "")
    if parts is None or parts["symbol"] not in shifts:
        return str(size)
    shift = shifts[parts["symbol"]] * int(parts["scale"] or 1)
    return f"{free} + {shift}" if shift else str(free)


def _check_squeeze(node: Node, args: dict[str, Any]) -> None:
    """`squeeze` keeps a symbolic dimension, which is right only if that is never 1."""
    if node.op.startswith("aten.squeeze"):
        shape, dim = args["self"].shape, args.get("dim", range(args["self"].ndim))
        for each in wrap_dims([dim] if isinstance(dim, int) else dim, len(shape)) if shape else ():
            if is_symbolic(shape[each]) and not shape[each] > 1:
                raise RuntimeError("a dimension that is squeezed may be 1")


def _outcomes(nodes: list[Node], tests: frozenset[str], before: tuple[bool, ...]) -> Iterator[tuple[bool, ...]]:
    """For each path through the nodes, the truth values that it takes the tensors which Python tested to have."""
    others: list[tuple[bool, ...]] = []
    for node in nodes:
        tests |= {node.name} if node.op == _TEST else set()
        if node.otherwise:
            others += _outcomes(node.otherwise, tests, before)
        if node.op == "guard" and node.args["value"].name in tests:
            before += (node.args["equals"],)
    yield from (before, *others)


def _run_path(graph: Graph, tensors: dict[str, Tensor], outcomes: tuple[bool, ...]) -> dict[str, Any]:
    """Inside a trace: the results along one path, and whether the values really take that path."""
    pending, taken = list(outcomes), [jnp.asarray(True)]

    def perform(node: Node, args: dict[str, Any]) -> Any:
        if node.op == _TEST:
            taken.append((memory.traced_value(args["self"]).reshape(()) != 0) == pending[0])
            return pending.pop(0)
        _check_squeeze(node, args)
        return replay.step(node, args)

    before = {name: stand_in(tensor)._storage.buffer for name, tensor in tensors.items()}
    numbers = {each.name: each.example for each in graph.inputs if each.dtype is None}
    result, replaced = replay.run(graph, tensors | numbers, CPU, perform)
    leaves: list[Any] = []
    map_leaves(result, leaves.append)
    numeric = (leaf for leaf in leaves if isinstance(leaf, (Tensor, int, float, complex)) or is_symbolic(leaf))
    outputs = [each if isinstance(each, Tensor) else aten.full((), each) for each in numeric]
    changed = {name: tensor for name, tensor in tensors.items() if stand_in(tensor)._storage.buffer is not before[name]}
    ok = jnp.stack([*taken, *(jnp.all(check.ok) for check in state.trace.checks)]).all()
    return {
        "outputs": outputs,
        "weights": {name[1:]: tensor for name, tensor in changed.items() if name[0] == "@"} | replaced,
        "inputs": {name: tensor for name, tensor in changed.items() if name[0] != "@"},
        "ok": wrap(ok, spec_of(dtypes.bool, CPU, ())),
    }


def _export(graph: Graph, weights: Mapping[str, Tensor], shapes: Shapes, constraints: tuple[str, ...]) -> Any:
    inputs = [each for each in graph.inputs if each.dtype is not None]
    names = [*(f"@{path}" for path in weights), *(each.name for each in inputs)]
    # A weight keeps its order in memory, on which `view` can depend.
    orders = [*(each._spec.packed().strides for each in weights.values()), *[None] * len(inputs)]
    paths = list(dict.fromkeys(_outcomes(graph.nodes, frozenset(), ())))[:_PATHS]

    def along(outcomes: tuple[bool, ...], *given: Tensor) -> Any:
        return _run_path(graph, dict(zip(names, map(_writable, given, orders), strict=True)), outcomes)

    def first_that_holds(remaining: list[tuple[bool, ...]], arrays: list[jax.Array]) -> Any:
        found = as_pure(functools.partial(along, remaining[0]))(*arrays)
        if len(remaining) > 1:
            return jax.lax.cond(found["ok"], lambda: found, lambda: first_that_holds(remaining[1:], arrays))
        leaves, structure = jax.tree.flatten(found)
        return jax.tree.unflatten(structure, poisoned(leaves, found["ok"])) if remaining[0] else found

    def model(held: dict[str, jax.Array], *arrays: jax.Array) -> Any:
        return first_that_holds(paths, [*(held[path] for path in weights), *arrays])

    scope = jax.export.SymbolicScope(constraints)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"), _without_tracebacks(), muted():
        held = {path: jax.ShapeDtypeStruct(each._spec.shape, each._spec.numpy) for path, each in weights.items()}
        passed = [
            jax.ShapeDtypeStruct(jax.export.symbolic_shape(", ".join(shape), scope=scope), each.dtype.numpy)  # type: ignore[union-attr]
            for each, shape in zip(inputs, shapes, strict=True)
        ]
        return jax.export.export(jax.jit(model))(held, *passed)


def _writable(tensor: Tensor, strides: tuple[int, ...] | None) -> Tensor:
    return aten._copy_as(tensor, tensor.shape, strides or tensor.stride(), dtype=tensor.dtype, device=CPU)
