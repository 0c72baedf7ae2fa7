"""The nodes of the autograd graph."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

from tshim._core.hooks import RemovableHandle, add_to
from tshim._core.spec import Spec
from tshim._core.storage import Counter
from tshim._core.tensor import Tensor, stand_in

Edge = tuple["Node", int]
Grads = Sequence[Tensor | None]
N = TypeVar("N", bound="Node")

next_sequence = itertools.count().__next__


class Node:
    """One step of backward: from the gradients of `outputs` to those along `edges`."""

    edges: Sequence[Edge | None] = ()
    outputs: Sequence[Spec] = ()
    sequence: float = 0  # among nodes that are ready, the latest runs first
    is_leaf = freed = False
    versions: Sequence[tuple[Counter, int, Spec]] = ()  # of the tensors that must not be overwritten before it runs
    needs_dense = True  # a sparse gradient is made dense before it gets here
    origin: str | None = None  # where it was recorded, if anomaly detection was on
    # Hooks, each a dict in order of registration. The first two are keyed by output number as well.
    tensor_hooks: dict[int, dict[int, Callable[..., Any]]] | None = None
    retained: dict[int, weakref.ref[Tensor]] | None = None
    pre_hooks: dict[int, Callable[..., Any]] | None = None
    post_hooks: dict[int, Callable[..., Any]] | None = None
    after_hooks: dict[int, Callable[..., Any]] | None = None  # a leaf's, for when its `.grad` is updated
    # A leaf's too, for DistributedDataParallel. It is no hook: whoever sets it does so again inside a trace.
    watcher: Callable[[], None] | None = None
    # It stands for many of PyTorch's. Its None means that the pass did not come that way, so no hook is told of it.
    is_region = False
    # For a region: the outputs that others of its outputs were computed from, latest first.
    intermediate: Sequence[int] = ()

    def total(self, grads: Grads, number: int) -> Tensor | None:
        """The gradient of one of `intermediate`, with what later outputs send to it."""
        raise NotImplementedError

    def user_context(self) -> Any:
        """The object that the user's own backward function is given, if it has one."""

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        """A gradient or None for each edge. At least one of `grads` is given, and only `needed` edges are used."""
        raise NotImplementedError(f"the derivative of {self.name()} is not implemented")

    def check_saved(self) -> None:
        """Raise if what this node saved has been freed, or overwritten since."""
        if self.freed:
            raise RuntimeError(FREED)
        for counter, version, spec in self.versions:
            if counter.version != version:
                raise RuntimeError(overwritten_message(self, spec, counter.version, version))

    def release(self) -> None:
        """Drop what was saved, after a backward pass that does not retain the graph."""

    def freeze(self) -> list[Tensor] | None:
        """For `compile`: make the saved tensors private to this node, and list them. None if it runs user code."""
        return None

    def name(self) -> str:
        return type(self).__name__

    def register_hook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Call `fn(grad_inputs, grad_outputs)` after this step. What it returns replaces `grad_inputs`."""
        self.post_hooks = self.post_hooks or OrderedDict()
        return add_to(self.post_hooks, fn)

    def register_prehook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Call `fn(grad_outputs)` before this step. What it returns replaces them."""
        self.pre_hooks = self.pre_hooks or OrderedDict()
        return add_to(self.pre_hooks, fn)

    @functools.cached_property
    def metadata(self) -> dict[Any, Any]:
        return {}

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple(edge or (None, 0) for edge in self.edges)

    @property
    def has_hooks(self) -> bool:
        on_tensors = self.tensor_hooks and any(self.tensor_hooks.values())
        return bool(on_tensors or self.retained or self.pre_hooks or self.post_hooks or self.after_hooks)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class AccumulateGrad(Node):
    """The end of the graph at a leaf. The leaf owns it, so it refers back weakly."""

    sequence, is_leaf, needs_dense = float("inf"), True, False

    def __init__(self, leaf: Tensor | None) -> None:
        self.leaf: Callable[[], Tensor | None] = (lambda: None) if leaf is None else weakref.ref(leaf)

    @property
    def variable(self) -> Tensor | None:
        return self.leaf()

    def name(self) -> str:
        return "torch::autograd::AccumulateGrad"


# A view made under `no_grad` of a tensor that requires grad says that it does too, but passes no gradient on.
DEAD_END: Edge = (AccumulateGrad(None), 0)


@functools.cache
def named(kind: type[N], name: str) -> type[N]:
    """Programs print and compare the class name of a `grad_fn`."""
    return type(name, (kind,), {})


def reachable(roots: Iterable[Edge], boundary: Collection[Node]) -> list[Node]:
    found = dict.fromkeys(edge[0] for edge in roots)
    stack = list(found)
    while stack:
        node = stack.pop()
        for edge in () if node in boundary else node.edges:
            if edge is not None and edge[0] not in found:
                found[edge[0]] = None
                stack.append(edge[0])
    return list(found)


def version_of(tensor: Tensor) -> tuple[Counter, int, Spec]:
    """An item for `Node.versions`."""
    counter = stand_in(tensor)._counter
    return counter, counter.version, tensor._spec


FREED = (
    "Trying to backward through the graph a second time, but the first pass freed its saved tensors. "
    "Pass retain_graph=True to the first call, or run the forward pass again."
)


def overwritten_message(node: Node, spec: Spec, version: int, expected: int) -> str:
    return (
        "one of the variables needed for gradient computation has been modified by an inplace operation: "
        f"the {spec} tensor saved by {node.name()} is at version {version}; expected version {expected} instead. "
        "Use the out-of-place operator, or write to a clone()."
    )
