"""The context and the graph node of one call of a custom `Function`."""

from __future__ import annotations

import weakref
from typing import Any

from tshim._core.sizes import expands_to
from tshim._core.spec import Spec
from tshim._core.state import state
from tshim._core.tensor import Tensor, alias, stand_in
from tshim._registry import aten
from tshim._tape import duals
from tshim._tape.node import Grads, Node, overwritten_message


class FunctionCtx:
    """What `forward` leaves for `backward`. Any attribute may be set on it."""

    needs_input_grad: tuple[bool, ...] = ()
    to_save: tuple[Any, ...] = ()
    saved_for_forward: tuple[Any, ...] = ()
    dirty_tensors: tuple[Tensor, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    materialize_grads = True
    _node: weakref.ref[CustomNode] | None = None
    _in_jvp = False

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which is refused them if they are overwritten meanwhile."""
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`."""
        self.saved_for_forward = tensors

    def mark_dirty(self, *args: Tensor) -> None:
        """Say that these inputs were written in place. They must be returned too."""
        self.dirty_tensors = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Say that these outputs have no gradient."""
        self.non_differentiable = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, or None, for an output that received no gradient."""
        self.materialize_grads = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if self._in_jvp:
            return self.saved_for_forward
        node = None if self._node is None else self._node()
        return () if node is None else node.unpack()

    saved_variables = saved_tensors


class CustomNode(Node):
    """There is one edge for each tensor argument. `inputs` has a spec for each of those, and None for the others."""

    needs_dense = False
    function: Any
    ctx: FunctionCtx
    inputs: list[Spec | None]
    results: list[Spec | None]

    def __getattr__(self, name: str) -> Any:
        if name == "ctx":
            raise AttributeError(name)
        return getattr(self.ctx, name)  # in PyTorch the context is the node

    def user_context(self) -> Any:
        return self.ctx

    def keep(self) -> None:
        """Take over what the context was told to save. An output is held apart from its history, to make no cycle."""
        self._saved: list[Any] = []
        hooks = state.saved_hooks[-1:]
        self._unpack = hooks[0][1] if hooks else None
        for tensor in self.ctx.to_save:
            if tensor is None:
                self._saved.append(None)
                continue
            if not isinstance(tensor, Tensor):
                raise TypeError(f"save_for_backward can only save tensors, not {type(tensor).__name__}")
            edge = stand_in(tensor)._edge
            number = edge[1] if edge is not None and edge[0] is self else None
            held = tensor if number is None else _twin(tensor, None)
            if hooks:
                self._saved.append((hooks[0][0](held), None, number, None if number is not None else edge))
            else:
                self._saved.append((held, tensor._version, number, None))
        self.ctx.to_save, self.ctx._node = (), weakref.ref(self)

    def unpack(self) -> tuple[Tensor | None, ...]:
        self.check_saved()
        return tuple(saved and self._restored(*saved) for saved in self._saved)

    def _restored(self, held: Any, version: int | None, number: int | None, edge: Any) -> Tensor:
        if self._unpack is not None:
            return _twin(self._unpack(held), edge if number is None else (self, number))
        if held._version != version:
            raise RuntimeError(overwritten_message(self, held._spec, held._version, version or 0))
        return held if number is None else _twin(held, (self, number))

    def release(self) -> None:
        if self._saved:
            self._saved, self.freed = [], True

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        given = iter(grads)
        arguments = [spec and self._filled(next(given), spec) for spec in self.results]
        found = self.function.backward(self.ctx, *arguments)
        found = found if isinstance(found, tuple) else (found,)
        count = len(self.inputs)
        if len(found) < count or any(extra is not None for extra in found[count:]):
            raise RuntimeError(
                f"function {self.name()} returned an incorrect number of gradients (expected {count}, got {len(found)})"
            )
        results: list[Tensor | None] = []
        for position, (spec, grad) in enumerate(zip(self.inputs, found, strict=False)):
            if spec is not None:
                results.append(self._fitted(grad, spec, position) if needed[len(results)] else None)
            elif grad is not None:
                raise RuntimeError(f"function {self.name()} returned a gradient for argument {position}, no tensor")
        return results

    def _filled(self, grad: Tensor | None, spec: Spec) -> Tensor | None:
        if grad is None and self.ctx.materialize_grads:
            return aten.zeros(spec.shape, dtype=spec.dtype, device=spec.device)
        return grad

    def _fitted(self, grad: Any, spec: Spec, position: int) -> Tensor | None:
        if grad is None:
            return None
        if not isinstance(grad, Tensor):
            raise RuntimeError(f"{self.name()} must return tensors or None, not {type(grad).__name__}")
        if not expands_to(spec.shape, grad.shape):
            raise RuntimeError(
                f"Function {self.name()} returned an invalid gradient at index {position} - got {list(grad.shape)} "
                f"but expected shape compatible with {list(spec.shape)}"
            )
        return aten.to(grad if grad.shape == spec.shape else grad.sum_to_size(spec.shape), spec.device, spec.dtype)


def _twin(tensor: Tensor, edge: Any) -> Tensor:
    twin = duals.carry(tensor, alias(tensor, tensor._spec, tensor._offset))
    twin._edge = edge
    return twin
