"""Branches and loops inside a trace, as `lax.cond`, `lax.while_loop` and `lax.scan`. Each is one plan on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._capture.tracing.pure import Pure
from tshim._capture.tracing.scope import Scope
from tshim._core.spec import Spec, spec_of
from tshim._core.state import Untraceable, state
from tshim._core.tensor import Tensor
from tshim._ops.helpers import require
from tshim._tape.plan import Plan

Flat = Callable[..., Sequence[Tensor]]


class _Body:
    """A branch or loop body. What it needs besides its arguments is added to the plan's `operands`."""

    def __init__(self, function: Flat, specs: Sequence[Spec], operands: list[Tensor]) -> None:
        self.pure = Pure(function, specs, Scope(), state.grad_enabled)
        self._free = slice(len(operands), len(operands) + len(self.pure.free))
        operands += [*self.pure.free, *map(state.trace.keys.next_key, self.pure.generators)]
        self._keys = slice(self._free.stop, len(operands))

    def __call__(self, arrays: Sequence[Any], arguments: Sequence[Any], step: Any = 0) -> tuple[list[Any], Any]:
        keys = [jax.random.wrap_key_data(key, impl="threefry2x32") for key in arrays[self._keys]]
        keys = [jax.random.key_data(jax.random.fold_in(key, step)) for key in keys]
        return self.pure.call([*arguments, *arrays[self._free]], keys)


def _specs(tensors: Sequence[Tensor]) -> list[Spec]:
    return [tensor._spec for tensor in tensors]


def _check_alike(found: Sequence[Spec], expected: Sequence[Spec], what: str) -> None:
    if [(spec.shape, spec.dtype) for spec in found] != [(spec.shape, spec.dtype) for spec in expected]:
        raise Untraceable(f"{what} must have the same shapes and dtypes, and they are {found} and {expected}")


def _run(name: str, compute: Callable[[Sequence[Any]], Any], operands: list[Tensor]) -> list[Tensor]:
    def checked(xp: Any, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
        values, ok = compute(arrays)
        require(ok, RuntimeError, f"an operator inside {name} was given a value out of range")
        return list(values)

    plan = Plan(name, checked, _specs(operands), operands[0].device)
    plan.node_name = f"{name.title().replace('_', '')}Backward"
    return plan.run(operands, ())


def cond(predicate: Tensor, if_true: Flat, if_false: Flat, arguments: Sequence[Tensor]) -> list[Tensor]:
    operands = [predicate, *arguments]
    yes, no = (_Body(function, _specs(arguments), operands) for function in (if_true, if_false))
    _check_alike(yes.pure.outputs, no.pure.outputs, "the results of the two branches of cond")

    def compute(arrays: Sequence[Any]) -> Any:
        given = arrays[1 : 1 + len(arguments)]
        return lax.cond(arrays[0].reshape(()) != 0, lambda: yes(arrays, given), lambda: no(arrays, given))

    return _run("cond", compute, operands)


def while_loop(test: Flat, step: Flat, start: Sequence[Tensor]) -> list[Tensor]:
    operands = list(start)
    going, body = (_Body(function, _specs(start), operands) for function in (test, step))
    _check_alike(body.pure.outputs, _specs(start), "the values that while_loop carries")
    if state.grad_enabled and any(tensor.requires_grad for tensor in operands):
        raise Untraceable("it records gradients through while_loop, which XLA cannot run backward")

    def compute(arrays: Sequence[Any]) -> Any:
        def tested(values: list[Any], ok: Any, count: Any) -> Any:
            (more,), fine = going(arrays, values, count)
            return values, ok & fine, count + 1, more.reshape(()) != 0

        def advance(loop: Any) -> Any:
            values, fine = body(arrays, loop[0], loop[2])
            return tested(values, loop[1] & fine, loop[2])

        first = tested(list(arrays[: len(start)]), jnp.asarray(True), jnp.uint32(0))
        return lax.while_loop(lambda loop: loop[1] & loop[3], advance, first)[:2]

    return _run("while_loop", compute, operands)


def scan(step: Flat, start: Sequence[Tensor], sequences: Sequence[Tensor], reverse: bool) -> list[Tensor]:
    """`step` maps the carried values and one row of each sequence to the carried values and one row of each result."""
    operands, count = [*start, *sequences], len(start)
    rows = [spec_of(spec.dtype, spec.device, spec.shape[1:]) for spec in _specs(sequences)]
    body = _Body(step, [*_specs(start), *rows], operands)
    _check_alike(body.pure.outputs[:count], _specs(start), "the values that scan carries")

    def compute(arrays: Sequence[Any]) -> Any:
        def advance(carried: list[Any], row: Any) -> Any:
            values, ok = body(arrays, [*carried, *row[0]], row[1])
            return values[:count], (values[count:], ok)

        inputs = list(arrays[count : count + len(rows)]), jnp.arange(arrays[count].shape[0], dtype=jnp.uint32)
        carried, (results, oks) = lax.scan(advance, list(arrays[:count]), inputs, reverse=reverse)
        return [*carried, *results], lax.stop_gradient(oks.astype(jnp.int8)).min() != 0

    return _run("scan", compute, operands)
