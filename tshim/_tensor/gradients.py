"""A tensor's part in autograd: `requires_grad`, `grad`, hooks and `detach`."""

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tshim._core import dtypes
from tshim._core.hooks import RemovableHandle, add_to
from tshim._core.mistakes import warn
from tshim._core.stack import unwatched
from tshim._core.state import ANY_STACK, state
from tshim._core.storage import Counter
from tshim._core.tensor import Tensor, access, alias, extends_tensor, point_at, stand_in
from tshim._dispatch.overrides import shortcut_for
from tshim._registry import aten, composite
from tshim._tape import duals, history
from tshim._tape.node import DEAD_END, AccumulateGrad, Node
from tshim._tensor import passes


@composite("detach")
def detach(self: Tensor) -> Tensor:
    """A tensor on the same memory, outside the graph: no gradient flows back through it.

    A write to either shows in both. Add `.clone()` for a copy.

    Shape:
        That of the tensor.

    Example:
        >>> import tshim as torch
        >>> x = torch.tensor(3.0, requires_grad=True)
        >>> (x * x.detach()).backward()
        >>> x.grad
        tensor(3.)
    """
    return alias(self, self._spec, self._offset)


@composite("detach_")
def detach_(self: Tensor) -> Tensor:
    """Take this tensor out of the graph."""
    if self._is_view():
        raise RuntimeError("Can't detach views in-place. Use detach() instead.")
    access(self)._edge = None
    return self


