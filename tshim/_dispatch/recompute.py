"""A stretch of the graph that keeps only its inputs, and runs its forward pass again when backward reaches it.

The second run has the first one's random state and autocast settings. The gradient is that of the second run, and side
effects happen twice. `determinism_check` raises if the same operators give other shapes or dtypes there.

`checkpoint` does not call `jax.checkpoint`, which would compile each region anew for each shape, and could not run one
that branches on values or draws from PyTorch's stream. Under `compile` the second run goes behind the same optimization
barrier that `jax.checkpoint` lowers to, and the CPU's compiler is told to keep it. Its gradients go through a second,
so that the weights' are not left until last. A selective checkpoint is two dispatch modes, of which the second hands
back what the first kept.
"""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import jax

from tshim._core.stack import interpreted
from tshim._core.state import state
from tshim._core.tensor import Tensor, alias, stand_in, wrap
from tshim._core.trees import map_tensors, tensors_in
from tshim._core.window import to_physical
from tshim._dispatch import autocast
from tshim._execute import memory, queue
from tshim._execute.draws import Draws
from tshim._tape import duals, engine, history
from tshim._tape.node import DEAD_END, Edge, Grads, Node, next_sequence, reachable, version_of


def _made_since(edge: Edge | None, start: int) -> bool:
    return edge is not None and not edge[0].is_leaf and edge[0].sequence > start


def _exits(roots: Sequence[Edge], start: int) -> list[Edge]:
    """The edges by which the graph recorded since `start` leads to what was there before."""
    seen, stack = dict.fromkeys(roots), list(roots)
    while stack:
        for edge in stack.pop()[0].edges:
            if edge is not None and edge not in seen:
                seen[edge] = None
                if _made_since(edge, start):
                    stack.append(edge)
    return [edge for edge in seen if not _made_since(edge, start) and edge is not DEAD_END]


def _inside(roots: Sequence[Edge], exits: Sequence[Any]) -> list[Node]:
    outside = {edge[0] for edge in exits}
    return [node for node in reachable(roots, outside) if node not in outside]


def _outline(nodes: Sequence[Node]) -> tuple[list[str], list[Any]]:
    """The kinds of a region's nodes, and the shapes and dtypes of their results."""
    return [node.name() for node in nodes], [
        (each.shape, each.dtype) for node in nodes for each in node.outputs if each
    ]


def _intermediate(roots: Sequence[Edge], nodes: Sequence[Node]) -> list[int]:
    """The outputs that others were computed from, latest first."""
    inner = {edge for node in nodes for edge in node.edges}
    places = {(node, number): place for node in nodes for place, number in enumerate(node.intermediate)}
    numbers = [n for n, edge in enumerate(roots) if edge in inner or edge in places]
    return sorted(numbers, key=lambda n: (-roots[n][0].sequence, places.get(roots[n], -1)))


def _notes() -> dict[Any, Any]:
    """Those of the running pass. There is none while `compile` traces a node ahead of its pass."""
    return {} if state.backward_pass is None else state.backward_pass.notes


