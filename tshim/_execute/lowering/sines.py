"""The sine and cosine of float32, as arithmetic that is vectorised. XLA would call the C library for each element."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp

from tshim._execute.lowering.values import Value

NAMES = frozenset({"sin", "cos"})
# The first 196 bits of 1 / 2π, in parts whose products with a float32 are exact in float64.
_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107
_PARTS = [math.ldexp(_BITS >> (196 - end) & (1 << 28) - 1, -end) for end in range(28, 197, 28)]
# Taylor's series for sin(2πt), which up to a quarter of a turn is off by under 1e-9.
_SERIES = [(-1) ** n * math.tau ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)]
# Below this a float32 is its own sine, and the sum of the parts would lose the sign of a zero.
_TINY = 2.0**-12


def lowered(equation: Any, value: Value) -> Value | None:
    """The result, within an ulp, or 1e-15 beside a zero, for any operand. None leaves it to XLA."""
    x = value.array
    if x.dtype != jnp.float32 or not jax.enable_x64.value:
        return None
    is_sine, wide = equation.primitive.name == "sin", x.astype(jnp.float64)
    turns = sum((product := wide * part) - jnp.rint(product) for part in _PARTS) + (0 if is_sine else 0.25)
    turns -= jnp.rint(turns)
    turns = jnp.where(abs(turns) > 0.25, jnp.copysign(0.5, turns) - turns, turns)
    square, series = turns * turns, _SERIES[-1]
    for term in reversed(_SERIES[:-1]):
        series = series * square + term
    found = (series * turns).astype(x.dtype)
    return Value(jnp.where(abs(x) < _TINY, x, found) if is_sine else found, value.dims, value.light)
