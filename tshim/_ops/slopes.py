"""Giving a value a derivative that is not the one JAX would find for it."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from tshim._ops.helpers import Array


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def with_slope(linear: Callable[..., Array], value: Array, x: Array, *indices: Array) -> Array:
    """`value`, which changes with `x` as `linear(x, *indices)` does. `linear` must not close over traced arrays."""
    return value


@with_slope.defjvp
def _with_slope_jvp(linear: Callable[..., Array], primals: Any, tangents: Any) -> tuple[Array, Array]:
    return with_slope(linear, *primals), linear(tangents[1], *primals[2:])
