"""`gather` and the scatters, whose index has one entry for each element moved."""

from typing import Any

import numpy as np

from tshim._core import dtypes, sizes, strides
from tshim._core.casting import cast
from tshim._core.sizes import less, wrap_dim
from tshim._core.spec import Spec
from tshim._ops.helpers import Array, Scalar
from tshim._ops.indexing.places import (
    Places,
    check_index,
    check_same_dtype,
    checked,
    overwrite,
    reduce_into,
    shaped_as,
    with_a_dim,
)
from tshim._registry import Host, kernel

# NumPy and XLA both combine the values in the order of the index, and round these dtypes alike.
REDUCES_EXACTLY = dtypes.INTS | dtypes.BOOL | dtypes.FULL_FLOATS
_SPELLINGS = {"max": "amax", "min": "amin"}


def _checker(name: str) -> Any:
    def check(call: dict[str, Any]) -> None:
        x, index, src = call["x"], call["index"], call.get("src")
        dim = wrap_dim(call["dim"], x.ndim)
        if index.numel != 0:
            check_index(name, index)
        if isinstance(src, Spec):
            check_same_dtype(name, x, src)
        if index.numel == 0:
            return
        for role, other, free in (("self", x, dim), ("src", src, None)):
            if not isinstance(other, Spec):
                continue
            wanted, held = index.shape or (1,), other.shape or (1,)
            if len(wanted) != len(held):
                raise RuntimeError(f"{name}(): Index tensor must have the same number of dimensions as {role} tensor")
            if any(d != free and less(held[d], wanted[d]) for d in range(len(held))):
                apart = "" if free is None else f" apart from dimension {dim}"
                raise RuntimeError(f"{name}(): Expected index {index} to be no larger than {role} {other}{apart}")

    return check


def _places(xp: Any, x: Array, dim: int, index: Array, call: Any) -> Places:
    """An index that is expanded over the last dimensions of `x` loses them, and picks whole rows."""
    x, index, dim = with_a_dim(x), with_a_dim(index), wrap_dim(dim, x.ndim)
    while (
        call
        and (last := index.ndim - 1) > dim
        and (call["index"].strides[last], index.shape[last]) == (0, x.shape[last])
    ):
        index = index[..., 0]
    return checked(xp, x, index, dim, False, RuntimeError)


def _sources(xp: Any, x: Array, index: Array, src: Array | Scalar) -> Array:
    if np.ndim(src) == 0:
        return xp.broadcast_to(cast(xp.asarray(src), x.dtype), index.shape or (1,))
    return src[tuple(map(slice, index.shape or (1,)))]


@kernel("gather", check=_checker("gather"), accepts=dtypes.STANDARD, host=Host.MOVES, sparse_flag="sparse_grad")
def gather(xp: Any, x: Array, /, dim: int, index: Array, sparse_grad: bool = False, *, call: Any = None) -> Array:
    if index.size == 0:
        return xp.zeros(index.shape, x.dtype)
    return shaped_as(_places(xp, x, dim, index, call).read(with_a_dim(x)), index)


def _check_along(call: dict[str, Any]) -> None:
    x, index = call["x"], call["indices"]
    if call["dim"] is not None and x.ndim != index.ndim:
        raise RuntimeError(f"take_along_dim(): input {x} and indices {index} need the same number of dimensions")
    check_index("take_along_dim", index, allow_int32=False)
    if call["dim"] is None and any(strides.reshaped(t.shape, t.strides, (t.numel,)) is None for t in (x, index)):
        raise RuntimeError("take_along_dim() without a dim needs tensors that can be viewed as flat: use contiguous()")


@kernel("take_along_dim", check=_check_along, accepts=dtypes.STANDARD, host=Host.MOVES, node="GatherBackward0")
def take_along_dim(xp: Any, x: Array, /, indices: Array, dim: int | None) -> Array:
    if dim is None:
        return gather(xp, x.reshape(-1), 0, indices.reshape(-1))
    if x.ndim == 0:
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    dim = wrap_dim(dim, x.ndim)

    def sized(shape: sizes.Shape, size: int) -> sizes.Shape:
        return (*shape[:dim], size, *shape[dim + 1 :])

    common, size = sizes.broadcast(sized(x.shape, 1), sized(indices.shape, 1)), x.shape[dim]
    # PyTorch wraps every index here, however far out it is.
    indices = xp.broadcast_to(indices if size == 0 else indices % size, sized(common, indices.shape[dim]))
    return gather(xp, xp.broadcast_to(x, sized(common, size)), dim, indices)


_WRITING = {"check": _checker("scatter"), "accepts": dtypes.STANDARD, "scatters": True}
_REDUCING = _WRITING | {"opmath": True, "host": Host.SMALL, "host_dtypes": REDUCES_EXACTLY}


@kernel("scatter.src", host=Host.MOVES, **_WRITING)
def scatter(xp: Any, x: Array, dim: int, index: Array, src: Array, /, *, call: Any = None) -> Array:
    if index.size == 0:
        return xp.copy(x)
    return shaped_as(overwrite(with_a_dim(x), _places(xp, x, dim, index, call), _sources(xp, x, index, src)), x)


kernel("scatter.value", host=Host.MOVES, bounded=("src",), **_WRITING)(scatter)


@kernel("scatter_reduce", **_REDUCING)
def scatter_reduce(
    xp: Any, x: Array, dim: int, index: Array, src: Array, /, reduce: str, include_self: bool, *, call: Any = None
) -> Array:
    reduce = _SPELLINGS.get(reduce, reduce)
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(f"scatter_reduce(): reduce must be sum, prod, mean, amax or amin, not {reduce!r}")
    if (x.dtype.kind == "c" and reduce in ("amax", "amin")) or (x.dtype == bool and reduce == "mean"):
        raise NotImplementedError(f"\"scatter_reduce\" by {reduce} not implemented for '{x.dtype}'")
    if index.size == 0:
        return xp.copy(x)
    places = _places(xp, x, dim, index, call)
    return shaped_as(reduce_into(with_a_dim(x), places, _sources(xp, x, index, src), reduce, include_self), x)


@kernel("scatter_add", **_REDUCING)
def scatter_add(xp: Any, x: Array, dim: int, index: Array, src: Array, /, *, call: Any = None) -> Array:
    return scatter_reduce(xp, x, dim, index, src, "sum", True, call=call)


@kernel("scatter.reduce", "scatter.value_reduce", **_REDUCING)
def scatter_combining(xp: Any, x: Array, dim: int, index: Array, src: Array, /, reduce: str) -> Array:
    if reduce not in ("add", "multiply"):
        raise RuntimeError(f"scatter(): reduce must be add or multiply, not {reduce!r}")
    return scatter_reduce(xp, x, dim, index, src, "sum" if reduce == "add" else "prod", True)
