"""Arrays that a kernel works out on its way, and that its backward pass would otherwise work out again."""

import contextvars
from collections.abc import Callable
from typing import Any

from jax import lax

from tshim._ops.helpers import Array

_found = contextvars.ContextVar[list[Array] | None]("by_products", default=None)


def kept(array: Array) -> Array:
    """`array` as a constant, which a kernel with `has_by_products` hands to its backward pass.

    Call this in the kernel's own body, never inside `lax.scan`, `vmap` or a `custom_jvp`.
    """
    array = lax.stop_gradient(array)
    if (found := _found.get()) is not None:
        found.append(array)
    return array


def gathering(compute: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Array]]:
    """What `compute` returns, and what it has `kept`."""
    found = list[Array]()
    token = _found.set(found)
    try:
        return compute(*arguments), found
    finally:
        _found.reset(token)