class CheckpointFunctionBackward(Node):
    is_region = True
    # That of the first run, if the second is to be checked against it.
    outline: tuple[list[str], list[Any]] | None = None

    def __init__(self, function: Callable[..., Any], arguments: Any, keep_draws: bool, context: Any) -> None:
        self.function, self.arguments, self.context = function, map_tensors(arguments, lambda each: each), context
        inputs = tensors_in(arguments)
        self.versions = list(map(version_of, inputs))
        self.draws = Draws.of(inputs) if keep_draws else None
        self.autocast = state.autocast
        self.positions: list[int] = []

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        again = _notes().pop((self, "again"), None)
        if again is None:
            again, grads = self._run_again(grads)
        edges: Any = self.edges
        sinks = [edge for edge, flag in zip(edges, needed, strict=True) if flag]
        found = self._send(again, grads, sinks, retain_graph=state.grad_enabled)
        results = [found.get(edge) for edge in edges]
        # Or XLA would leave the weights' gradients until last, and hold what they need meanwhile.
        return _behind_barrier(results) if state.trace is not None and not state.grad_enabled else results

    def total(self, grads: Grads, number: int) -> Tensor | None:
        notes = _notes()
        if (self, "again") not in notes:
            notes[self, "again"], grads = self._run_again(grads)
        again = notes[self, "again"]
        return None if again[number] is None else self._send(again, grads, [again[number]], True).get(again[number])

    def _send(self, again: list[Any], grads: Grads, sinks: list[Edge], retain_graph: bool) -> dict[Edge, Tensor]:
        roots = [(edge, grad) for edge, grad in zip(again, grads, strict=True) if grad is not None]
        if any(edge is None for edge, _ in roots):
            raise CheckpointError("a checkpointed function's result did not require grad when it was run again")
        # These gradients are whole already, so they replace what later outputs send.
        for number in _notes().get(self, ()):
            node, output = again[number]
            node.tensor_hooks = node.tensor_hooks or {}
            node.tensor_hooks.setdefault(output, OrderedDict())[-1] = lambda _, whole=grads[number]: whole
        outside = {edge[0] for edge in self.edges if edge}
        return engine.run(
            roots,
            create_graph=state.grad_enabled,
            retain_graph=retain_graph,
            sinks=sinks,
            accumulate=False,
            boundary=outside,
        )

    def _run_again(self, grads: Grads) -> tuple[list[Any], Grads]:
        """The edges of the outputs in a second run, and the gradients to send along them."""
        self.check_saved()
        create_graph, arguments = state.grad_enabled, self.arguments
        if state.trace is not None and not create_graph:
            arguments, grads = _behind_barrier((arguments, list(grads)))
        queue.cut("a checkpoint is computed again")  # or XLA would keep the first run's results instead
        try:
            state.grad_enabled = True
            with (
                self.draws.replayed() if self.draws else contextlib.nullcontext(),
                autocast.AUTOCAST.using(self.autocast),
            ):
                with self.context:
                    outputs = tensors_in(self.function(*arguments[0], **arguments[1]))
        finally:
            state.grad_enabled = create_graph
        again = [outputs[position] for position in self.positions if position < len(outputs)]
        if [(each.shape, each.dtype) for each in again] != [(spec.shape, spec.dtype) for spec in self.outputs]:
            raise CheckpointError("a checkpointed function returned other shapes or dtypes when it was run again")
        edges = list(map(history.edge_of, again))
        if self.outline is not None:
            kinds, shapes = _outline(_inside([edge for edge in edges if edge], self.edges))
            # Other nodes prove nothing, since a compiled function inside may have been eager the first time.
            if kinds == self.outline[0] and shapes != self.outline[1]:
                raise CheckpointError("a checkpointed function made tensors of other shapes or dtypes when run again")
        return edges, grads

    def release(self) -> None:
        self.arguments, self.versions, self.freed = None, [], True


class CheckpointError(RuntimeError):
    """A checkpointed function behaved differently the second time."""


def _behind_barrier(values: Any) -> Any:
    """As in `jax.checkpoint`: XLA can neither reuse the first run, nor start before the gradient."""
    tensors = [tensor for tensor in tensors_in(values) if not tensor._storage.buffer.levels]
    arrays = jax.lax.optimization_barrier([memory.traced_value(tensor) for tensor in tensors])
    twins = {}
    for tensor, array in zip(tensors, arrays, strict=True):
        twin = twins[id(tensor)] = wrap(to_physical(array, tensor._spec.packed()), tensor._spec.packed())
        twin._edge = history.edge_of(tensor)
    return map_tensors(values, lambda tensor: twins.get(id(tensor), tensor))


@interpreted("checkpoint")
def run(
    function: Callable[..., Any],
    arguments: Any,
    keep_draws: bool,
    contexts: Sequence[Any],
    checked: bool,
    reentrant: bool,
) -> Any:
    """Call `function(*arguments[0], **arguments[1])`, and put one node in place of the graph that it records."""
    node = CheckpointFunctionBackward(function, arguments, keep_draws, contexts[1])
    for tensor in tensors_in(arguments):
        history.edge_of(tensor)  # a view's edge is made on demand, and must count as outside
    start = next_sequence()
    with contexts[0]:
        result = function(*arguments[0], **arguments[1])
    outputs = tensors_in(result)
    firsts = {id(tensor): n for n, tensor in reversed(list(enumerate(outputs)))}
    node.positions = [n for n in sorted(firsts.values()) if _made_since(history.edge_of(outputs[n]), start)]
    roots = [stand_in(outputs[n])._edge for n in node.positions]
    node.edges = _exits(roots, start)
    nodes = _inside(roots, node.edges)
    if any(each.retained for each in nodes):
        return result  # a second run would give the gradient to another tensor than the one that asked for it
    node.outline = _outline(nodes) if checked else None
    if len(roots) > 1 and not reentrant:  # a reentrant checkpoint is one node in PyTorch too
        node.intermediate = _intermediate(roots, nodes)
    node.outputs, node.sequence = [outputs[n]._spec for n in node.positions], next_sequence()
    replacements = {}
    for number, position in enumerate(node.positions):
        old = outputs[position]
        new = replacements[id(old)] = duals.carry(old, alias(old, old._spec, old._offset, type(old)))
        new._edge = (node, number)
    return map_tensors(result, lambda tensor: replacements.get(id(tensor), tensor)) if replacements else result
