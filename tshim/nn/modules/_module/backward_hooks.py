"""Module backward hooks, run by identity nodes placed on a call's inputs and outputs."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn.modules._module.global_hooks import Hook

Grads = tuple[Tensor | None, ...]


@functools.cache
def _marker() -> Any:
    """Defined on first use, so that importing `nn` does not need `autograd.Function`."""

    class BackwardHookFunction(tshim.autograd.Function):  # type: ignore[name-defined,misc,unused-ignore]
        @staticmethod
        def forward(ctx: Any, on_grads: Callable[[Grads], Grads], materialize: bool, *tensors: Tensor) -> Any:
            ctx.on_grads = on_grads
            ctx.set_materialize_grads(materialize)
            ctx.mark_non_differentiable(*(tensor for tensor in tensors if not tensor.requires_grad))
            return tensors

        @staticmethod
        def backward(ctx: Any, *grads: Tensor | None) -> Grads:
            return None, None, *ctx.on_grads(grads)

    return BackwardHookFunction


def _mark(values: tuple[Any, ...], on_grads: Callable[[Grads], Grads], materialize: bool) -> tuple[Any, ...]:
    """Route the gradients of `values` through `on_grads`, which sees None for each value that is no tensor."""
    places = [place for place, value in enumerate(values) if isinstance(value, Tensor)]
    if not any(values[place].requires_grad for place in places) or not tshim.is_grad_enabled():
        return values
    count = len(values)

    def spread(grads: Grads) -> Grads:
        by_place = dict(zip(places, grads, strict=True))
        changed = on_grads(tuple(by_place.get(place) for place in range(count)))
        return tuple(changed[place] for place in places)

    marked = _marker().apply(spread, materialize, *(values[place] for place in places))
    by_place = dict(zip(places, marked, strict=True))
    items = [by_place.get(place, value) for place, value in enumerate(values)]
    return tuple(items) if type(values) is tuple else type(values)(*items)


def _replace(grads: Grads, result: Sequence[Any] | None, kind: str) -> Grads:
    if result is None:
        return grads
    if len(result) != len(grads):
        raise RuntimeError(f"Backward hook returned an invalid number of {kind}: {len(result)}, not {len(grads)}")
    return tuple(result)


class BackwardHooks:
    """The full backward hooks and pre-hooks of one call to a module."""

    def __init__(self, module: Any, hooks: list[Hook], pre_hooks: list[Hook]) -> None:
        self.module, self.hooks, self.pre_hooks = module, hooks, pre_hooks
        self.grad_outputs: Grads | None = None
        self.input_count, self.inputs_marked = 0, False

    def mark_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the arguments to give to `forward`."""
        marked = _mark(args, self._on_input_grads, materialize=True)
        self.input_count, self.inputs_marked = len(args), marked is not args
        return marked

    def mark_outputs(self, result: Any) -> Any:
        """Return the result to give to the caller."""
        if isinstance(result, tuple):
            return _mark(result, self._on_output_grads, materialize=False)
        if not isinstance(result, Tensor):
            warnings.warn(f"Backward hooks need a Tensor or tuple output, not {type(result)}", stacklevel=2)
        return _mark((result,), self._on_output_grads, materialize=False)[0]

    def _on_output_grads(self, grads: Grads) -> Grads:
        for hook in self.pre_hooks:
            grads = _replace(grads, hook(self.module, grads), "grad_output")
        self.grad_outputs = grads
        if not self.inputs_marked:
            if self.hooks:
                warnings.warn("Full backward hook is firing early, since no input requires a gradient", stacklevel=2)
            if any(grad is not None for grad in self._on_input_grads((None,) * self.input_count)):
                raise RuntimeError("A backward hook returned a gradient, but no input of its module requires one")
        return grads

    def _on_input_grads(self, grads: Grads) -> Grads:
        # A second derivative can reach the inputs without passing the outputs; the hooks then stay silent.
        grad_outputs, self.grad_outputs = self.grad_outputs, None
        for hook in self.hooks if grad_outputs is not None else ():
            grads = _replace(grads, hook(self.module, grads, grad_outputs), "grad_input")
        return grads


def hook_last_operator(module: Any, hooks: list[Hook], result: Any) -> None:
    """Attach hooks of the older kind to the node that made the result's first tensor."""
    while not isinstance(result, Tensor):
        result = next(v for v in result.values() if isinstance(v, Tensor)) if isinstance(result, dict) else result[0]
    if result.grad_fn is not None:
        warnings.warn(
            "A non-full backward hook sees only the module's last operator: use register_full_backward_hook",
            FutureWarning,
            stacklevel=2,
        )
        for hook in hooks:
            result.grad_fn.register_hook(functools.partial(hook, module))
