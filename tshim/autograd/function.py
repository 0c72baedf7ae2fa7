"""Operators whose derivatives the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from tshim._core import dtypes
from tshim._core.stack import interpreted
from tshim._core.state import state
from tshim._core.tensor import Tensor, alias, stand_in
from tshim._dispatch import vmap
from tshim._registry import aten
from tshim._tape import anomaly, batches, duals, history
from tshim._tape.batches import levels_of
from tshim._tape.node import DEAD_END, named, next_sequence
from tshim.autograd._custom_node import CustomNode, FunctionCtx
from tshim.autograd.grad_mode import no_grad

__all__ = ["BackwardCFunction", "Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]

BackwardCFunction = CustomNode


def _among(tensor: Any, others: Sequence[Any]) -> bool:
    return any(tensor is other for other in others)


class Function:
    """An operation with a derivative of your own.

    Subclass it with static `forward` and `backward` methods, and call `apply`. `forward(ctx, *inputs)` is not recorded,
    and keeps tensors with `ctx.save_for_backward`. `backward(ctx, *grads)` gets a gradient for each output, and returns
    one for each input, or None where there is none.

    `forward` takes no context if the class defines `setup_context`. `jvp` gives the forward-mode derivative. `vmap` is
    needed only where `forward` does not consist of tensor operators.

    Example:
        >>> import tshim as torch
        >>> class Reverse(torch.autograd.Function):
        ...     @staticmethod
        ...     def forward(ctx, x):
        ...         return x.clone()
        ...     @staticmethod
        ...     def backward(ctx, grad):
        ...         return -grad
        >>> x = torch.ones(2, requires_grad=True)
        >>> Reverse.apply(x).sum().backward()
        >>> x.grad
        tensor([-1., -1.])
    """

    generate_vmap_rule = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("An autograd Function is not called through an instance. Use its `apply` method.")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a custom autograd.Function needs a forward method")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        raise NotImplementedError("setup_context is not implemented.")

    @classmethod
    def backward(cls, ctx: Any, *grad_outputs: Any) -> Any:
        return cls.vjp(ctx, *grad_outputs)

    @staticmethod
    def vjp(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError("a custom autograd.Function needs a backward or vjp method for a backward pass")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        raise NotImplementedError("a custom autograd.Function needs a jvp method for forward-mode derivatives")

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> Any:
        raise NotImplementedError("this autograd.Function has no vmap method")

    @classmethod
    @interpreted("custom_function")
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it with `backward` as its derivative."""
        separate = cls.setup_context is not Function.setup_context
        if separate or kwargs:
            bound = inspect.signature(cls.forward).bind(*([] if separate else [None]), *args, **kwargs)
            if separate:
                bound.apply_defaults()
            args, kwargs = bound.args[not separate :], bound.kwargs
        tensors = [value for value in args if isinstance(value, Tensor)]
        if cls.vmap is not Function.vmap and any(map(levels_of, tensors)):
            return _by_own_vmap(cls, args)

        ctx, edges = FunctionCtx(), [history.edge_of(tensor) for tensor in tensors]
        ctx.needs_input_grad = tuple(isinstance(value, Tensor) and value.requires_grad for value in args)
        with no_grad(), duals.JVP.using(()):
            result = cls.forward(*args, **kwargs) if separate else cls.forward(ctx, *args, **kwargs)
            if separate:
                cls.setup_context(ctx, args, result)
        outputs = list(result) if isinstance(result, tuple) else [result]
        if not all(_among(tensor, outputs) for tensor in ctx.dirty_tensors):
            raise RuntimeError("Some elements marked as dirty during the forward method were not returned as output.")
        for tensor in ctx.dirty_tensors:
            stand_in(tensor)._counter.version += 1
        outputs = [_owned(output, tensors, ctx) for output in outputs]
        for dual in state.duals:
            _push_forward(cls, ctx, dual, args, outputs)
        if state.grad_enabled and any(edges):
            _record(cls, ctx, args, edges, outputs)
        ctx.dirty_tensors = ctx.non_differentiable = ctx.saved_for_forward = ()
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


