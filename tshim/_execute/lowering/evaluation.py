"""The interpreter that lowers a jaxpr, and which programs are worth that."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Literal, jaxprs_in_params

from tshim._core.device import device
from tshim._core.sizes import is_symbolic
from tshim._execute.equations import ELEMENTWISE, bind, nested
from tshim._execute.lowering import convolutions, orders, products, reductions, scatters, short_rows, sines
from tshim._execute.lowering.values import LARGE, Value, isolating

# The parameter that holds the body. The program's derivatives have been taken, so custom rules no longer matter.
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "closed_call": "call_jaxpr"}
_CONTROL = frozenset({"scan", "while", "cond", "remat2", "checkpoint"})
_BODIES = frozenset({"jaxpr", "body_jaxpr", "branches"})
# These read every element, so a transpose before one is worth making by itself.
_READ_ALL = ELEMENTWISE | set("conv_general_dilated cumsum layout_constraint optimization_barrier sort top_k".split())
_CONVOLUTION = "conv_general_dilated"
# For the CPU: a function from an equation and its operands to a faster form of its result, or None.
_FORMS: dict[str, Callable[..., Value | None]] = {
    _CONVOLUTION: convolutions.lowered,
    "dot_general": products.lowered,
    "scatter-add": scatters.lowered,
    **dict.fromkeys(short_rows.NAMES, short_rows.lowered),
    **dict.fromkeys(sines.NAMES, sines.lowered),
}
# The primitives that have a rule for large operands.
_SIZED = reductions.NAMES | {"transpose", *_FORMS}


def has_convolution(jaxpr: Any) -> bool:
    return any(equation.primitive.name == _CONVOLUTION for equation in nested(jaxpr))


def _has_rule(equation: Any) -> bool:
    name = equation.primitive.name
    if name in short_rows.NAMES and not short_rows.has_short_rows(equation.invars[0].aval.shape):
        return False
    is_large = name in _SIZED and any(math.prod(atom.aval.shape) >= LARGE for atom in equation.invars)
    return is_large or name == _CONVOLUTION or (name in reductions.NAMES and reductions.is_bound_of_integers(equation))


def _holds_rule(equation: Any) -> bool:
    return any(_has_rule(each) for inner in jaxprs_in_params(equation.params) for each in nested(inner))


def applies(jaxpr: Any, place: device) -> bool:
    """Whether lowering may change it. On an accelerator that only cancels the transposes between convolutions."""
    shapes = (getattr(atom.aval, "shape", ()) for equation in nested(jaxpr) for atom in equation.outvars)
    if any(is_symbolic(size) for shape in shapes for size in shape):
        return False
    return any(map(_has_rule, nested(jaxpr))) if place.policy.platform == "cpu" else has_convolution(jaxpr)


class _Lowering:
    """In a program with `convolutions` all transposes are put off, past barriers too.

    In others only large ones are, and a barrier ends that, so a kernel sums in one order whether or not it is fused.
    """

    def __init__(self, on_cpu: bool, convolutions: bool) -> None:
        self.on_cpu, self.convolutions = on_cpu, convolutions

    def run(self, closed: Any, values: Sequence[Value]) -> list[Value]:
        jaxpr = getattr(closed, "jaxpr", closed)
        given = [*map(Value, getattr(closed, "consts", ())), *values]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Any) -> Value:
            return Value(atom.val) if isinstance(atom, Literal) else known[atom]

        for equation in jaxpr.eqns:
            known.update(zip(equation.outvars, self._apply(equation, list(map(read, equation.invars))), strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, values: list[Value]) -> list[Value]:
        name, params = equation.primitive.name, equation.params
        is_transposed = not all(value.is_plain for value in values)
        if name == "transpose" and (self.convolutions or _has_rule(equation)):
            return [values[0].transposed(params["permutation"])]
        if name == "optimization_barrier" and self.convolutions:
            arrays = bind(equation, [value.array for value in values])
            return [Value(array, value.dims, value.light) for value, array in zip(values, arrays, strict=True)]
        if self.on_cpu and name in _FORMS and _has_rule(equation) and (found := _FORMS[name](equation, *values)):
            return [found]
        if name in reductions.NAMES and (is_transposed or _has_rule(equation)):
            return [reductions.reduced(equation, values[0], self.on_cpu)]
        if name in _CALLS and (is_transposed or any(value.light for value in values) or _holds_rule(equation)):
            return self.run(params[_CALLS[name]], values)
        if is_transposed and (results := orders.as_they_lie(equation, values)) is not None:
            return results
        if is_transposed and name == "reshape" and params["dimensions"] is None:
            return [Value(values[0].merged(range(len(values[0].dims)), *params["new_sizes"]))]
        changes = {}
        if name in _CONTROL and self.on_cpu and _holds_rule(equation):
            changes = {key: jax.tree.map(self._body, value) for key, value in params.items() if key in _BODIES}
        arrays = [value.plain() if name in _READ_ALL else value.viewed(range(len(value.dims))) for value in values]
        light = orders.stays_light(equation, values)
        return [Value(array, light=light) for array in bind(equation, arrays, **changes)]

    def _body(self, body: Any) -> Any:
        """A loop's body or a branch, lowered, unless that would need more operands."""

        def run(*arrays: Any) -> list[Any]:
            return [each.plain() for each in self.run(body, list(map(Value, arrays)))]

        made = jax.make_jaxpr(run)(*(atom.aval for atom in getattr(body, "jaxpr", body).invars))
        return body if made.consts else made if hasattr(body, "consts") else made.jaxpr


def evaluate(closed: Any, operands: Sequence[Any], place: device, keeps_barriers: bool = True) -> list[Any]:
    """The results of a closed jaxpr for this device, inside a trace. A program of the user's own keeps no barriers."""
    if not applies(closed.jaxpr, place):
        return list(jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *operands))
    lowering = _Lowering(place.policy.platform == "cpu", has_convolution(closed.jaxpr))
    token = isolating.set(keeps_barriers and lowering.on_cpu)
    try:
        return [value.plain() for value in lowering.run(closed, list(map(Value, operands)))]
    finally:
        isolating.reset(token)


def lowered(function: Callable[..., Sequence[Any]], place: device) -> Callable[..., list[Any]]:
    """For a function from arrays to a list of them."""
    return lambda *operands: evaluate(jax.make_jaxpr(function)(*operands), operands, place)
