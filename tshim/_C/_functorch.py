"""What libraries ask about the transforms of `func`, and about the tensors inside them."""

import weakref

from tshim._core.buffer import MissingBuffer
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._tape.batches import levels_of, reveal
from tshim._tape.transforms import Transform, TransformType
from tshim.func import _vmap
from tshim.func._vmap import _remove_batch_dim
from tshim.utils.weak import WeakIdKeyDictionary

__all__ = [
    "TransformType",
    "_add_batch_dim",
    "_remove_batch_dim",
    "get_interpreter_stack",
    "get_unwrapped",
    "is_batchedtensor",
    "is_functorch_wrapped_tensor",
    "is_legacy_batchedtensor",
]

_OUTDATED = MissingBuffer(RuntimeError, "this tensor is from a vmap that has ended, and its source was modified since")
# For each tensor: its version, and the samples that were made of it at that version.
_handed_out = WeakIdKeyDictionary()


def _add_batch_dim(tensor: Tensor, in_dim: int, vmap_level: int) -> Tensor:
    """The samples of `tensor`. A locked TensorDict keeps those of every call, so outdated ones give up their memory."""
    samples = _vmap._add_batch_dim(tensor, in_dim, vmap_level)
    if state.trace is None and not tensor.is_inference():
        version, earlier = _handed_out.get(tensor, (tensor._version, []))
        earlier = [each for each in earlier if each() is not None]
        if version != tensor._version:
            for old in (each() for each in earlier):
                if old is not None and not {*levels_of(old)} & {*state.levels}:
                    old._storage.buffer, old._edge = _OUTDATED, None
            earlier = []
        _handed_out[tensor] = tensor._version, [*earlier, weakref.ref(samples)]
    return samples


def get_interpreter_stack() -> list[Transform] | None:
    """The transforms that this thread is inside, outermost first, or None if there is none."""
    return list(state.transforms) or None


def is_batchedtensor(tensor: Tensor) -> bool:
    """Whether the tensor has a value for each sample of a `vmap`."""
    return bool(state.transforms and levels_of(tensor))


def is_legacy_batchedtensor(tensor: Tensor) -> bool:
    """Whether the tensor is batched by something other than `vmap`, such as `grad(is_grads_batched=True)`."""
    return bool(not state.transforms and levels_of(tensor))


def is_functorch_wrapped_tensor(tensor: Tensor) -> bool:
    """Whether a transform batches the tensor or follows its derivative."""
    kinds = {each.key() for each in state.transforms}
    return (
        is_batchedtensor(tensor)
        or (TransformType.Grad in kinds and tensor.grad_fn is not None)
        or (TransformType.Jvp in kinds and any(dual.get(tensor) is not None for dual in state.duals))
    )


def get_unwrapped(tensor: Tensor) -> Tensor:
    """The samples of the tensor's innermost `vmap`, stacked along dimension 0. Other transforms wrap nothing."""
    if not is_functorch_wrapped_tensor(tensor):
        raise RuntimeError("get_unwrapped: no transform wraps this tensor")
    return reveal(tensor, levels_of(tensor)[-1]) if levels_of(tensor) else tensor.detach()
