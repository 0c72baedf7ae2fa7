"""The backward pass of a compiled call: the tape that its trace recorded, run as one more XLA program."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tshim._capture.tracing.regions import array_of
from tshim._capture.tracing.trace import Tracing
from tshim._core import dtypes
from tshim._core.buffer import BatchedBuffer, buffer_of, whole_array
from tshim._core.device import device
from tshim._core.spec import Spec, spec_of
from tshim._core.state import Untraceable, state
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, wrap
from tshim._core.window import to_physical
from tshim._execute import lowering, memory
from tshim._execute.executables import Executable
from tshim._parallel.groups import executable_for
from tshim._tape import engine
from tshim._tape.node import DEAD_END, FREED, AccumulateGrad, Edge, Grads, Node, next_sequence, reachable

_tracing = threading.Lock()


class _TracedNode(Node):
    """A node's Python as the jaxpr of its backward pass. What that closes over is what this node saves."""

    def __init__(self, node: Node) -> None:
        self.edges, self.outputs, self.sequence = node.edges, [spec.packed() for spec in node.outputs], node.sequence
        self.needs_dense, wanted = node.needs_dense, tuple(edge is not None for edge in node.edges)
        self.specs: list[Spec | None] = []

        def backward(*arrays: Any) -> list[Any]:
            state.grad_enabled = False
            given = [wrap(to_physical(a, s), s) for a, s in zip(arrays, self.outputs, strict=True)]
            with trace.ahead_of_time(node.user_context()):
                found = node.apply(given, wanted)
            self.specs.extend(None if grad is None else grad._spec.packed() for grad in found)
            return [memory.traced_value(grad) for grad in found if grad is not None]

        trace, place = state.trace, self.outputs[0].device
        checks, versions = len(trace.checks), [region.version for region in trace.regions.values()]
        closed = jax.make_jaxpr(backward)(*(jax.ShapeDtypeStruct(spec.shape, spec.numpy) for spec in self.outputs))
        del trace.checks[checks:]
        if versions != [region.version for region in trace.regions.values()]:
            raise Untraceable("its backward pass has side effects")
        self.jaxpr = closed.jaxpr
        self.saved = [wrap(jnp.asarray(c), spec_of(dtypes.from_numpy(c.dtype), place, c.shape)) for c in closed.consts]

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        pairs = zip(grads, self.outputs, strict=True)
        given = [jnp.zeros(s.shape, s.numpy) if g is None else memory.traced_value(g) for g, s in pairs]
        arrays = iter(jax.core.eval_jaxpr(self.jaxpr, list(map(memory.traced_value, self.saved)), *given))
        return [None if spec is None else wrap(to_physical(next(arrays), spec), spec) for spec in self.specs]


