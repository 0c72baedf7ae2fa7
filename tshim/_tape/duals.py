"""Forward-mode derivatives: the tangent that a tensor carries. As in reverse mode, a view's comes from its base's."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

from tshim._core.stack import Call, Interpreter, Rest
from tshim._core.state import state
from tshim._core.tensor import Tensor, alias, stand_in
from tshim._registry import aten

_STALE = object()


class Dual:
    """One forward pass: the tangents of its tensors, which go when their tensor does."""

    def __init__(self) -> None:
        self._tangents: dict[int, tuple[weakref.ref[Tensor], Tensor]] = {}

    def get(self, tensor: Tensor) -> Tensor | None:
        tensor = stand_in(tensor)
        if id(tensor) in self._tangents:
            return self._tangents[id(tensor)][1]
        base = tensor._view and tensor._view[0]
        if base is None or id(base) not in self._tangents:
            return None
        whole = self._laid_out(base)
        size, own = base.itemsize, tensor.itemsize
        view = alias(whole, tensor._spec, tensor._offset + (whole._offset - base._offset) * size // own)
        view._view = whole, _STALE, None  # so that its history is read from `whole` when it is needed
        return view

    def _laid_out(self, base: Tensor) -> Tensor:
        """The tangent of `base`, with the same strides, so that the geometry of any view fits it too."""
        tangent = self._tangents[id(base)][1]
        if tangent._spec is not base._spec or tangent._view is not None:
            with self.beneath():
                tangent = base.new_empty_strided(base.shape, base.stride()).copy_(tangent)
            self.set(base, tangent)
        return tangent

    def set(self, tensor: Tensor, tangent: Tensor) -> None:
        tangents, key = self._tangents, id(tensor := stand_in(tensor))
        tangents[key] = weakref.ref(tensor, lambda _: tangents.pop(key, None)), tangent

    def write(self, tensor: Tensor, tangent: Tensor) -> None:
        """The tensor was written in place, and this is the tangent of its new values."""
        tensor = stand_in(tensor)
        holder = tensor if tensor._view is None or id(tensor) in self._tangents else tensor._view[0]
        with self.beneath():
            old = self.get(holder)
            if old is None or not _can_take(old, tangent):
                if holder is tensor:
                    self.set(tensor, tangent)
                    return
                self.set(holder, aten.zeros_like(holder) if old is None else old.clone())
            self.get(tensor).copy_(tangent)  # type: ignore[union-attr]

    def forget(self, tensor: Tensor) -> None:
        self._tangents.pop(id(tensor), None)

    def beneath(self) -> contextlib.AbstractContextManager[None]:
        """Work in here is differentiated only by the passes that enclose this one."""
        return JVP.using(state.duals[: state.duals.index(self)] if self in state.duals else state.duals)


def _can_take(old: Tensor, new: Tensor) -> bool:
    """Whether a tangent can be overwritten in place, so that all who hold it see the new one."""
    is_plain = old._storage.buffer.is_plain and new._storage.buffer.is_plain and not old._spec.expanded
    return is_plain and not (state.duals or old.requires_grad or new.requires_grad)


class _Jvp(Interpreter[tuple[Dual, ...]]):
    """The setting is the open forward passes, outermost first."""

    rank, stages, setting = 8, ("plan",), "duals"

    def interpret(self, call: Call, rest: Rest) -> Any:
        """Run the plan, and give its outputs their tangents in each pass."""
        plan, (tensors, numbers) = call.target, call.args
        found = [(dual, plan.tangents(dual, tensors, numbers)) for dual in state.duals if plan.differentiable]
        outputs = rest(call)
        for dual, tangents in found:
            for number, tangent in tangents.items():
                (dual.set if number < len(outputs) - len(plan.targets) else dual.write)(outputs[number], tangent)
        return outputs


JVP = _Jvp()


def carry(source: Tensor, result: Tensor, change: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """Give `result`, which was made from `source` without an operator, the tangents that follow."""
    for dual in state.duals:
        if (tangent := dual.get(source)) is not None:
            with dual.beneath():
                dual.set(result, tangent if change is None else change(tangent))
    return result
