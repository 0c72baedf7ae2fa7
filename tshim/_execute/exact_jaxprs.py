"""Small jaxprs as functions on NumPy, where that gives the bits that XLA would."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import jaxprs_in_params

from tshim._execute.memory import SMALL

Function = Callable[..., Any]

_DTYPES = frozenset(map(np.dtype, "bool uint8 int8 int16 int32 int64 float32 float64".split()))
_CALLS = frozenset({"jit", "pjit", "closed_call", "custom_jvp_call"})
_ROUNDING = frozenset({"add", "sub", "mul", "convert_element_type"})
# With more, XLA is done sooner.
_MOST_EQUATIONS = 32


def _broadcast(shape: Sequence[int], broadcast_dimensions: Sequence[int], **_: Any) -> Function:
    index = (*[slice(None) if dim in broadcast_dimensions else None for dim in range(len(shape))], ...)

    def spread(x: Any) -> Any:
        x = x[index]
        return x if x.shape == shape else np.broadcast_to(x, shape)

    return spread


def _iota(shape: Sequence[int], dimension: int, dtype: Any, **_: Any) -> Function:
    return lambda: _broadcast(shape, (dimension,))(np.arange(shape[dimension], dtype=dtype))


def _slice(start_indices: Sequence[int], limit_indices: Sequence[int], strides: Sequence[int] | None) -> Function:
    steps = strides or [1] * len(start_indices)
    return operator.itemgetter((*map(slice, start_indices, limit_indices, steps), ...))


def _reshape(new_sizes: Sequence[int], dimensions: Sequence[int] | None, **_: Any) -> Function:
    return lambda x: (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _plain(function: Function) -> Callable[..., Function]:
    return lambda **_: function


# Each takes a primitive's parameters.
_RULES: dict[str, Callable[..., Function]] = {
    **{name: _plain(getattr(operator, name)) for name in "add sub mul neg eq ne lt le gt ge xor".split()},
    "and": _plain(operator.and_),
    "or": _plain(operator.or_),
    "not": _plain(operator.invert),
    "select_n": _plain(lambda which, no, yes: np.where(which, yes, no)),
    "reduce_and": lambda axes, **_: functools.partial(np.logical_and.reduce, axis=axes),
    "reduce_or": lambda axes, **_: functools.partial(np.logical_or.reduce, axis=axes),
    "reduce_min": lambda axes, **_: functools.partial(np.minimum.reduce, axis=axes),
    "reduce_max": lambda axes, **_: functools.partial(np.maximum.reduce, axis=axes),
    "reduce_sum": lambda axes, **_: operator.methodcaller("squeeze", axes),
    "convert_element_type": lambda new_dtype, **_: operator.methodcaller("astype", new_dtype),
    "squeeze": lambda dimensions: operator.methodcaller("squeeze", dimensions),
    "transpose": lambda permutation: operator.methodcaller("transpose", permutation),
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "reshape": _reshape,
    "slice": _slice,
}


def _has_rule(equation: Any) -> bool:
    name, (result, *others) = equation.primitive.name, [var.aval for var in equation.outvars]
    operands = [var.aval for var in equation.invars]
    if others or name not in _RULES or any(x.dtype not in _DTYPES or x.size > SMALL for x in (result, *operands)):
        return False
    if name == "reduce_sum":  # any other depends on its order
        return all(operands[0].shape[axis] == 1 for axis in equation.params["axes"])
    if name in ("reduce_min", "reduce_max"):
        return operands[0].dtype.kind != "f" and operands[0].size > 0
    if name == "convert_element_type":  # XLA saturates
        return operands[0].dtype.kind != "f" or result.dtype.kind in "fb"
    return name not in ("select_n", "reduce_and", "reduce_or") or operands[0].dtype.kind == "b"


class _Translation:
    """Values have slots. Those of the constants are filled in now, and the others by `steps`."""

    def __init__(self, count: int) -> None:
        self.values: list[Any] = [None] * count
        self.steps: list[tuple[Function, list[int], int]] = []
        self.rounded: set[int] = set()

    def slot(self, value: Any = None) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def add(self, jaxpr: Any, constants: Sequence[Any], operands: Sequence[int]) -> list[int]:
        slots = dict(zip(jaxpr.invars, operands, strict=True))
        slots.update({var: self.slot(np.asarray(x)) for var, x in zip(jaxpr.constvars, constants, strict=True)})

        def read(var: Any) -> int:
            return self.slot(np.asarray(var.val, var.aval.dtype)) if hasattr(var, "val") else slots[var]

        for equation in jaxpr.eqns:
            reads = list(map(read, equation.invars))
            if equation.primitive.name in _CALLS and not (inner := next(jaxprs_in_params(equation.params))).constvars:
                slots.update(zip(equation.outvars, self.add(inner, (), reads), strict=True))
            else:
                slots[equation.outvars[0]] = self._step(equation, reads)
        return list(map(read, jaxpr.outvars))

    def _step(self, equation: Any, reads: list[int]) -> int:
        if not _has_rule(equation) or len(self.steps) == _MOST_EQUATIONS:
            raise NotImplementedError
        name = equation.primitive.name
        function, known = _RULES[name](**equation.params), [self.values[n] for n in reads]
        if all(value is not None for value in known):
            return self.slot(function(*known))
        rounds = name in _ROUNDING and equation.outvars[0].aval.dtype.kind == "f"
        was_rounded = not self.rounded.isdisjoint(reads)
        if rounds and was_rounded:  # XLA may round the two as one
            raise NotImplementedError
        self.steps.append((function, reads, result := self.slot()))
        if was_rounded or (rounds and name != "convert_element_type"):
            self.rounded.add(result)
        return result


def _as_array(operand: Any, dtype: np.dtype[Any]) -> Any:
    # NumPy's own read of a result that has failed aborts the process.
    return np.asarray(operand.block_until_ready() if hasattr(operand, "block_until_ready") else operand, dtype)


def on_numpy(jaxpr: Any, constants: Sequence[Any]) -> Callable[[Sequence[Any]], list[Any]] | None:
    """A function from the operands to the results, which may be views of those. None if the jaxpr is not exact."""
    dtypes = [var.aval.dtype for var in jaxpr.invars]
    made = _Translation(len(dtypes))
    try:
        with np.errstate(all="ignore"):
            results = made.add(jaxpr, constants, range(len(dtypes)))
    except NotImplementedError:
        return None
    steps, rest = made.steps, made.values[len(dtypes) :]

    def evaluate(operands: Sequence[Any]) -> list[Any]:
        values = [*map(_as_array, operands, dtypes), *rest]
        for function, reads, result in steps:
            values[result] = function(*[values[n] for n in reads])
        return [values[n] for n in results]

    return evaluate
