"""The `index_*` operators, whose index is a vector that picks whole slices."""

from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of
from tshim._core.sizes import wrap_dim
from tshim._core.spec import Spec
from tshim._ops.helpers import Array, Scalar, is_constant
from tshim._ops.indexing.places import (
    Places,
    check_index,
    check_same_dtype,
    checked,
    overwrite,
    own,
    reduce_into,
    shaped_as,
    with_a_dim,
)
from tshim._ops.indexing.scatter import REDUCES_EXACTLY
from tshim._registry import Host, kernel, layouts


def _check_vector(name: str, index: Spec, error: type[Exception] = IndexError) -> None:
    if index.ndim > 1:
        raise error(f"{name}(): Index is supposed to be a vector, but its shape is {list(index.shape)}")


def _places(
    xp: Any, x: Array, dim: int, index: Array, error: type[Exception] = IndexError, wraps: bool = False
) -> Places:
    return checked(xp, with_a_dim(x), index, wrap_dim(dim, x.ndim), True, error, wraps)


def _check_select(call: dict[str, Any]) -> None:
    x, index = call["x"], call["index"]
    _check_vector("index_select", index)
    if x.ndim == 0 and index.numel != 1:
        raise RuntimeError(f"index_select(): Index to scalar can have only 1 value, got {index.numel}")
    check_index("index_select", index)


@kernel("index_select", check=_check_select, host=Host.MOVES)
def index_select(xp: Any, x: Array, /, dim: int, index: Array) -> Array:
    # Which class PyTorch raises depends on the path that it takes.
    error = RuntimeError if wrap_dim(dim, x.ndim) == 1 or x.size == 0 else IndexError
    return shaped_as(_places(xp, x, dim, index, error).read(with_a_dim(x)), x)


def _check_source(name: str, call: dict[str, Any], count_error: type[Exception]) -> None:
    x, index, source = call["x"], call["index"], call["source"]
    dim = wrap_dim(call["dim"], x.ndim)
    check_same_dtype(name, x, source)
    held, given = x.shape or (1,), source.shape or (1,)
    if len(held) != len(given) or held[:dim] + held[dim + 1 :] != given[:dim] + given[dim + 1 :]:
        raise RuntimeError(f"{name}(): source {source} must match the shape of self {x}, apart from dimension {dim}")
    if given[dim] != index.numel:
        raise count_error(f"{name}(): Number of indices ({index.numel}) should be equal to source.size({dim})")


def _check_copy(call: dict[str, Any]) -> None:
    x, source = call["x"], call["source"]
    _check_vector("index_copy", call["index"])
    if x.ndim and source.ndim and x.ndim != source.ndim:
        raise IndexError(f"index_copy(): source {source} and self {x} need the same number of dimensions")
    check_index("index_copy", call["index"], allow_int32=False)
    _check_source("index_copy", call, IndexError)


@kernel("index_copy", check=_check_copy, accepts=dtypes.STANDARD, host=Host.MOVES, scatters=True)
def index_copy(xp: Any, x: Array, /, dim: int, index: Array, source: Array) -> Array:
    return shaped_as(overwrite(with_a_dim(x), _places(xp, x, dim, index), with_a_dim(source)), x)


def _check_reduce(call: dict[str, Any]) -> None:
    name = "index_reduce" if "reduce" in call else "index_add"
    if call.get("reduce", "prod") not in ("prod", "mean", "amax", "amin"):
        raise RuntimeError(f"index_reduce(): reduce must be prod, mean, amax or amin, not {call['reduce']!r}")
    _check_vector(name, call["index"])
    check_index(name, call["index"])
    if call["x"].ndim != call["source"].ndim:
        raise RuntimeError(f"{name}(): source {call['source']} must match the shape of self {call['x']}")
    _check_source(name, call, RuntimeError)


_REDUCING = {
    "check": _check_reduce,
    "opmath": True,
    "scatters": True,
    "host": Host.SMALL,
    "host_dtypes": REDUCES_EXACTLY,
}


@kernel("index_add", accepts=dtypes.STANDARD, special={"alpha": (1,)}, bounded=("alpha",), **_REDUCING)
def index_add(xp: Any, x: Array, /, dim: int, index: Array, source: Array, alpha: Scalar) -> Array:
    plain = is_constant(alpha, 1)
    places = _places(xp, x, dim, index, RuntimeError if plain and x.ndim > 1 else IndexError)
    source = source if plain else source * cast(xp.asarray(alpha), x.dtype)
    return shaped_as(reduce_into(with_a_dim(x), places, with_a_dim(source), "sum"), x)


@kernel("index_reduce", accepts=dtypes.REALS, **_REDUCING)
def index_reduce(xp: Any, x: Array, /, dim: int, index: Array, source: Array, reduce: str, include_self: bool) -> Array:
    places = _places(xp, x, dim, index)
    return shaped_as(reduce_into(with_a_dim(x), places, with_a_dim(source), reduce, include_self), x)


def _check_fill(call: dict[str, Any]) -> None:
    if isinstance(call["value"], Spec) and call["value"].ndim:
        raise RuntimeError(f"index_fill(): the value must be a 0-dimensional tensor, not {call['value']}")
    check_index("index_fill", call["index"], allow_int32=False, error=IndexError)
    _check_vector("index_fill", call["index"], RuntimeError)


@kernel(
    "index_fill",
    check=_check_fill,
    accepts=dtypes.STANDARD,
    bounded=("value",),
    layout=layouts.like_first,
    host=Host.MOVES,
    scatters=True,
)
def index_fill(xp: Any, x: Array, /, dim: int, index: Array, value: Scalar) -> Array:
    if kind_of(value) == dtypes.COMPLEX and not np.issubdtype(x.dtype, np.complexfloating):
        raise RuntimeError(f"index_fill(): a complex value cannot be converted to {x.dtype}")
    # JAX's own derivative counts a repeated index once, which is what PyTorch does for this operator.
    places = _places(xp, x, dim, index, wraps=True)
    return shaped_as(places.update(own(with_a_dim(x)), cast(xp.asarray(value), x.dtype), "set"), x)
