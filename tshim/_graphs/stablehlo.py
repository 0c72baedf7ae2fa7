"""A graph as a `jax.export` program, for those who have JAX and no tshim. tshim itself never reads one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.sizes import is_symbolic, wrap_dims
from tshim._core.spec import spec_of
from tshim._core.state import state
from tshim._core.tensor import Tensor, wrap
from tshim._graphs import replay
from tshim._graphs.graph import Graph, Node, map_leaves
from tshim._registry import aten
from tshim._runtime.capture.pure import as_pure

Shapes = tuple[tuple[str, ...], ...]


def lower(graph: Graph, weights: Mapping[str, Tensor]) -> tuple[bytes | None, dict[str, Any]]:
    """The serialised program with as many symbolic sizes as can be proved right, and a description or the obstacle."""
    obstacle = ""
    for shapes, constraints in dict.fromkeys(_attempts(graph)):
        try:
            exported = _export(graph, weights, shapes, constraints)
        except Exception as error:
            # Too free a size can fail anywhere: in a guard, in an operator's checks or in JAX.
            obstacle = str(error).strip().partition("\n")[0]
            if obstacle.startswith(_IMPURE):
                return None, {"obstacle": obstacle.replace(_IMPURE, "the model is no pure function of arrays")}
            continue
        tensors = (each for each in graph.inputs if each.dtype is not None)
        inputs = [
            {"name": each.name, "dtype": each.dtype and each.dtype.name, "shape": list(shape)}
            for each, shape in zip(tensors, shapes, strict=True)
        ]
        numbers = {each.name: each.example for each in graph.inputs if each.dtype is None}
        facts = {"weights": list(weights), "inputs": inputs, "constraints": list(constraints), "numbers": numbers}
        return bytes(exported.serialize()), {**facts, "jax": jax.__version__, "platforms": list(exported.platforms)}
    return None, {"obstacle": obstacle}


_IMPURE = "the function is not pure"


def _attempts(graph: Graph) -> Iterator[tuple[Shapes, tuple[str, ...]]]:
    """From all free sizes over their whole ranges, by way of the leading ones alone, to the example's shapes."""
    tensors = [each for each in graph.inputs if each.dtype is not None]
    seen = {free: size for each in tensors for free, size in zip(each.free, each.example, strict=True) if free}
    leading = {symbol for each in tensors if each.free for symbol in _symbols(each.free[0])}
    everything = set(graph.ranges)
    for symbols, floors in (
        (everything, {}),
        (everything, dict.fromkeys(everything, 2)),
        (everything, {symbol: seen.get(symbol, 1) for symbol in everything - leading}),
        (leading, {}),
        (leading, dict.fromkeys(leading, 2)),
        (set(), {}),
    ):
        shapes = tuple(
            tuple(
                free if free and _symbols(free) <= symbols else str(size)
                for free, size in zip(each.free, each.example, strict=True)
            )
            for each in tensors
        )
        constraints = []
        for symbol in sorted(symbols):
            low, high = graph.ranges[symbol]
            low = max(low, floors.get(symbol, 1))
            constraints += [f"{symbol} >= {low}"] * (low > 1) + [f"{symbol} <= {high}"] * (high is not None)
        yield shapes, tuple(constraints)


def _symbols(expression: str | None) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", expression or ""))


def _check_squeeze(node: Node, args: dict[str, Any]) -> None:
    """`squeeze` keeps a symbolic dimension, which is right only if that is never 1."""
    if node.op.startswith("aten.squeeze"):
        shape, dim = args["self"].shape, args.get("dim", range(args["self"].ndim))
        for each in wrap_dims([dim] if isinstance(dim, int) else dim, len(shape)) if shape else ():
            if is_symbolic(shape[each]) and not shape[each] > 1:
                raise RuntimeError("a dimension that is squeezed may be 1")


def _export(graph: Graph, weights: Mapping[str, Tensor], shapes: Shapes, constraints: tuple[str, ...]) -> Any:
    inputs = [each for each in graph.inputs if each.dtype is not None]
    paths = list(weights)
    names = [*(f"@{path}" for path in paths), *(each.name for each in inputs)]
    # A weight keeps its order in memory, on which `view` can depend.
    orders = [weights[path]._spec.packed().strides for path in paths]

    def run(*given: Tensor) -> Any:
        placed = [_in_order(tensor, strides) for tensor, strides in zip(given, orders, strict=False)]
        tensors = dict(zip(names, [*placed, *given[len(placed) :]], strict=True))
        before = {name: tensor._storage.data for name, tensor in tensors.items()}
        numbers = {each.name: each.example for each in graph.inputs if each.dtype is None}
        result, replaced = replay.run(graph, tensors | numbers, CPU, _check_squeeze)
        leaves: list[Any] = []
        map_leaves(result, leaves.append)
        outputs = [each if isinstance(each, Tensor) else aten.full((), each) for each in leaves if _is_numeric(each)]
        changed = {name: tensor for name, tensor in tensors.items() if tensor._storage.data is not before[name]}
        ok = jnp.all(jnp.asarray([jnp.all(check) for check in state.trace.checks], bool))
        return {
            "outputs": outputs,
            "weights": {name[1:]: tensor for name, tensor in changed.items() if name[0] == "@"} | replaced,
            "inputs": {name: tensor for name, tensor in changed.items() if name[0] != "@"},
            "ok": wrap(ok, spec_of(dtypes.bool, CPU, ())),
        }

    def model(weights: dict[str, jax.Array], *arrays: jax.Array) -> Any:
        return as_pure(run)(*(weights[path] for path in paths), *arrays)

    scope = jax.export.SymbolicScope(constraints)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        held = {path: jax.ShapeDtypeStruct(each._spec.shape, each._spec.numpy) for path, each in weights.items()}
        passed = [
            jax.ShapeDtypeStruct(jax.export.symbolic_shape(", ".join(shape), scope=scope), each.dtype.numpy)  # type: ignore[union-attr]
            for each, shape in zip(inputs, shapes, strict=True)
        ]
        return jax.export.export(jax.jit(model))(held, *passed)


def _in_order(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    if tensor.stride() == strides:
        return tensor
    return aten._copy_as(tensor, tensor.shape, strides, dtype=tensor.dtype, device=CPU)


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, (Tensor, int, float, complex)) or is_symbolic(leaf)