class InplaceFunction(Function):
    """An older base class, which remembers an `inplace` flag."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


def _owned(output: Any, inputs: Sequence[Tensor], ctx: FunctionCtx) -> Any:
    """The output as a tensor whose history may be replaced: a view of it, if someone else has it too."""
    if not isinstance(output, Tensor) or _among(output, ctx.dirty_tensors):
        return output
    own = stand_in(output)
    if _among(output, inputs) or own._edge not in (None, DEAD_END):
        base, view = own if own._view is None else own._view[0], alias(own, own._spec, own._offset)
        if _among(output, ctx.non_differentiable):
            return _excluded(view, ctx)
        view._view = base, base._edge, history.MADE_WITHOUT_GRAD if base._edge else None
        return view
    if own._view is not None:
        base = own._view[0]
        is_shared = base._edge is not None or any(stand_in(each)._storage is own._storage for each in inputs)
        own._edge, own._view = None, own._view if is_shared and not _among(output, ctx.non_differentiable) else None
    return output


def _excluded(tensor: Tensor, ctx: FunctionCtx) -> Tensor:
    ctx.non_differentiable += (tensor,)
    return tensor


def _differentiable(output: Any, ctx: FunctionCtx) -> bool:
    return (
        isinstance(output, Tensor)
        and output.dtype.kind >= dtypes.FLOATING
        and not _among(output, ctx.non_differentiable)
    )


def _record(
    function: type[Function], ctx: FunctionCtx, args: Sequence[Any], edges: list[Any], outputs: list[Any]
) -> None:
    node = named(CustomNode, f"{function.__name__}Backward")()
    node.function, node.ctx, node.edges, node.sequence = function, ctx, edges, next_sequence()
    node.inputs, node.results = ([v._spec if isinstance(v, Tensor) else None for v in each] for each in (args, outputs))
    node.outputs = [spec for spec in node.results if spec is not None]
    node.origin = anomaly.origin() if anomaly.enabled else None
    for number, output in enumerate(each for each in outputs if isinstance(each, Tensor)):
        if _differentiable(output, ctx) and _among(output, ctx.dirty_tensors):
            history.check_writable(output)
            history.rebase(output, (node, number))
        elif _differentiable(output, ctx):
            own = stand_in(output)
            own._edge = (node, number)
            if own._view is not None:
                own._view = *own._view[:2], history.FromFunction(own._counter.version)
    node.keep()


def _push_forward(
    function: type[Function], ctx: FunctionCtx, dual: duals.Dual, args: Sequence[Any], outputs: list[Any]
) -> None:
    tangents = [dual.get(value) if isinstance(value, Tensor) else None for value in args]
    if all(tangent is None for tangent in tangents):
        return
    for position, value in enumerate(args):
        if tangents[position] is None and ctx.materialize_grads and isinstance(value, Tensor):
            tangents[position] = aten.zeros_like(value)
    ctx._in_jvp = True
    try:
        with dual.beneath():
            found = function.jvp(ctx, *tangents)
    finally:
        ctx._in_jvp = False
    found = found if isinstance(found, tuple) else (found,)
    if len(found) != len(outputs):
        raise RuntimeError(f"{function.__name__}.jvp returned {len(found)} tangents for {len(outputs)} outputs")
    for output, tangent in zip(outputs, found, strict=True):
        if tangent is not None and _differentiable(output, ctx):
            (dual.write if _among(output, ctx.dirty_tensors) else dual.set)(output, tangent)


def _by_own_vmap(function: type[Function], args: Sequence[Any]) -> Any:
    levels = [levels_of(value) if isinstance(value, Tensor) else () for value in args]
    level = max((level for own in levels for level in own), key=lambda level: level.start)
    dims = tuple(0 if level in own else None for own in levels)
    stacked = [value if dim is None else batches.reveal(value, level) for value, dim in zip(args, dims, strict=True)]
    with vmap.outside(level):
        result, out_dims = function.vmap(
            SimpleNamespace(batch_size=level.size, randomness=level.randomness), dims, *stacked
        )

    def hidden(output: Any, dim: int | None) -> Any:
        return output if dim is None else batches.hide(output.movedim(dim, 0), level)

    if not isinstance(result, tuple):
        return hidden(result, out_dims)
    return tuple(map(hidden, result, out_dims if isinstance(out_dims, tuple) else [out_dims] * len(result)))


class _DifferentiatedTwice(Function):
    @staticmethod
    def forward(ctx: Any, *values: Any) -> Any:
        return values

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that cannot itself be differentiated, so that trying is an error."""

    @functools.wraps(fn)
    def backward(ctx: Any, *grads: Any) -> Any:
        found = no_grad()(fn)(ctx, *grads)
        if not (state.grad_enabled and any(isinstance(grad, Tensor) and grad.requires_grad for grad in grads)):
            return found
        results = found if isinstance(found, tuple) else (found,)
        return _DifferentiatedTwice.apply(*(r if r is None else r.detach().requires_grad_() for r in results))

    return backward
