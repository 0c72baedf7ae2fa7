"""What the operators of this family share: dtype sets and checks, axes, and picking along an axis."""

import math
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.device import target
from tshim._core.sizes import less, wrap_dim
from tshim._ops.helpers import Array, divide
from tshim._registry import Host

Axes = tuple[int, ...]
Dims = int | Axes | None

ORDERED = dtypes.REALS | dtypes.BOOL
WHOLE = dtypes.INTS | dtypes.BOOL | dtypes.WIDE_UNSIGNED
# Kernel options for integer arithmetic, and for work that only compares and moves values. NumPy does not order
# bfloat16 NaNs reliably, so 16-bit floats stay on XLA.
INTEGER_LANE: dict[str, Any] = {"host": Host.MOVES, "host_dtypes": WHOLE}
ORDER_LANE: dict[str, Any] = {"host": Host.MOVES, "host_dtypes": WHOLE | dtypes.FULL_FLOATS}


def refusing(name: str, refused: Collection[dtypes.dtype]) -> Callable[[dict[str, Any]], None]:
    """A `check` for the dtypes of `x` that PyTorch refuses with RuntimeError. `accepts` raises NotImplementedError."""

    def check(call: dict[str, Any]) -> None:
        if call["x"].dtype in refused:
            raise RuntimeError(f"{name}() does not support tensors of {call['x'].dtype}")

    return check


def require_dtype(name: str, dtype: Any, accepted: Collection[dtypes.dtype]) -> None:
    """What `accepts` does, for a dtype that an argument names."""
    found = dtypes.from_numpy(dtype)
    if found not in accepted:
        raise NotImplementedError(f"\"{name}\" not implemented for '{found.label}'")


def is_floating(x: Array) -> bool:
    return dtypes.from_numpy(x.dtype).is_floating_point


def accumulator(dtype: Any) -> Any:
    """The dtype in which values of this one are added up."""
    return np.dtype(np.float32) if dtypes.from_numpy(dtype) in dtypes.HALVES else dtype


def widened(x: Array) -> Array:
    return cast(x, accumulator(x.dtype))


def count_over(shape: tuple[int, ...], axes: Axes) -> int:
    return math.prod(shape[axis] for axis in axes)


def averaged(total: Array, count: Any) -> Array:
    """`total / count`, for a count that is an int, a symbolic size or an array."""
    return divide(total, jnp.asarray(count).astype(total.dtype))


def dropped(kept: Array, axes: Axes, keepdim: bool) -> Array:
    """The final shape of a result that still has its reduced axes."""
    return kept if keepdim else kept.reshape([size for axis, size in enumerate(kept.shape) if axis not in axes])


def as_rows(x: Array, axes: Axes) -> Array:
    """`x` with these axes merged into a last one."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    return x.transpose([*others, *sorted(axes)]).reshape([*(x.shape[a] for a in others), count_over(x.shape, axes)])


def along(x: Array, dim: int) -> tuple[Array, int]:
    """`x` with at least one dimension, and the checked axis that `dim` means."""
    return x.reshape(x.shape or (1,)), wrap_dim(dim, x.ndim)


def positions(xp: Any, x: Array, axis: int, dtype: Any) -> Array:
    """0, 1, 2, ... along this axis, in a shape that broadcasts to that of `x`."""
    return xp.arange(x.shape[axis], dtype=dtype).reshape([n if a == axis else 1 for a, n in enumerate(x.shape)])


def precise(x: Array) -> Array:
    """`x` in the precision of PyTorch's running total, which for float32 on the CPU is double."""
    if x.dtype in (np.float32, np.complex64) and target().policy.cheap_float64:
        return cast(x, np.promote_types(x.dtype, np.float64))
    return widened(x)


def take(xp: Any, x: Array, index: Array, axis: int) -> Array:
    """`take_along_axis`, for indices known to be in range."""
    if xp is np:
        return np.take_along_axis(x, index, axis)
    return jnp.take_along_axis(x, index, axis, mode="promise_in_bounds", wrap_negative_indices=False)


def require_elements(name: str, x: Array, dim: Dims, axes: Axes, whole: type[Exception] = RuntimeError) -> None:
    """For a reduction with no identity. `whole` is the error for an empty tensor when no `dim` was given."""
    for axis in axes:
        if x.shape[axis] == 0 and dim in (None, ()):
            raise whole(f"{name}(): Expected reduction dim to be specified for input.numel() == 0. Pass `dim`.")
        if x.shape[axis] == 0:
            raise IndexError(f"{name}(): Expected reduction dim {axis} to have non-zero size.")


def select(
    xp: Any, name: str, x: Array, dim: int, keepdim: bool, choose: Callable[[Array, int], Array]
) -> tuple[Array, Array]:
    """One value of each slice along `dim`, and its index. `choose(x, axis)` gives the indices, keeping the axis."""
    rows, axis = along(x, dim)
    require_elements(name, rows, dim, (axis,))
    chosen, keepdim = choose(detached(xp, rows), axis), keepdim and x.ndim > 0
    # The values come from the very indices that are returned, so the backward pass can read those.
    index = dropped(chosen, (axis,), keepdim)
    return dropped(take(xp, rows, index.reshape(chosen.shape), axis), (axis,), keepdim), index


def detached(xp: Any, x: Array) -> Array:
    return x if xp is np else jax.lax.stop_gradient(x)


def by_doubling(combine: Callable[[Array, Array], Array], x: Array, axis: int) -> Array:
    """A running total along a padded axis, of which JAX's own has no derivative."""
    places, distance = positions(jnp, x, axis, np.int32), 1
    while less(distance, x.shape[axis]):
        widths = [(distance, -distance, 0) if n == axis else (0, 0, 0) for n in range(x.ndim)]
        x = jnp.where(places < distance, x, combine(jax.lax.pad(x, jnp.ones((), x.dtype), widths), x))
        distance *= 2
    return x


def without_derivative(xp: Any, x: Array, name: str, error: type[Exception] = RuntimeError) -> Array:
    """`x` itself, for an operator that PyTorch records but cannot differentiate: backward raises `error`."""
    if xp is np or not is_floating(x):
        return x

    def refuse(primals: Any, tangents: Any) -> Any:
        raise error(f"the derivative for '{name}' is not implemented. Pass it a detached tensor.")

    identity: Any = jax.custom_jvp(lambda value: value)
    identity.defjvp(refuse)
    return identity(x)
