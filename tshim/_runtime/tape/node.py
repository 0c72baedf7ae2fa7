"""The nodes of the autograd graph."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tshim._core.spec import Spec
from tshim._core.state import Untraceable
from tshim._core.tensor import Tensor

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
    # Hooks, each a dict in order of registration. The first two are keyed by output number as well.
    tensor_hooks: dict[int, dict[int, Callable[..., Any]]] | None = None
    retained: dict[int, weakref.ref[Tensor]] | None = None
    pre_hooks: dict[int, Callable[..., Any]] | None = None
    post_hooks: dict[int, Callable[..., Any]] | None = None
    after_hooks: dict[int, Callable[..., Any]] | None = None  # a leaf's, for when its `.grad` is updated

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        """A gradient or None for each edge. At least one of `grads` is given, and only `needed` edges are used."""
        raise NotImplementedError(f"the derivative of {self.name()} is not implemented")

    def release(self) -> None:
        """Drop what was saved, after a backward pass that does not retain the graph."""

    def freeze(self) -> list[Tensor]:
        """For `compile`: make the saved tensors private to this node, and list them."""
        raise Untraceable(f"its result depends on {self.name()}, whose backward pass cannot be compiled")

    def name(self) -> str:
        return type(self).__name__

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

    sequence, is_leaf = float("inf"), True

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
