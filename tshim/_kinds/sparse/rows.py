"""Moving, summing and multiplying rows of values by positions that are known on the host.

These are each other's derivatives. A position of -1 stands for no row. Small work runs on NumPy, and the rest is padded
to a bucket, so that an ever-changing number of stored values needs only a few programs.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.state import state
from tshim._core.tensor import Tensor, from_host
from tshim._execute.memory import SMALL
from tshim._execute.padding import buffers
from tshim._ops.helpers import Array
from tshim._registry import aten, kernel
from tshim._tape.batches import levels_of
from tshim._tape.rules import crosswise, record

Index: TypeAlias = np.ndarray[Any, Any]

_UFUNCS = {"add": np.add, "multiply": np.multiply, "max": np.maximum, "min": np.minimum}
_NEUTRAL = {"add": 0, "multiply": 1, "max": -math.inf, "min": math.inf}
# A product gathers this many elements at a time, so that its memory does not grow with nnz times the width.
_CHUNK = 1 << 18
_EXACT_SIZES = 8
_exact: set[int] = set()


def bucket(count: int) -> int:
    return buffers.bucket(count, smallest=64, is_fine=count > 128)


def _neutral(how: str, dtype: Any) -> Any:
    if how in ("add", "multiply") or dtype.kind not in "biu":
        return _NEUTRAL[how]
    return how == "min" if dtype.kind == "b" else np.iinfo(dtype).min if how == "max" else np.iinfo(dtype).max


def _settled(size: int) -> int:
    """The first few sizes of matrices keep programs of their own, since padding one is a copy."""
    if len(_exact) < _EXACT_SIZES:
        _exact.add(size)
    return size if size in _exact else bucket(size)


def _padded(values: Index, count: int, fill: int = 0) -> Index:
    found = np.empty((count, *values.shape[1:]), values.dtype)
    found[: len(values)], found[len(values) :] = values[:count], fill
    return found


def resized(tensor: Tensor, count: int) -> Tensor:
    """The first `count` rows, with zeros where there are fewer, outside the graph."""
    if len(tensor) == count:
        return tensor.detach()
    return from_host(_padded(tensor._host(), count), tensor.device)


def padded_index(index: Index, like: Tensor, fill: int = 0) -> Tensor:
    return from_host(_padded(index, bucket(len(index)), fill), like.device)


def _widened(tensor: Tensor) -> Index:
    return tensor._host().astype(np.float32) if tensor.dtype in dtypes.HALVES else tensor._host()


def _narrowed(values: Index, like: Tensor) -> Tensor:
    return from_host(state.quiet.run(values.astype, like.dtype.numpy), like.device)


def take(values: Tensor, positions: Index) -> Tensor:
    """`values[positions]`, with zeros for -1."""
    count = len(values)
    if count:
        found = values._host()[positions]
        found[positions < 0] = 0
    else:
        found = np.zeros((len(positions), *values.shape[1:]), values.dtype.numpy)
    result = from_host(found, values.device)
    return record(result, "TakeRowsBackward0", (values, lambda grad: summed(grad, positions, count)))


def filled_up(values: Tensor) -> Tensor:
    """The values, and then rows of zeros up to a bucket."""
    return placed(values, np.arange(len(values)), bucket(len(values)))


def placed(values: Tensor, positions: Index, count: int) -> Tensor:
    """`count` rows of zeros, with `values` at positions that are all different."""
    found = np.zeros((count, *values.shape[1:]), values.dtype.numpy)
    found[positions] = values._host()
    return record(from_host(found, values.device), "PlaceRowsBackward0", (values, lambda grad: take(grad, positions)))


def joined(pieces: list[Tensor]) -> Tensor:
    bounds = itertools.pairwise(itertools.accumulate(map(len, pieces), initial=0))
    rules = [(piece, lambda grad, at=at: take(grad, np.arange(*at))) for piece, at in zip(pieces, bounds, strict=True)]
    result = from_host(np.concatenate([piece._host() for piece in pieces]), pieces[0].device)
    return record(result, "JoinRowsBackward0", *rules)


@kernel("_reduce_rows(Tensor values, Tensor positions, int count, str how) -> Tensor", opmath=True)
def _reduce_rows(values: Array, positions: Array, /, count: int, how: str) -> Array:
    start = jnp.full((count, *values.shape[1:]), _neutral(how, values.dtype), values.dtype)
    how = {"add": "max", "multiply": "min"}.get(how, how) if values.dtype == bool else how
    return getattr(start.at[positions], how)(values, mode="drop")


def reduced(values: Tensor, positions: Index, count: int, how: str) -> Tensor:
    """`count` rows, each of which combines the values at its position, outside the graph."""
    if values.numel() <= SMALL:
        wide = _widened(values)
        found = np.full((count + 1, *values.shape[1:]), _neutral(how, wide.dtype), wide.dtype)
        state.quiet.run(_UFUNCS[how].at, found, positions, wide)
        return _narrowed(found[:count], values)
    room = bucket(count)
    where = padded_index(np.where(positions < 0, room, positions), values, room)
    return resized(aten._reduce_rows(resized(values, len(where)), where, room, how), count)


def summed(values: Tensor, positions: Index, count: int) -> Tensor:
    result = reduced(values, positions, count, "add")
    return record(result, "SumRowsBackward0", (values, lambda grad: take(grad, positions)))


def _in_chunks(width: int, *arrays: Array) -> list[Array]:
    size = math.gcd(len(arrays[0]), 1 << max(_CHUNK // width, 1).bit_length())
    return [array.reshape(-1, size) for array in arrays]


@kernel("_rows_product(Tensor values, Tensor dense, Tensor rows, Tensor columns, int count) -> Tensor", opmath=True)
def _rows_product(values: Array, dense: Array, rows: Array, columns: Array, /, count: int) -> Array:
    def add(total: Array, chunk: list[Array]) -> tuple[Array, None]:
        scales, at, picked = chunk
        return total.at[at].add(scales[:, None] * jnp.take(dense, picked, 0, mode="clip"), mode="drop"), None

    width = dense.shape[1]
    return lax.scan(add, jnp.zeros((count, width), dense.dtype), _in_chunks(width, values, rows, columns))[0]


def product(values: Tensor, dense: Tensor, rows: Index, columns: Index, count: int) -> Tensor:
    """The matrix of `count` rows that has `values` at these places, times a dense matrix."""
    batched = bool(levels_of(dense))  # under `vmap`, the matrix cannot go to the host
    if len(values) * dense.shape[1] <= SMALL and not (batched and dense.numel()):
        picked = _lookup(dense, columns)
        found = np.zeros((count, dense.shape[1]), picked.dtype)
        state.quiet.run(lambda: np.add.at(found, rows, _widened(values)[:, None] * picked))
        result = _narrowed(found, dense)
    else:
        room, height = (count, len(dense)) if batched else (_settled(count), _settled(len(dense)))
        places = padded_index(rows, dense, room), padded_index(columns, dense)
        operands = resized(values, len(places[0])), resized(dense, height)
        result = resized(aten._rows_product(*operands, *places, room), count)
    return record(
        result,
        "RowsProductBackward0",
        (values, lambda grad: sampled(grad, dense.conj(), rows, columns)),
        (dense, lambda grad: product(values.conj(), grad, columns, rows, len(dense))),
        saves=crosswise(values, dense),
    )


def _lookup(table: Tensor, positions: Index) -> Index:
    found = table._host()[positions]
    return found.astype(np.float32) if table.dtype in dtypes.HALVES else found


@kernel("_rows_sampled(Tensor a, Tensor b, Tensor rows, Tensor columns) -> Tensor", opmath=True)
def _rows_sampled(a: Array, b: Array, rows: Array, columns: Array, /) -> Array:
    def dots(chunk: list[Array]) -> Array:
        return (jnp.take(a, chunk[0], 0, mode="clip") * jnp.take(b, chunk[1], 0, mode="clip")).sum(1, dtype=a.dtype)

    return lax.map(dots, _in_chunks(a.shape[1], rows, columns)).reshape(-1)


def sampled(a: Tensor, b: Tensor, rows: Index, columns: Index) -> Tensor:
    """The elements of `a @ b.T` at these places."""
    if len(rows) * a.shape[1] <= SMALL:
        result = _narrowed(state.quiet.run(lambda: (_lookup(a, rows) * _lookup(b, columns)).sum(1)), a)
    else:
        operands = (resized(matrix, _settled(len(matrix))) for matrix in (a, b))
        result = resized(aten._rows_sampled(*operands, padded_index(rows, a), padded_index(columns, a)), len(rows))
    return record(
        result,
        "RowsSampledBackward0",
        (a, lambda grad: product(grad, b.conj(), rows, columns, len(a))),
        (b, lambda grad: product(grad, a.conj(), columns, rows, len(b))),
        saves=crosswise(a, b),
    )
