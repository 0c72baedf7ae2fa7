"""A custom operator's `backward`, as an autograd Function over its flattened arguments and results."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tshim.autograd.function import Function
from tshim.library._operators import CustomOverload

# For each argument or result: its length if it is a list, or None.
Lengths = list[int | None]


def _flat(values: Any) -> list[Any]:
    return [item for value in values for item in (value if type(value) is list else [value])]


def _lengths(values: Any) -> Lengths:
    return [len(value) if type(value) is list else None for value in values]


def _nested(flat: Any, lengths: Lengths) -> tuple[Any, ...]:
    rest = iter(flat)
    return tuple(next(rest) if length is None else [next(rest) for _ in range(length)] for length in lengths)


@dataclasses.dataclass
class _Call:
    """All that there is to one call but its tensors, which the node must not keep."""

    operator: CustomOverload
    kwargs: dict[str, Any]
    inputs: Lengths
    # The arguments after these were left at their defaults, and `backward` need not mention them.
    given: int
    outputs: Lengths = dataclasses.field(default_factory=list)
    returns_tuple: bool = False


def recorder(name: str, backward: Callable[..., Any] | None, setup_context: Callable[..., Any] | None) -> Any:
    """A function that runs the operator and records it. Without `backward`, reaching its node is an error."""

    def forward(ctx: Any, call: _Call, *flat: Any) -> Any:
        args = _nested(flat, call.inputs)
        result = call.operator.compute(args, call.kwargs)
        call.returns_tuple = isinstance(result, tuple)
        results = result if call.returns_tuple else (result,)
        call.outputs, ctx._call = _lengths(results), call
        ctx.needs_input_grad = _nested(ctx.needs_input_grad[1:], call.inputs)
        if setup_context is not None:
            named = {"keyword_only_inputs": call.kwargs} if call.kwargs else {}
            setup_context(ctx=ctx, inputs=args, output=result, **named)
        return tuple(_flat(results))

    def pull(ctx: Any, *flat: Any) -> Any:
        if backward is None:
            raise RuntimeError(f"Trying to backward through {name}, but it has no formula: call register_autograd")
        call = ctx._call
        found = backward(ctx, *_nested(flat, call.outputs))
        grads = list(found) if isinstance(found, tuple) else [found]
        grads += [None] * (len(call.inputs) - len(grads)) if len(grads) >= call.given else []
        for position, (length, grad) in enumerate(zip(call.inputs, grads, strict=False)):
            if length is not None:
                grads[position] = [None] * length if grad is None else list(grad)
        if _lengths(grads) != call.inputs:
            raise RuntimeError(f"the backward of {name} must return a gradient for each input, in the same structure")
        return None, *_flat(grads)

    title = f"GeneratedBackwardFor_{name.replace('::', '_').replace('.', '_')}{'' if '.' in name else '_default'}"
    function: Any = type(title, (Function,), {"forward": staticmethod(forward), "backward": staticmethod(pull)})

    def record(operator: CustomOverload, args: list[Any], kwargs: dict[str, Any]) -> Any:
        call = _Call(operator, kwargs, _lengths(args), len(operator._schema.trimmed(args, kwargs)[0]))
        flat = function.apply(call, *_flat(args))
        results = _nested(flat, call.outputs)
        return results if call.returns_tuple else results[0]

    return record
