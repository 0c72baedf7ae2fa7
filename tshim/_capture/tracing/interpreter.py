"""The interpreter of a trace: it puts stand-ins in the place of outside tensors, and runs kernels on tracers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from tshim._capture.tracing.witness import unwatched
from tshim._core.device import META
from tshim._core.stack import Call, Interpreter, Rest
from tshim._core.state import state
from tshim._core.tensor import Tensor, show_spec
from tshim._core.trees import map_tensors
from tshim._core.window import to_physical
from tshim._execute import checks, memory
from tshim._execute.computation import Computation

if TYPE_CHECKING:
    from tshim._capture.tracing.trace import Tracing


class _Tracer(Interpreter["Tracing | None"]):
    rank, setting = 9, "trace"
    stages = "operator", "plan", "kernel", "write", "new_storage", "access", "snapshot"

    def interpret(self, call: Call, rest: Rest) -> Any:
        trace: Tracing = state.trace
        match call.stage, call.args:
            case "operator" | "plan", _:
                return _on_stand_ins(trace, call, rest)
            case "kernel", (tensors, numbers, _) if call.target.device is not META:
                return call.target.deliver(tensors, _evaluate(trace, call.target, tensors, numbers))
            case "write", (target, _, _):
                trace.write(target)
            case "new_storage", (storage,):
                trace.adopt(storage)
            case "access", (tensor,):
                return trace.touch(tensor)
            case "snapshot", (tensor,):
                call = call._replace(args=(trace.read(tensor),))
        return rest(call)


TRACER = _Tracer()


def _on_stand_ins(trace: Tracing, call: Call, rest: Rest) -> Any:
    """The caller gets its own tensors back where the call returns an operand, and sees any change of their shape."""
    swapped: dict[int, tuple[Tensor, Tensor, Any]] = {}

    def swap(tensor: Tensor) -> Tensor:
        own = trace.touch(tensor) if call.stage == "plan" else trace.stand_in(tensor)
        if own is not tensor:
            swapped[id(own)] = tensor, own, own._spec
        return own

    args, kwargs = map_tensors((call.args, call.kwargs), swap)
    if not swapped:
        return rest(call)
    result = rest(call._replace(args=args, kwargs=kwargs))
    for tensor, own, spec in swapped.values():
        if own._spec is not spec:
            show_spec(tensor, own._spec)
    return map_tensors(result, lambda tensor: swapped.get(id(tensor), (tensor,))[0])


def _evaluate(trace: Tracing, computation: Computation, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> list[Any]:
    # The trace watches for the user's code, of which there is none below here.
    with unwatched(), checks.collecting() as found:
        specs = computation.learn(numbers)
        arrays = [number.traced if hasattr(number, "traced") else jnp.asarray(number) for number in numbers]
        if computation.hides_numbers:
            arrays = list(map(jax.lax.optimization_barrier, arrays))
        operands = [memory.traced_value(tensor) for tensor in tensors]
        if computation.hides_operands:
            operands = jax.lax.optimization_barrier(operands)
        values = computation.evaluate(operands, arrays)
    for check in found:
        site, defers = computation.site(check), computation.device.policy.defers_checks and not check.at_once
        trace.checks.append(checks.TracedCheck(check.ok, check.shown, checks.located([site])[0] if defers else site))
    return list(map(to_physical, values, specs))
