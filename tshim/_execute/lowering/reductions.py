"""Reductions over an array as it lies, and past the shapes that XLA's CPU library is slow on."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._execute.equations import bind
from tshim._execute.lowering.values import LARGE, Value
from tshim._ops.helpers import Array

NAMES = frozenset({"reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"})
# XLA gives a reduction to YNNPACK only if its step is one of the plain three. These compute the same.
_DISGUISED = {
    "reduce_sum": (0, lambda a, b: a - -b),
    "reduce_max": (-math.inf, lambda a, b: -lax.min(-a, -b)),
    "reduce_min": (math.inf, lambda a, b: -lax.max(-a, -b)),
}
_SHORT_ROW, _ONE_LOOP = 4, 32


def _is_slow_in_library(shape: list[int], is_reduced: list[bool]) -> bool:
    """It takes up to fifty times as long over many long columns, and up to ten times over very short rows."""
    tail = next((n for n, flag in enumerate(reversed(is_reduced)) if flag != is_reduced[-1]), len(shape))
    kept = math.prod(size for size, flag in zip(shape, is_reduced, strict=True) if not flag)
    row = math.prod(shape[-tail:])
    return row <= _SHORT_ROW or (kept if is_reduced[0] else row * (not is_reduced[-1])) >= LARGE


def without_library(name: str, array: Array, axes: tuple[int, ...]) -> Array:
    start, step = _DISGUISED[name]
    return lax.reduce(array, jnp.asarray(start, array.dtype), step, axes)  # type: ignore[no-any-return]


def is_bound_of_integers(equation: Any) -> bool:
    """Whether it finds the least or greatest of many integers, as the check of an index does."""
    given = equation.invars[0].aval
    is_bound = equation.primitive.name in ("reduce_max", "reduce_min") and not equation.outvars[0].aval.shape
    return is_bound and jnp.issubdtype(given.dtype, jnp.integer) and math.prod(given.shape) > _ONE_LOOP


def _in_one_loop(array: Array, is_max: bool) -> Array:
    """XLA makes a tree of loops of any reduction but a tuple's, and that takes twice as long to compile and to run."""
    limits, pick = jnp.iinfo(array.dtype), lax.max if is_max else lax.min
    start = jnp.asarray(limits.min if is_max else limits.max, array.dtype)
    return pick(*lax.reduce([array] * 2, [start] * 2, lambda a, b: list(map(pick, a, b)), range(array.ndim)))


def reduced(equation: Any, value: Value, on_cpu: bool) -> Value:
    name, array, own = equation.primitive.name, value.array, equation.params["axes"]
    if on_cpu and is_bound_of_integers(equation):
        return Value(_in_one_loop(array, name == "reduce_max"))
    # The library is slow, too, if it is to keep an axis of size 1.
    axes = tuple(n for n, dim in enumerate(value.dims) if dim in own or (on_cpu and array.shape[n] == 1))
    wide = [n for n in range(array.ndim) if array.shape[n] != 1]
    if (
        on_cpu
        and name in _DISGUISED
        and value.size >= LARGE
        and jnp.issubdtype(array.dtype, jnp.floating)
        and _is_slow_in_library([array.shape[n] for n in wide], [n in axes for n in wide])
    ):
        found = without_library(name, array, axes)
    else:
        (found,) = bind(equation, [array], axes=axes)
    kept = [dim for dim in value.dims if dim not in own]
    return Value(found.reshape([value.shape[dim] for dim in kept]), [sorted(kept).index(dim) for dim in kept])
