"""`take` and `put`, which index a tensor as if it were flat."""

from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._ops.helpers import Array, editable
from tshim._ops.indexing.places import check_index, check_same_dtype, checked, overwrite, reduce_into
from tshim._registry import Host, kernel, layouts


def _check(call: dict[str, Any]) -> None:
    x, index, source = call["x"], call["index"], call.get("source")
    name = "take" if source is None else "put"
    check_index(name, index, allow_int32=False)
    if source is not None:
        check_same_dtype(name, x, source)
        if source.numel != index.numel:
            raise IndexError(f"put(): source {source} and index {index} need the same number of elements")
    if x.numel == 0 and index.numel != 0:
        raise IndexError(f"{name}(): an empty tensor has no element to index")


@kernel("take", check=_check, accepts=dtypes.STANDARD, host=Host.MOVES)
def take(xp: Any, x: Array, /, index: Array) -> Array:
    flat = x.reshape(-1)
    return checked(xp, flat, index, 0, True, IndexError, wraps=True).read(flat).reshape(index.shape)


@kernel("put", check=_check, accepts=dtypes.STANDARD, layout=layouts.like_first, host=Host.MOVES, scatters=True)
def put(xp: Any, x: Array, /, index: Array, source: Array, accumulate: bool) -> Array:
    flat, values = x.reshape(-1), source.reshape(-1)
    places = checked(xp, flat, index, 0, True, IndexError, wraps=True)
    if accumulate:
        return reduce_into(flat, places, values, "sum").reshape(x.shape)
    if xp is not np:
        return overwrite(flat, places, values).reshape(x.shape)
    x = editable(x)
    x.flat[places.index.copy()] = values.copy()  # either may be a view of `x`
    return x
