"""Transcendental functions over short rows, of which XLA's CPU loops would take most elements one at a time."""

from __future__ import annotations

from typing import Any

from tshim._core.sizes import Shape
from tshim._execute.equations import bind
from tshim._execute.lowering.values import Value, stored

NAMES = frozenset({"erf", "erfc", "exp", "expm1", "log", "log1p", "logistic", "tanh"})
_SHORT, _LANES = 32, 8


def has_short_rows(shape: Shape) -> bool:
    return len(shape) > 1 and shape[-1] < _SHORT and shape[-1] % _LANES != 0 and shape[-1] > 1


def lowered(equation: Any, value: Value) -> Value | None:
    """The function over pairs of axes as one, or None to leave it to XLA."""
    shape = value.array.shape
    if value.light or not has_short_rows(shape):
        return None
    (found,) = bind(equation, [value.array.reshape(*shape[:-2], -1)])
    return Value(stored(found).reshape(shape), value.dims)
