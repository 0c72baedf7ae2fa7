"""The operators beneath forward-mode derivatives, `vmap` and `backward`."""

import weakref
from typing import Any

from tshim._core import dtypes
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._registry import composite
from tshim._tape import batches, duals, history
from tshim._tape.batches import Level, levels_of
from tshim._tensor import passes


def _without(tensor: Tensor, dual: duals.Dual | None) -> Tensor:
    """The same memory and history, and the same tangents but for that of one pass."""
    twin = history.twin(tensor)
    if dual is not None:
        dual.forget(twin)
    return twin


def _pass_at(level: int) -> duals.Dual | None:
    return state.duals[level] if -len(state.duals) <= level < len(state.duals) else None


@composite("_make_dual")
def make_dual(primal: Tensor, tangent: Tensor, level: int) -> Tensor:
    if (dual := _pass_at(level)) is None:
        raise RuntimeError("Trying to create a dual Tensor for forward AD but no level exists: use dual_level().")
    if min(primal.dtype.kind, tangent.dtype.kind) < dtypes.FLOATING:
        raise ValueError(f"Expected floating point or complex tensors, but got {primal.dtype} and {tangent.dtype}")
    if tangent.shape != primal.shape:
        raise RuntimeError(f"a tangent must have the size of its tensor: {tangent.shape} is not {primal.shape}")
    result = _without(primal.contiguous() if primal._spec.expanded else primal, dual)
    with dual.beneath():
        tangent = tangent.to(primal.dtype)
        if tangent._spec.kind is None and tangent._spec.strides != result._spec.strides:
            tangent = tangent.clone()  # as in PyTorch, a write to the dual does not reach such a tangent
    dual.set(result, tangent)
    return result


@composite("_unpack_dual")
def unpack_dual(tensor: Tensor, /, level: int) -> tuple[Tensor, Tensor | None]:
    dual = _pass_at(level)
    return _without(tensor, dual), None if dual is None else dual.get(tensor)


@composite("_fw_primal")
def primal_of(self: Tensor, level: int) -> Tensor:
    return _without(self, _pass_at(level))


# These two operators name a level of `vmap` by a number.
_numbered: weakref.WeakValueDictionary[tuple[int, int], Level] = weakref.WeakValueDictionary()


def _level(number: int, size: int) -> Level:
    return _numbered.get((number, size)) or _numbered.setdefault((number, size), Level(size, "error"))


@composite("_add_batch_dim")
def add_batch_dim(self: Tensor, batch_dim: int, level: int) -> Tensor:
    found = _level(level, self.size(batch_dim))
    if found in levels_of(self):
        raise RuntimeError(f"the tensor has a batch dimension at level {level} already")
    return batches.hide(self.movedim(batch_dim, 0), found)


@composite("_remove_batch_dim")
def remove_batch_dim(self: Tensor, level: int, batch_size: int, out_dim: int) -> Any:
    if any(
        number == level and size != batch_size and each in levels_of(self) for (number, size), each in _numbered.items()
    ):
        raise RuntimeError(f"the batch dimension at level {level} does not have the size {batch_size}")
    return batches.reveal(self, _level(level, batch_size)).movedim(0, out_dim)


@composite("_backward")
def backward(
    self: Tensor, inputs: list[Tensor], gradient: Tensor | None, retain_graph: bool | None, create_graph: bool
) -> None:
    passes.backward(self, gradient, retain_graph, create_graph, inputs=inputs or None)
