"""Forward-mode derivatives: tensors that carry a tangent through the operators."""

from typing import Any, NamedTuple

from tshim._core.contexts import ContextDecorator
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._tape import duals
from tshim._tensor import transform_primitives

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    primal: Tensor
    tangent: Tensor | None


def enter_dual_level() -> int:
    """Start a forward pass, and give its number."""
    duals.JVP.set((*state.duals, duals.Dual()))
    return len(state.duals) - 1


def exit_dual_level(*, level: int | None = None) -> None:
    """End the innermost forward pass, and drop its tangents."""
    if not state.duals or level not in (None, len(state.duals) - 1):
        raise RuntimeError("Trying to exit a forward AD level that was not the last one that was created.")
    duals.JVP.set(state.duals[:-1])


class dual_level(ContextDecorator):
    """The context in which tensors can carry tangents."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *exception: Any) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """`tensor` with `tangent` attached."""
    return transform_primitives.make_dual(tensor, tangent, -1 if level is None else level)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor without its tangent, and the tangent or None."""
    if not state.duals:
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(*transform_primitives.unpack_dual(tensor, -1 if level is None else level))


def __getattr__(name: str) -> int:
    """`_current_level` is the number of this thread's innermost forward pass, or -1."""
    if name != "_current_level":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return len(state.duals) - 1
