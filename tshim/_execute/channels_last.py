"""Running a program of convolutions with its images held channels-last throughout.

XLA's convolutions are channels-last, and each kernel turns its result back to PyTorch's order. XLA leaves most of those
transposes in. This interpreter delays each one, and runs the operations that follow on the array as it is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from tshim._execute.equations import ELEMENTWISE, bind

_REDUCTIONS = frozenset({"reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"})
# The parameter that holds the body. Nothing differentiates the program, so custom rules no longer matter.
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}


class _Value(NamedTuple):
    array: Any
    # `array` has the value's dimension 1 at its end.
    last: bool = False
    # It is a broadcast of something smaller, and so costs nothing to transpose.
    light: bool = False

    def plain(self) -> Any:
        return jnp.moveaxis(self.array, -1, 1) if self.last else self.array

    def turned(self) -> Any:
        return self.array if self.last or jnp.ndim(self.array) == 0 else jnp.moveaxis(self.array, 1, -1)


def _turn(items: Sequence[Any]) -> tuple[Any, ...]:
    return (items[0], *items[2:], items[1])


def _axis(axis: int, rank: int) -> int:
    return _turn(range(rank)).index(axis)


def _changed_parameters(name: str, params: dict[str, Any], old: Sequence[int], new: Sequence[int]) -> Any:
    """What to change so that an operation from the shape `old` to `new` runs channels-last. None if it cannot."""
    rank = len(old)
    if name in ELEMENTWISE:
        return {} if old == new or name != "bitcast_convert_type" else None
    if name in ("slice", "pad"):
        return {key: _turn(value) for key, value in params.items() if value is not None}
    if name in ("concatenate", "split"):
        key = "dimension" if name == "concatenate" else "axis"
        return {key: _axis(params[key], rank)}
    if len(new) < 3:
        return None
    if name == "squeeze" and min(params["dimensions"]) > 1:
        return {"dimensions": tuple(axis - 1 for axis in params["dimensions"])}
    if name == "reshape" and old[:2] == new[:2] and params["dimensions"] is None:
        return {"new_sizes": _turn(new)}
    if name == "broadcast_in_dim" and params["broadcast_dimensions"][:2] == (0, 1):
        kept = tuple(_axis(axis, len(new)) for axis in _turn(params["broadcast_dimensions"]))
        return {"shape": _turn(new), "broadcast_dimensions": kept}
    return None


def _apply(equation: Any, values: list[_Value]) -> list[_Value]:
    name, params = equation.primitive.name, equation.params
    shapes = [getattr(atom.aval, "shape", ()) for atom in equation.invars]
    new = getattr(equation.outvars[0].aval, "shape", ()) if equation.outvars else ()
    if name == "transpose":
        rank, (value,) = len(new), values
        order = tuple(_axis(axis, rank) for axis in params["permutation"]) if value.last else params["permutation"]
        if rank > 2 and _turn(order) == tuple(range(rank)):
            return [_Value(value.array, last=True)]
        return [_Value(lax.transpose(value.array, order), light=value.light)]
    if name == "optimization_barrier":
        arrays = bind(equation, [value.array for value in values])
        return [value._replace(array=array) for value, array in zip(values, arrays, strict=True)]
    turned = any(value.last for value in values)
    if name in _CALLS and (turned or any(value.light for value in values)):
        return _run(params[_CALLS[name]], values)
    if turned and name in _REDUCTIONS:
        axes, rank = params["axes"], len(shapes[0])
        (found,) = bind(equation, [values[0].array], axes=tuple(sorted(_axis(axis, rank) for axis in axes)))
        return [_Value(found if 1 in axes else jnp.moveaxis(found, -1, 0 if 0 in axes else 1))]
    full = max(map(math.prod, shapes), default=0)
    cheap = all(v.last or v.light or not s or math.prod(s) < full for v, s in zip(values, shapes, strict=True))
    if turned and cheap and (changes := _changed_parameters(name, params, shapes[0], new)) is not None:
        return [_Value(array, last=True) for array in bind(equation, [v.turned() for v in values], **changes)]
    if name == "broadcast_in_dim":
        light = values[0].light or math.prod(shapes[0]) < math.prod(new)
    else:
        light = name in ELEMENTWISE and cheap and bool(new)
    return [_Value(array, light=light) for array in bind(equation, [value.plain() for value in values])]


def _run(closed: Any, values: Sequence[_Value]) -> list[_Value]:
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(_Value, closed.consts), *values], strict=True))

    def read(atom: Any) -> _Value:
        return _Value(atom.val) if hasattr(atom, "val") else known[atom]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, _apply(equation, list(map(read, equation.invars))), strict=True))
    return list(map(read, jaxpr.outvars))


def has_convolution(closed: Any) -> bool:
    return any(equation.primitive is lax.conv_general_dilated_p for equation in closed.jaxpr.eqns)


def evaluate(closed: Any) -> list[Any]:
    """The results of a closed jaxpr without arguments, inside a `jax.jit` that is not differentiated."""
    if not has_convolution(closed):
        return list(jax.core.eval_jaxpr(closed.jaxpr, closed.consts))
    return [value.plain() for value in _run(closed, [])]
