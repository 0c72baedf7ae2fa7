"""Saving memory in training by computing part of the forward pass twice."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tshim._core.generator import default_for
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._devices import locate
from tshim._dispatch import recompute
from tshim._dispatch.recompute import CheckpointError
from tshim.autograd import no_grad
from tshim.utils._pytree import tree_leaves
from tshim.utils._selective_checkpoint import (
    CheckpointPolicy,
    SelectiveCheckpointContext,
    create_selective_checkpoint_contexts,
)

__all__ = [
    "CheckpointError",
    "CheckpointPolicy",
    "SelectiveCheckpointContext",
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "create_selective_checkpoint_contexts",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_checkpoint_early_stop",
    "set_device_states",
]


def noop_context_fn() -> tuple[Any, Any]:
    """Contexts for the two runs that do nothing."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def _style(use_reentrant: bool | None) -> bool:
    if use_reentrant is None:
        warnings.warn("checkpoint: pass use_reentrant explicitly. False is the recommended value.", stacklevel=3)
    return use_reentrant is None or use_reentrant


def check_backward_validity(inputs: Sequence[Any]) -> bool:
    """Whether a gradient can reach a reentrant checkpoint of these arguments. It warns if not."""
    reached = any(isinstance(value, Tensor) and value.requires_grad for value in inputs)
    if not reached:
        warnings.warn("None of the inputs have requires_grad=True. Gradients will be None", stacklevel=3)
    return reached


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Any, Any]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Call `function`, keeping only its arguments for the backward pass, which calls it again.

    That trades time for memory. The second run has the autocast settings of the first, and must compute the same.

    Args:
        function: The part of the model to run.
        *args, **kwargs: Its arguments.
        use_reentrant: Pass False. True is the older form, which takes no keyword arguments and needs an input that
            requires grad.
        context_fn: Returns two context managers, for the first run and the second.
        determinism_check: With `use_reentrant=False`, "default" checks the second run against the first, and "none"
            does not.
        debug: Accepted with `use_reentrant=False`. It changes no result.
        early_stop: Has no effect: the second run always goes on to the end.
        preserve_rng_state: Give the second run the same random numbers, as dropout needs.

    Example:
        >>> import tshim as torch
        >>> from tshim.utils.checkpoint import checkpoint
        >>> x = torch.tensor([3.0, 4.0], requires_grad=True)
        >>> checkpoint(torch.square, x, use_reentrant=False).sum().backward()
        >>> x.grad
        tensor([6., 8.])
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check should be 'default' or 'none', not {determinism_check!r}")
    if reentrant := _style(use_reentrant):
        if kwargs or debug or context_fn is not noop_context_fn:
            raise ValueError("keyword arguments, `context_fn` and `debug` need use_reentrant=False")
        if not check_backward_validity(args):
            return no_grad()(function)(*args)
    if not state.grad_enabled:
        return function(*args, **kwargs)
    checked = determinism_check == "default" and not reentrant
    return recompute.run(function, (args, kwargs), preserve_rng_state, context_fn(), checked, reentrant)


def _chain(functions: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, *, preserve_rng_state: bool = True
) -> Any:
    """Run `functions` in turn, in `segments` stretches of which all but the last are checkpointed."""
    functions, reentrant = list(functions), _style(use_reentrant)
    if not 0 < segments <= len(functions):
        raise ValueError(f"{len(functions)} functions cannot be split into {segments} segments")
    size = len(functions) // segments
    for start in range(0, size * (segments - 1), size):
        stretch = functools.partial(_chain, functions[start : start + size])
        input = checkpoint(stretch, input, use_reentrant=reentrant, preserve_rng_state=preserve_rng_state)
    return _chain(functions[size * (segments - 1) :], input)


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The tensors as new leaves, which require grad where they did."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"Only tuple of tensors is supported, not {type(inputs).__name__}")
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs)


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """For each tensor in `args` that is on an accelerator: its device's index, and that device's random state."""
    places = [each.device for each in tree_leaves(args) if isinstance(each, Tensor)]
    places = [place for place in places if place.type not in ("cpu", "meta")]
    return [place.index or 0 for place in places], [default_for(place).get_state() for place in places]


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Put back what `get_device_states` gave."""
    if device_type != "meta":
        for index, saved in zip(devices, states, strict=True):
            default_for(locate(device_type, index)).set_state(saved)


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Whether the second run may stop once it has what backward needs. Here it never does."""
    yield