@composite("requires_grad_")
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Say whether autograd records what is done with this leaf, and return it.

    Only floating-point and complex tensors can require grad.

    Args:
        requires_grad: False freezes it.

    Example:
        >>> import tshim as torch
        >>> torch.ones(2).requires_grad_()
        tensor([1., 1.], requires_grad=True)
    """
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad must be a bool, not {type(requires_grad).__name__}")
    if requires_grad and self._spec.dtype.kind < dtypes.FLOATING:
        raise RuntimeError("only Tensors of floating point and complex dtype can require gradients")
    own = access(self)
    if not history.is_leaf(own):
        if not requires_grad:
            raise RuntimeError("you can only change requires_grad flags of leaf variables. Use detach() instead.")
    elif requires_grad:
        duals.carry(own, own)
        own._edge, own._view = history.leaf_edge(own), None
    elif own._edge is not DEAD_END:
        own._edge = None
    return self


@composite("retain_grad")
def retain_grad(self: Tensor) -> None:
    """Fill `.grad` in backward passes although this is no leaf."""
    with unwatched():
        node, number = _recorded(self, "retain_grad on")
    if type(node) is not AccumulateGrad:
        node.retained = {**(node.retained or {}), number: weakref.ref(self)}


for _name in ("is_leaf", "output_nr", "retains_grad"):
    composite(_name)(lambda self, /, name=_name: getattr(self, name))


def _uncounted(tensor: Tensor) -> Tensor:
    tensor._counter = Counter()
    return tensor


composite("data")(lambda self, /: _uncounted(aten.detach(self)))


@shortcut_for(aten.data)
def data(self: Tensor) -> Tensor:
    return _uncounted(detach(self))


@composite("set_data")
def set_data(self: Tensor, new_data: Tensor) -> None:
    if not isinstance(new_data, Tensor):
        raise TypeError(f"Variable data has to be a tensor, but got {type(new_data).__name__}")
    if stand_in(self)._edge is not None and new_data.dtype.kind < dtypes.FLOATING:
        raise RuntimeError("data set to a tensor that requires gradients must be floating point or complex dtype")
    new_data = access(new_data)
    point_at(self, new_data._storage, new_data._spec, new_data._offset)


def _recorded(tensor: Tensor, action: str) -> tuple[Node, int]:
    edge = history.edge_of(access(tensor))
    if edge is None:
        raise RuntimeError(f"cannot {action} a tensor that doesn't require gradient")
    if state.trace is not None:
        state.trace.hooks_into(edge[0])
    return edge


def _get_grad(self: Tensor) -> Tensor | None:
    if ANY_STACK and state.trace is not None:
        self = state.trace.uses_grad(self)
    grad, edge = getattr(self, "_grad", None), self._edge
    if grad is None and edge is not None and not edge[0].is_leaf and edge[1] not in (edge[0].retained or ()):
        warn(
            "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed, and backward does not fill "
            "that. Read the .grad of the tensor that it was computed from, or call .retain_grad() first."
        )
    return grad


def _set_grad(self: Tensor, grad: Tensor | None = None) -> None:
    if grad is not None:
        if not isinstance(grad, Tensor):
            raise TypeError(f"assigned grad expected to be a Tensor or None but got grad of type {type(grad).__name__}")
        if grad is self:
            raise RuntimeError("can't assign Variable as its own grad")
        if (grad.shape, grad.dtype, grad.device) != (self.shape, self.dtype, self.device):
            raise RuntimeError(f"assigned grad has a different size, type or device: {grad._spec} for a {self._spec}")
    if ANY_STACK and state.trace is not None:
        self = state.trace.uses_grad(self, reads=False)
    self._grad = grad


def _set_requires_grad(self: Tensor, requires_grad: bool) -> None:
    if not isinstance(requires_grad, bool):
        raise RuntimeError("requires_grad must be a bool")
    if not history.is_leaf(self):
        raise RuntimeError("you can only change requires_grad flags of leaf variables. Use detach() instead.")
    requires_grad_(self, requires_grad)


@extends_tensor
class _Gradients:
    detach, detach_ = shortcut_for(aten.detach)(detach), shortcut_for(aten.detach_)(detach_)
    requires_grad_, retain_grad = shortcut_for(aten.requires_grad_)(requires_grad_), retain_grad
    data = property(data, set_data, doc="This tensor's memory, outside the graph. Writes to it are not tracked.")
    grad = property(_get_grad, _set_grad, _set_grad, "The sum of the gradients that backward passes have left here.")
    requires_grad = property(lambda self: history.edge_of(self) is not None, _set_requires_grad)
    is_leaf = property(history.is_leaf)

    @property
    def grad_fn(self: Any) -> Node | None:
        """The graph node that made this tensor."""
        return None if history.is_leaf(self) else stand_in(self)._edge[0]

    @property
    def output_nr(self: Any) -> int:
        return 0 if history.is_leaf(self) else stand_in(self)._edge[1]

    @property
    def retains_grad(self: Any) -> bool:
        return not history.is_leaf(self) and stand_in(self)._edge[1] in (stand_in(self)._edge[0].retained or ())

    def backward(
        self: Any,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add the gradient of this tensor to the `.grad` of the leaves that it depends on.

        Gradients accumulate over calls, so a training loop clears them with `zero_grad()`.

        Formula:
            leaf.grad += sum over i of gradient[i] * d self[i] / d leaf

        Args:
            gradient: A weight for each element. A tensor with a single element needs none.
            retain_graph: Keep the graph for another pass. By default it follows `create_graph`.
            create_graph: Record this pass, so that the gradients can be differentiated.
            inputs: Fill the `.grad` of these tensors only.

        Shape:
            `gradient` has this tensor's shape, and each `.grad` has its leaf's.

        Example:
            >>> import tshim as torch
            >>> x = torch.tensor([3.0, 4.0], requires_grad=True)
            >>> (x * x).sum().backward()
            >>> x.grad
            tensor([6., 8.])
        """
        passes.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook` with this tensor's gradient. A tensor that it returns replaces the gradient."""
        node, number = _recorded(self, "register a hook on")
        if node.tensor_hooks is None:
            node.tensor_hooks = {}
        return add_to(node.tensor_hooks.setdefault(number, OrderedDict()), hook)

    @property
    def _backward_hooks(self: Any) -> dict[int, Callable[[Tensor], Tensor | None]] | None:
        """The hooks that `register_hook` has added, if it was ever called."""
        node, number = self._edge or (None, 0)
        return None if node is None else (node.tensor_hooks or {}).get(number)

    def register_post_accumulate_grad_hook(self: Any, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Call `hook` with this leaf once its `.grad` is updated."""
        node = _recorded(self, "register a hook on")[0]
        if not isinstance(node, AccumulateGrad):
            raise RuntimeError("post accumulate grad hooks cannot be registered on non-leaf tensors")
        if node.after_hooks is None:
            node.after_hooks = OrderedDict()
        return add_to(node.after_hooks, hook)
