"""Primitives that work out each element by itself, and those that make arrays from nothing."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._execute.equations import ELEMENTWISE
from tshim._execute.padding import arrays
from tshim._execute.padding.evaluation import Equation, rule
from tshim._ops.helpers import Array

_OTHERS = (
    "acos acosh asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil clz complex conj cos cosh digamma eq_to "
    "erf_inv exp2 floor igamma igamma_grad_a igammac imag le_to lgamma log2 lt_to nextafter one_minus_square polygamma "
    "polynomial population_count real reduce_precision regularized_incomplete_beta rem round shift_left "
    "shift_right_arithmetic shift_right_logical sin sinh tan threefry2x32 zeta"
)


@rule(*ELEMENTWISE, *_OTHERS.split(), "optimization_barrier", "squeeze", "stack", "transpose", "unstack")
def as_it_is(call: Equation, *operands: Array) -> Any:
    return call.bind(*operands)


@rule("broadcast_in_dim", "empty", "iota")
def filling(call: Equation, *operands: Array) -> Any:
    return call.bind(*operands, shape=call.sizes.shape(call.result))


@rule("dim_as_value")
def size_as_value(call: Equation) -> Array:
    return jnp.asarray(call.sizes.true(call.params["dim"]), np.int64)


@rule("random_bits")
def random_bits(call: Equation, key: Array) -> Array:
    """An element's bits depend on its flat index alone, so a longer draw begins with the true one."""
    call.require(bool(jax.threefry_partitionable.value) and not key.shape, "the shape of such a draw")
    shape = call.sizes.shape(call.result)
    (flat,) = call.bind(key, shape=(math.prod(shape),))
    whole = arrays.Segment(flat.size, flat.size, 1, True)
    return arrays.regrouped(flat, 0, [whole], call.sizes.segments(call.result)).reshape(shape)
