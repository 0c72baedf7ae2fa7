"""The backward pass: a loop over the graph, latest node first."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Sequence
from typing import Any

from tshim._core import writing
from tshim._core.stack import send
from tshim._core.state import ANY_STACK, state
from tshim._core.tensor import Tensor, brought_by
from tshim._execute import memory, queue
from tshim._registry import aten
from tshim._tape import anomaly, batches
from tshim._tape.node import AccumulateGrad, Edge, Grads, Node, next_sequence


class Pass:
    """A backward pass in progress, for the hooks that it calls."""

    def __init__(self, nodes: Collection[Node], is_whole: bool) -> None:
        self.reaches = nodes.__contains__
        self.is_whole = is_whole  # whether it goes to every leaf, and not only to chosen inputs
        self.node: Node | None = None  # the one that is running
        self.notes: dict[Any, Any] = {}
        self.callbacks: list[Callable[[], None]] = []


def current() -> Pass:
    if state.backward_pass is None:
        raise RuntimeError("this can only be done during a backward pass")
    return state.backward_pass


def run(
    roots: Sequence[tuple[Edge, Tensor]],
    *,
    create_graph: bool,
    retain_graph: bool,
    sinks: Collection[Edge] | None = None,
    accumulate: bool = True,
    boundary: Collection[Node] = (),
) -> dict[Edge, Tensor]:
    """Send gradients back from `roots`.

    With `sinks`, only the nodes that lead to one are run, and the gradients that reach them are returned. `accumulate`
    adds to `.grad`. Nodes in `boundary` belong to an outer graph: they are sinks whose hooks are not run.
    """
    wanted: dict[Node, list[int]] = {}
    for node, number in sinks or ():
        wanted.setdefault(node, []).append(number)
    waiting, useful = _count_dependencies([node for (node, _), _ in roots], None if sinks is None else wanted, boundary)
    pending: dict[Node, list[Any]] = {}
    captured: dict[Edge, Tensor] = {}
    given_none: set[Node] = set()

    def walk(own: Pass) -> None:
        for edge, grad in roots:
            _add(pending, edge, grad)
        # Leaves tie, and then run in the order of their arrival, which is the same in every process of a group.
        ready = [(-node.sequence, next_sequence(), node) for node in pending if not waiting[node]]
        heapq.heapify(ready)
        while ready:
            node = heapq.heappop(ready)[2]
            grads = pending.pop(node, None)
            if grads is None and node in given_none and node.has_hooks:  # they are called with None
                grads = [None] * (len(node.outputs) or 1)
            if grads is not None and (node.tensor_hooks or node.intermediate) and node not in boundary:
                _show(node, grads, wanted.get(node, ()))
            if grads is not None and node in wanted:
                captured.update({(node, n): grads[n] for n in wanted[node] if grads[n] is not None})
            if node in boundary:
                continue
            if grads is not None and accumulate and (sinks is None or node in wanted):
                if ANY_STACK and type(node) is AccumulateGrad:
                    send("accumulate", None, _store, node, grads)
                else:
                    _store(node, grads)
            edges = node.edges
            needed = tuple(map(bool, edges) if useful is None else [bool(e and e[0] in useful) for e in edges])
            if True not in needed:
                continue
            own.node = node
            results = [None] * len(needed) if grads is None else _send(node, grads, needed)
            if not retain_graph:
                node.release()
            for out, flag, result in zip(edges, needed, results, strict=True):
                if flag and out is not None:
                    after = out[0]
                    if result is not None:
                        _add(pending, out, result)
                    elif not node.is_region and (grads is not None or node in given_none):
                        given_none.add(after)
                    left = waiting[after] = waiting[after] - 1
                    if not left:
                        heapq.heappush(ready, (-after.sequence, next_sequence(), after))

    outer = state.grad_enabled, state.backward_pass
    # The pass that follows a compiled function with changing sizes is one run, which is fused at first sight.
    is_alone = bool(state.declared_sizes) and state.compiled_at == state.backward_passes and not state.is_hurried()
    if is_alone:
        queue.cut("a backward pass begins")
    nested = bool(boundary) and state.backward_pass is not None
    try:
        state.grad_enabled = create_graph
        if not nested:
            state.backward_pass = Pass(waiting if useful is None else useful & waiting.keys(), sinks is None)
        walk(current())  # a function, since Python 3.13 can leave the end of a loop outside its `try`
        for callback in () if nested else current().callbacks:
            callback()
    finally:
        state.grad_enabled, state.backward_pass = outer
    if is_alone:
        queue.cut("a backward pass ends")
    if outer[1] is None:
        state.backward_passes, state.runs_since_backward = state.backward_passes + 1, 0
    return captured


def gradients(
    roots: Sequence[tuple[Edge, Tensor]], sinks: Collection[Edge], boundary: Collection[Node]
) -> dict[Edge, Tensor]:
    """What reaches the sinks of a part of a graph, which stays as it is."""
    return run(roots, create_graph=False, retain_graph=True, sinks=sinks, accumulate=False, boundary=boundary)


def _count_dependencies(
    roots: list[Node], sinks: Collection[Node] | None, boundary: Collection[Node]
) -> tuple[dict[Node, int], set[Node] | None]:
    """How many edges lead to each node, and, given sinks, the nodes from which one can be reached."""
    waiting = dict.fromkeys(roots, 0)
    consumers: dict[Node, list[Node]] = {}
    stack = list(waiting)
    while stack:
        node = stack.pop()
        for edge in () if node in boundary else node.edges:
            if edge is not None:
                if edge[0] not in waiting:
                    stack.append(edge[0])
                waiting[edge[0]] = waiting.get(edge[0], 0) + 1
                if sinks is not None:
                    consumers.setdefault(edge[0], []).append(node)
    if sinks is None:
        return waiting, None
    useful, stack = set(sinks), list(sinks)
    while stack:
        for node in consumers.get(stack.pop(), ()):
            if node not in useful:
                useful.add(node)
                stack.append(node)
    return waiting, useful


def _add(pending: dict[Node, list[Any]], edge: Edge, grad: Tensor) -> None:
    node, number = edge
    if grad._storage.buffer.levels:
        grad = batches.gathered(grad, node)
    if grad._spec.kind is not None and node.needs_dense and (not node.outputs or node.outputs[number].kind is None):
        grad = aten.to_dense(grad)
    grads = pending.get(node)
    if grads is None:
        grads = pending[node] = [None] * (len(node.outputs) or 1)
    grads[number] = grad if grads[number] is None else _sum(grads[number], grad)


def _sum(old: Tensor, new: Tensor) -> Tensor:
    """A dense gradient goes first, since `sparse + dense` is an error."""
    return aten.add(new, old) if old._spec.kind is not None and new._spec.kind is None else aten.add(old, new)


def _send(node: Node, grads: Grads, needed: tuple[bool, ...]) -> Any:
    brought = 0
    for grad in grads:
        brought |= 0 if grad is None else grad._brings
    if not (brought or grads[0] is not None or any(grad is not None for grad in grads)):
        return _apply(node, grads, needed)
    if ANY_STACK or brought:
        return send("backward", None, _apply, node, grads, needed, brought=brought)
    if node.pre_hooks or node.post_hooks or anomaly.enabled:
        return _apply(node, grads, needed)
    return node.apply(grads, needed)


def _apply(node: Node, grads: Grads, needed: tuple[bool, ...], step: Callable[..., Grads] | None = None) -> Any:
    """Run a node between its hooks. An interpreter may give a `step` to take the place of `node.apply`."""
    step = step or node.apply
    for hook in list(node.pre_hooks.values()) if node.pre_hooks else ():
        grads = hook(tuple(grads)) or grads
    if all(grad is None for grad in grads):
        results: Any = [None] * len(needed)
    else:
        results = anomaly.apply(node, step, grads, needed) if anomaly.enabled else step(grads, needed)
    for hook in list(node.post_hooks.values()) if node.post_hooks else ():
        results = hook(tuple(results), tuple(grads)) or results
    return results


def _show(node: Node, grads: list[Any], wanted: Collection[int]) -> None:
    """Run the hooks of a node's outputs. An intermediate one that anyone looks at first gets its whole gradient."""
    hooks, totals = node.tensor_hooks or {}, list[int]()
    if node.intermediate:
        current().notes[node] = totals
    for number in [*(n for n in hooks if n not in node.intermediate), *node.intermediate]:
        if number in node.intermediate and (hooks.get(number) or number in wanted or number in (node.retained or ())):
            grads[number] = node.total(grads, number)
            totals += [] if grads[number] is None else [number]
        if grads[number] is None and node.is_region:
            continue
        for hook in list(hooks.get(number, {}).values()):
            old, new = grads[number], hook(grads[number])
            if new is None:
                continue
            if old is None:
                raise RuntimeError("a hook cannot replace a gradient that is None")
            if not isinstance(new, Tensor):
                raise TypeError(f"a tensor hook must return a tensor or None, not {type(new).__name__}")
            if (new.shape, new.dtype, new.device) != (old.shape, old.dtype, old.device):
                raise RuntimeError(f"a hook has changed the size or type of a gradient: {old._spec} became {new._spec}")
            grads[number] = new


