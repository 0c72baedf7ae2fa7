"""A tensor's place in the graph, and how views and writes change it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.spec import Geometry, Spec, spec_for, spec_of
from tshim._core.state import ANY_STACK, is_transforming, state
from tshim._core.tensor import Tensor, alias, stand_in, wrap
from tshim._core.window import Window, to_logical, to_physical, window_of
from tshim._registry import aten
from tshim._tape import duals, placements
from tshim._tape import plan as plans
from tshim._tape.node import DEAD_END, AccumulateGrad, Edge, Grads, Node, named, next_sequence

# Why a view may not be written while autograd is recording.
MADE_WITHOUT_GRAD = "was created in no_grad mode"
ONE_OF_MANY = "is the output of a function that returns multiple views"


class FromFunction(NamedTuple):
    """The view's history is a custom Function's, and not its base's. So it holds only at this version of the memory."""

    version: int

    def __str__(self) -> str:
        return "a custom Function returned"


class OverwrittenNode(Node):
    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        raise RuntimeError(
            "A custom Function returned one of its inputs or a view of one, and that has been modified inplace since, "
            "so the Function's backward no longer applies. Return a clone() from the Function."
        )


def edge_of(tensor: Tensor) -> Edge | None:
    """Where the tensor's gradient goes. A view whose base was written since is read from the base anew."""
    if ANY_STACK:
        tensor = stand_in(tensor)
    if tensor._view is not None:
        base, seen, origin = tensor._view
        if type(origin) is FromFunction:
            if origin.version != tensor._counter.version and (edge := tensor._edge) is not None:
                node = view_node(OverwrittenNode, "AsStridedBackward0", edge, base._spec, (tensor._spec,))
                node.edges += (base._edge,)
                tensor._edge, tensor._view = (node, 0), (base, base._edge, FromFunction(tensor._counter.version))
        elif base._edge is not seen:
            if base._edge is None or tensor._spec.dtype.kind < dtypes.FLOATING:
                tensor._edge = None
            elif origin is MADE_WITHOUT_GRAD:
                tensor._edge = DEAD_END
            else:
                plan, offsets = _placed(_reader, base, tensor)
                _move(tensor, (plan.node([base._edge], offsets), 0))
            tensor._view = base, base._edge, origin
    return tensor._edge  # type: ignore[no-any-return]


def records(tensors: Sequence[Tensor]) -> bool:
    """Whether an operator on these tensors would go on the tape."""
    return state.grad_enabled and any(map(edge_of, tensors))


def leaf_edge(tensor: Tensor) -> Edge:
    """The same edge each time, so that hooks and recorded graphs outlast `requires_grad` being switched off and on."""
    if not hasattr(tensor, "_accumulator"):
        tensor._accumulator = (AccumulateGrad(tensor), 0)
    return tensor._accumulator  # type: ignore[no-any-return]


def twin(tensor: Tensor, recorded: bool = True) -> Tensor:
    """A tensor of its own on the same memory, with the same tangents and, if `recorded`, a gradient that flows back."""
    found = duals.carry(tensor, alias(tensor, tensor._spec, tensor._offset))
    if not recorded or not state.grad_enabled or (edge := edge_of(tensor)) is None:
        return found
    if tensor._spec.kind is not None:
        found._edge = view_node(PassNode, "AliasBackward0", edge, tensor._spec, (tensor._spec,)), 0
    else:
        found._edge = view_node(ViewNode, "AliasBackward0", edge, tensor._spec, (tensor._spec,)), 0
        found._edge[0].relative = spec_of(tensor.dtype, tensor.device, tensor._spec.shape).geometry()
    return found


def is_leaf(tensor: Tensor) -> bool:
    edge = edge_of(tensor)
    return edge is None or type(edge[0]) is AccumulateGrad


def check_writable(tensor: Tensor) -> None:
    """Raise unless autograd can record a write to the tensor."""
    tensor, remedy = stand_in(tensor), "Write under `with torch.no_grad():`, or to a clone()."
    if tensor._view is not None:
        base, _, origin = tensor._view
        if origin is not None:
            raise RuntimeError(f"A view that {origin} is being modified inplace with grad mode enabled. {remedy}")
        if base._edge is not None and is_leaf(base):
            raise RuntimeError(
                f"a view of a leaf Variable that requires grad is being used in an in-place operation. {remedy}"
            )
    elif tensor._edge is not None and is_leaf(tensor):
        raise RuntimeError(f"a leaf Variable that requires grad is being used in an in-place operation. {remedy}")


def rebase(tensor: Tensor, edge: Edge) -> None:
    """Record that the tensor now holds the output `edge`. For a view, that is a functional update of its base."""
    tensor = stand_in(tensor)
    if tensor._view is None:
        _move(tensor, edge)
    else:
        base = tensor._view[0]
        plan, offsets = _placed(_updater, base, tensor)
        _move(base, (plan.node([base._edge, edge], offsets), 0))


def _move(tensor: Tensor, edge: Edge) -> None:
    old, tensor._edge = tensor._edge, edge
    if old is not None and old[0].retained and old[1] in old[0].retained:
        edge[0].retained = {**(edge[0].retained or {}), edge[1]: old[0].retained.pop(old[1])}


