"""What stands between two kernels of a fused program, so that each result has the one value that it has without fusion.

Left to itself XLA skips roundings and rewrites arithmetic. It also computes a product twice, rounded for one reader and
inside a fused multiply-add for another, so that `x - x.amin()` can be negative.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint

from tshim._execute.equations import ELEMENTWISE

_POINTWISE = ELEMENTWISE | set(
    "broadcast_in_dim concatenate cos dynamic_slice floor iota optimization_barrier reshape round sin slice squeeze "
    "transpose".split()
)


def is_pointwise(jaxpr: Any) -> bool:
    """Whether each element of a kernel's results is worked out by itself, so that no order of work can change it."""
    bodies = ((each.primitive.name, each.params.get("jaxpr") or each.params.get("call_jaxpr")) for each in jaxpr.eqns)
    return all(
        is_pointwise(body) if name in ("jit", "custom_jvp_call") else name in _POINTWISE for name, body in bodies
    )


def sealed(array: Any, zero: Any) -> Any:
    """The same values, in a form that XLA fuses with its neighbours but that no compiler sees through.

    `zero` is an argument of the program. `reduce_precision` would not do, since it compiles to nothing.
    """
    if array.dtype.name not in ("float64", "float32", "float16", "bfloat16"):
        return array if array.dtype.kind in "biu" else stored(array)
    bits = np.dtype(f"u{array.dtype.itemsize}")
    return lax.bitcast_convert_type(lax.bitcast_convert_type(array, bits) ^ jnp.asarray(zero, bits), array.dtype)


def stored(array: Any, in_order: bool = False) -> Any:
    """The same values, written to memory before anything reads them. XLA chooses their layout, unless `in_order`."""
    return lax.optimization_barrier(
        with_layout_constraint(array, Layout(tuple(range(array.ndim)))) if in_order else array
    )