def _store(node: Node, grads: list[Any]) -> None:
    if type(node) is AccumulateGrad:
        leaf = node.leaf()
        if leaf is not None and leaf._edge is not None:
            for hook in list(node.pre_hooks.values()) if node.pre_hooks else ():
                grads = list(hook(tuple(grads)) or grads)
            if grads[0] is not None:
                with writing.lock:  # or else two threads could both find no gradient there
                    _accumulate(leaf, grads[0])
                if node.watcher is not None:
                    node.watcher()
            for hook in list(node.after_hooks.values()) if node.after_hooks else ():
                hook(leaf)
            for hook in list(node.post_hooks.values()) if node.post_hooks else ():
                hook((), tuple(grads))
    elif node.retained:
        for number, reference in node.retained.items():
            tensor = reference()
            if tensor is not None and grads[number] is not None:
                with writing.lock:
                    _accumulate(tensor, grads[number])


def _accumulate(tensor: Tensor, grad: Tensor) -> None:
    if ANY_STACK and state.trace is not None:
        tensor = state.trace.uses_grad(tensor)
    if grad._storage.buffer.levels:
        raise RuntimeError("backward() cannot be called inside vmap: use torch.func.grad")
    old, spec = getattr(tensor, "_grad", None), tensor._spec
    if old is not None:
        fresh = state.grad_enabled or (old._spec.kind is not None and grad._spec.kind is None)
        tensor._grad = _sum(old, grad) if fresh else old.add_(grad)
    elif grad._spec.kind is not None or spec.kind is not None or grad._brings:
        tensor._grad = aten.clone(grad)
    elif grad._spec is spec.packed() and grad._storage.spec.numel == spec.numel and not state.grad_enabled:
        tensor._grad = memory.snapshot(grad)
    else:  # `.grad` has its tensor's strides
        blank = aten.empty_strided(spec.shape, spec.packed().strides, dtype=spec.dtype, device=spec.device)
        tensor._grad = blank.copy_(grad)
    if tensor._grad is not old and (brought := brought_by((tensor._grad, tensor))):
        tensor._grad = send("gradient", None, lambda grad, _: grad, tensor._grad, tensor, brought=brought)