class Tape:
    """The graph between a trace's outputs and the captured tensors that they depend on."""

    def __init__(self, roots: Sequence[tuple[Edge, Spec]], sources: dict[Node, Any], place: device) -> None:
        self.place = place
        nodes = reachable([edge for edge, _ in roots], sources)
        self.boundary = {node: sources[node].spec.packed() for node in nodes if node in sources}
        self.sources = [sources[node].tensor for node in self.boundary]
        # The storages of the saved tensors, grouped by the array that they hold. Those arrays are the residuals.
        saved: dict[int, list[Storage]] = {}
        traced: dict[Node, _TracedNode] = {}
        for node in nodes:
            if node.has_hooks:
                raise Untraceable("a gradient hook would run after it has returned")
            if node not in sources and type(node) is not AccumulateGrad:
                if (tensors := node.freeze()) is None:
                    tensors = traced.setdefault(node, _TracedNode(node)).saved
                for tensor in tensors:
                    saved.setdefault(id(whole_array(tensor._storage.buffer)), []).append(tensor._storage)
        for node in (traced.get(node, node) for node in nodes if traced and node not in sources):
            node.edges = [edge and (traced.get(edge[0], edge[0]), edge[1]) for edge in node.edges]
        self.roots = [((traced.get(node, node), number), spec) for (node, number), spec in roots]
        self.saved = list(saved.values())
        # The outputs that others were computed from, latest first.
        inner = {edge for node in nodes if node not in sources for edge in traced.get(node, node).edges}
        numbers = [n for n, (edge, _) in enumerate(self.roots) if edge in inner]
        self.intermediate = sorted(numbers, key=lambda n: -self.roots[n][0][0].sequence)
        self.outputs = [spec for _, spec in roots]
        self._programs: dict[Any, tuple[Executable, list[Spec | None]]] = {}
        self._executable = executable_for(state.trace)

    def run(self, residuals: list[Any], grads: Grads, sinks: tuple[Edge, ...], totals: frozenset[int]) -> Grads:
        """The gradients that reach the sinks. Those given for the outputs in `totals` include what later ones send."""
        given = [grad if grad is None or grad._spec is grad._spec.packed() else grad.clone() for grad in grads]
        key: tuple[Any, ...] = sinks, totals, *(None if grad is None else grad._spec for grad in given)
        if key not in self._programs:
            self._programs[key] = self._build(sinks, totals, key[2:])
        executable, specs = self._programs[key]
        arrays = iter(executable([*residuals, *(array_of(grad) for grad in given if grad is not None)]))
        return [None if spec is None else wrap(next(arrays), spec) for spec in specs]

    def _build(
        self, sinks: tuple[Edge, ...], totals: frozenset[int], specs: Sequence[Spec | None]
    ) -> tuple[Executable, list[Spec | None]]:
        reached: list[Spec | None] = []
        wanted = [self.boundary.get(edge[0]) or dict(self.roots)[edge].packed() for edge in sinks]

        def backward(*arrays: Any) -> list[Any]:
            trace, rest = Tracing(), iter(arrays[len(self.saved) :])
            with _tracing, trace.active():
                try:
                    for storages, array in zip(self.saved, arrays, strict=False):
                        for storage in storages:
                            levels = storage.buffer.levels
                            storage.buffer = BatchedBuffer(array, levels) if levels else buffer_of(array)
                            trace.adopt(storage)
                    given = [None if spec is None else wrap(next(rest), spec) for spec in specs]
                    for number in totals:
                        node, output = self.roots[number][0]
                        node.tensor_hooks = (node.tensor_hooks or {}) | {output: {0: lambda _, n=number: given[n]}}
                    roots = [
                        (edge, grad) for (edge, _), grad in zip(self.roots, given, strict=True) if grad is not None
                    ]
                    grads = list(map(engine.gradients(roots, sinks, self.boundary).get, sinks))
                    reached[:] = [None if grad is None else spec for grad, spec in zip(grads, wanted, strict=True)]
                    pairs = zip(grads, reached, strict=True)
                    return [
                        to_physical(memory.traced_value(grad), spec)
                        for grad, spec in pairs
                        if grad is not None and spec
                    ]
                finally:
                    for number in totals:
                        self.roots[number][0][0].tensor_hooks = None
                    trace.discard()

        return self._executable("compiled_backward", lowering.lowered(backward, self.place), self.place), reached


class CompiledFunctionBackward(Node):
    is_region = True

    def __init__(self, tape: Tape, edges: Sequence[Edge | None], residuals: list[Any]) -> None:
        self.tape, self.edges, self.outputs, self.sequence = tape, edges, tape.outputs, next_sequence()
        self.residuals, self.intermediate = residuals, tape.intermediate

    def apply(self, grads: Sequence[Tensor | None], needed: tuple[bool, ...]) -> Grads:
        sinks = tuple([(node, 0) for node, flag in zip(self.tape.boundary, needed, strict=True) if flag])
        found = iter(self._run(grads, sinks))
        return [next(found) if flag else None for flag in needed]

    def total(self, grads: Grads, number: int) -> Tensor | None:
        return self._run(grads, (self.tape.roots[number][0],))[0]

    def _run(self, grads: Grads, sinks: tuple[Edge, ...]) -> Grads:
        self.check_saved()
        if state.grad_enabled or state.levels or state.duals:
            raise RuntimeError("a compiled call has a plain backward pass only: no create_graph, vmap or forward mode")
        return self.tape.run(self.residuals, grads, sinks, frozenset(engine.current().notes.get(self, ())))

    def release(self) -> None:
        self.residuals, self.freed = [], bool(self.tape.saved)


class SpentBackward(Node):
    """The history of a result whose graph the compiled function has already run backward through."""

    edges, freed = (DEAD_END,), True

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        raise RuntimeError(FREED)
