"""Making views: new geometry on the same storage, tied to its base for autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tshim._core import strides
from tshim._core.sizes import less, wrap_dim
from tshim._core.spec import Geometry, Spec, spec_for
from tshim._core.state import state
from tshim._core.tensor import Tensor, alias, point_at
from tshim._registry.definitions import View
from tshim._tape import duals, history
from tshim._tape.node import DEAD_END, Edge


def make_view(parent: Tensor, spec: Spec, offset: int) -> tuple[Tensor, Edge | None]:
    """A view, and the parent's edge if the caller must now record the view on the tape."""
    view = alias(parent, spec, offset)
    base, _, origin = parent._view or (parent, None, None)
    if not state.grad_enabled:
        view._view = base, base._edge, origin or history.MADE_WITHOUT_GRAD if base._edge else origin
        view._edge = base._edge and DEAD_END
        return view, None
    view._view = base, base._edge, origin
    return view, (base._edge or parent._edge) and history.edge_of(parent)


def record_view(view: Tensor, edge: Edge, parent: Spec, name: str, relative: Geometry) -> None:
    node = history.view_node(history.ViewNode, name, edge, parent, (view._spec,))
    node.relative = relative
    view._edge = (node, 0)


def as_contiguous(spec: Spec) -> Geometry:
    return Geometry(spec.shape, strides.contiguous(spec.shape), 0, spec.dtype)


class ViewPlan:
    """One view operator, for one spec and one set of arguments."""

    def __init__(self, definition: View, name: str, place: Callable[[Geometry], Any], spec: Spec, dim: Any) -> None:
        self.definition, self.name, self.place, self.parent = definition, name, place, spec
        self.relative: Geometry | None = None
        self.copy: Callable[..., Any] | None = None
        if not definition.absolute:
            self._settle(place(spec.geometry()), dim)

    def _settle(self, found: Any, dim: Any) -> None:
        self.pieces = None
        if isinstance(found, list):
            self.pieces = [(spec_for(piece, self.parent.device), piece.offset) for piece in found]
            self.dim = wrap_dim(dim, self.parent.ndim)
        self.spec = spec_for(found, self.parent.device) if isinstance(found, Geometry) else None
        self.shift = found.offset if isinstance(found, Geometry) else 0

    def run(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
        parent = tensors[0]
        if self.definition.absolute:
            return self._placed_directly(parent)
        if self.spec is None:
            return self.copy(None, tensors, numbers) if self.pieces is None else self._split(parent)  # type: ignore[misc]
        view, edge = make_view(parent, self.spec, parent._offset + self.shift)
        if edge is not None:
            record_view(view, edge, self.parent, self.name, self._relative())
        return view if self.definition.tied else _untied(view)

    def _relative(self) -> Geometry:
        if self.relative is None:
            self.relative = self.place(as_contiguous(self.parent))
        return self.relative

    def _split(self, parent: Tensor) -> tuple[Tensor, ...]:
        views, node = [], None
        for number, (spec, shift) in enumerate(self.pieces or ()):
            view, edge = make_view(parent, spec, parent._offset + shift)
            if edge is not None:
                if node is None:
                    specs = [piece for piece, _ in self.pieces or ()]
                    node = history.view_node(history.PiecesNode, self.name, edge, self.parent, specs)
                    node.dim = self.dim
                view._edge, view._view = (node, number), (*view._view[:2], history.ONE_OF_MANY)
            views.append(view if self.definition.tied else _untied(view))
        return tuple(views)

    def _placed_directly(self, parent: Tensor) -> Tensor:
        if state.trace is not None:
            state.trace.needs_offset(parent)
        found = self.place(self.parent.geometry(parent._offset))
        spec = spec_for(found, self.parent.device)
        if spec.numel != 0 and less(parent._storage.nbytes, (found.offset + spec.span) * spec.dtype.itemsize):
            raise RuntimeError(
                f"setStorage: sizes {list(spec.shape)}, strides {list(spec.strides)} and storage offset {found.offset} "
                f"are out of bounds for storage of size {parent._storage.nbytes}"
            )
        if not self.definition.differentiable:
            return alias(parent, spec, found.offset)
        view, edge = make_view(parent, spec, found.offset)
        if edge is not None and spec.dtype is self.parent.dtype:
            view._edge = history.strided_edge(parent, view)
        elif edge is not None:
            record_view(view, edge, self.parent, self.name, self._relative())
        return view


def _untied(view: Tensor) -> Tensor:
    duals.carry(view, view)
    view._view, view._edge = None, None if view._edge is DEAD_END else view._edge
    return view


def take_over(tensor: Tensor, view: Tensor) -> Tensor:
    """The in-place variant of a view operator: the tensor takes the view's geometry and history."""
    if state.grad_enabled and view._edge is not None:
        history.check_writable(tensor)
        tensor._edge = view._edge
    duals.carry(view, tensor)
    if tensor._spec.kind is not None:
        point_at(tensor, view._storage, view._spec, view._offset)  # a view of parts has a storage of its own
    tensor._spec, tensor._offset = view._spec, view._offset
    tensor._counter.version += 1
    return tensor