def _placed(make: Callable[[Window, Window], plans.Plan], base: Tensor, view: Tensor) -> tuple[plans.Plan, list[int]]:
    held = base._storage.spec
    if base._spec is held and (
        found := placements.padded_plan(held, view._spec, view._offset, make is _updater, [base])
    ):
        return found
    held = spec_of(base._spec.dtype, held.device, (held.numel * held.dtype.itemsize // base._spec.dtype.itemsize,))
    outer, inner = (window_of(held, tensor._spec).at(tensor._offset) for tensor in (base, view))
    return make(outer, inner), [base._offset, view._offset]


def _as_storage(outer: Window, base: jax.Array, offset: Any) -> jax.Array:
    if outer.whole:
        return to_physical(base, outer.spec)  # type: ignore[no-any-return]
    return outer.write(jnp.zeros(outer.held.shape, base.dtype), base, offset)


@functools.lru_cache(maxsize=4096)
def _reader(outer: Window, inner: Window) -> plans.Plan:
    def read(xp: Any, arrays: Sequence[jax.Array], offsets: Sequence[Any]) -> jax.Array:
        return inner.read(_as_storage(outer, arrays[0], offsets[0]), offsets[1] if inner.movable else 0)

    return plans.linear("AsStridedBackward0", read, outer.spec)


@functools.lru_cache(maxsize=4096)
def _updater(outer: Window, inner: Window) -> plans.Plan:
    def update(xp: Any, arrays: Sequence[jax.Array], offsets: Sequence[Any]) -> Any:
        data = inner.write(_as_storage(outer, arrays[0], offsets[0]), arrays[1], offsets[1] if inner.movable else 0)
        return to_logical(data, outer.spec) if outer.whole else outer.read(data, offsets[0])

    return plans.linear("CopySlices", update, outer.spec, inner.spec)


def strided_edge(parent: Tensor, view: Tensor) -> Edge:
    """The edge of a view that was placed in the storage directly, and may reach outside its parent."""
    base = parent if parent._view is None or type(parent._view[2]) is FromFunction else parent._view[0]
    plan, offsets = _placed(_reader, base, view)
    return plan.node([base._edge], offsets), 0


@functools.lru_cache(maxsize=4096)
def _placement(relative: Geometry, parent: Spec) -> tuple[Spec, Spec, Window, dict[Spec, Spec]]:
    """A view and its contiguous parent, the window between them, and room for the view that each gradient becomes."""
    inner, held = spec_for(relative, parent.device), spec_of(parent.dtype, parent.device, parent.shape)
    return inner, held, window_of(held, inner).at(relative.offset), {}


class ViewNode(Node):
    """The backward pass of a view. `relative` is where the view would lie if its parent were contiguous."""

    parent: Spec
    relative: Geometry

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        grad: Any = grads[0]
        parent, (inner, held, window, views) = self.parent, _placement(self.relative, self.parent)
        if window.whole:  # the same elements in another order, so the gradient is a view too
            origin = grad._view or (grad, None, None)
            is_plain = not ANY_STACK and origin[0]._edge is None is grad._edge and type(grad) is Tensor
            if (is_plain := is_plain and grad._storage.buffer.is_plain) and (spec := views.get(grad._spec)) is not None:
                found = alias(grad, spec, grad._offset)
                found._view = origin
                return [found]
            found = (grad if inner.order is None else grad.permute(inner.order)).reshape(parent.shape)
            if is_plain and found._storage is grad._storage and found is not grad:
                views[grad._spec] = found._spec
            return [found]
        if grad._storage.buffer.on_host and self._scatters_on_host(inner, window):
            whole = wrap(np.zeros(parent.shape, parent.numpy), held)
            alias(whole, inner, self.relative.offset).copy_(grad)
            return [whole]
        padded = placements.padded_plan(held, inner, self.relative.offset, False, [grad])
        plan, numbers = padded or (_reader(window_of(held, held), window), [0, self.relative.offset])
        return plan.node(self.edges, numbers).apply(grads, needed)

    def _scatters_on_host(self, inner: Spec, window: Window) -> bool:
        """Whether backward only copies the gradient into zeros, which then needs no kernel."""
        plain = (
            inner.dtype is self.parent.dtype and inner.device is CPU and not (state.grad_enabled or is_transforming())
        )
        return plain and not (inner.expanded or window.by_index)

    def freeze(self) -> list[Tensor]:
        return []


class PassNode(Node):
    """Hands the gradient on as it is."""

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        return grads


class PiecesNode(Node):
    """The backward pass of views that tile one dimension of their parent."""

    parent: Spec
    dim: int

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        pieces = [
            aten.zeros(spec.shape, dtype=spec.dtype, device=spec.device) if grad is None else grad
            for grad, spec in zip(grads, self.outputs, strict=True)
        ]
        return [(aten.cat if self.outputs[0].ndim == self.parent.ndim else aten.stack)(pieces, self.dim)]

    def freeze(self) -> list[Tensor]:
        return []


def view_node(kind: Any, name: str, edge: Edge, parent: Spec, outputs: Sequence[Spec]) -> Any:
    node: Any = named(kind, name)()
    node.edges, node.parent, node.outputs, node.sequence = (edge,), parent, outputs, next_sequence()
    return node
