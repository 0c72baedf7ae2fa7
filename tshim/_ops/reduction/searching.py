"""Binary search, and membership."""

from typing import Any

import jax
import numpy as np

from tshim._core import dtypes, sizes
from tshim._ops.helpers import Array, index_dtype, require_within
from tshim._ops.reduction.common import ORDER_LANE, take
from tshim._registry import Promote, kernel

# Up to this many test elements, comparing with each is quicker than sorting them.
_FEW = 32


def bisect(xp: Any, sequence: Array, values: Array, right: bool) -> Array:
    """Where `values` go in the last axis of `sequence`, which is a vector or shares their other axes.

    The probes are those of a textbook search, so even a sequence that is not sorted gives PyTorch's answer.
    """
    length = sequence.shape[-1]
    low = xp.zeros(values.shape, index_dtype(xp))
    if length == 0 or values.size == 0:
        return low
    if sequence.ndim == 1 and values.ndim != 1:
        return bisect(xp, sequence, values.reshape(-1), right).reshape(values.shape)

    def unsettled(bounds: tuple[Array, Array]) -> Array:
        return (bounds[0] < bounds[1]).any()

    def halve(bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) >> 1
        probe = take(xp, sequence, xp.minimum(middle, length - 1), -1)
        before = (probe > values if right else probe >= values) | (low == high)
        return xp.where(before, low, middle + 1), xp.where(before, middle, high)

    bounds = low, low + length
    if xp is not np:
        return jax.lax.while_loop(unsettled, halve, bounds)[0]
    while unsettled(bounds):
        bounds = halve(bounds)
    return bounds[0]


_SEARCH: dict[str, Any] = {
    "promote": Promote.COMMON,
    "operands": ("sequence", "values"),
    "accepts": dtypes.REALS,
    "differentiable": False,
    **ORDER_LANE,
}


@kernel("searchsorted", **_SEARCH)
def searchsorted(
    xp: Any, sequence: Array, values: Array, /, out_int32: bool, right: bool, side: str | None, sorter: Array
) -> Array:
    if side not in (None, "left", "right"):
        raise RuntimeError(f"searchsorted(): side can only be 'left' or 'right', not {side!r}")
    if right and side == "left":
        raise RuntimeError("searchsorted(): side and right can't be set to opposites")
    if sequence.ndim != 1 and (sequence.ndim == 0 or sequence.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(
            "searchsorted(): the sorted sequence must be a vector, or match the values in all but its last "
            f"dimension, but the shapes are {list(sequence.shape)} and {list(values.shape)}"
        )
    if sorter is not None:
        if sorter.shape != sequence.shape or sorter.dtype != index_dtype(xp):
            raise RuntimeError(
                f"searchsorted(): sorter must be an int64 tensor of the sequence's shape, {list(sequence.shape)}, "
                f"not {sorter.dtype}{list(sorter.shape)}"
            )
        message = "searchsorted(): sorter index out of range: {}"
        ok = require_within(xp, sorter, 0, sequence.shape[-1], RuntimeError, message)
        sequence = take(xp, sequence, xp.where(ok, sorter, 0), -1)
    found = bisect(xp, sequence, values, right or side == "right")
    return found.astype(np.int32) if out_int32 else found


@kernel("bucketize", **_SEARCH)
def bucketize(xp: Any, values: Array, sequence: Array, /, out_int32: bool, right: bool) -> Array:
    if sequence.ndim != 1:
        raise RuntimeError(f"bucketize(): boundaries tensor must be 1 dimension, but has {sequence.ndim}")
    return searchsorted(xp, sequence, values, out_int32, right, None, None)


def _check_isin(call: dict[str, Any]) -> None:
    for operand in (call["elements"], call["tests"]):
        # A Spec has a dtype, a number's slot has a Python type, and a bool arrives as itself.
        dtype = getattr(operand, "dtype", None) or dtypes.FROM_PYTHON[getattr(operand, "type", type(operand))]
        if dtype is dtypes.bool or dtype.is_complex:
            raise RuntimeError(f"Unsupported input type encountered for isin(): {dtype.label}")


@kernel("isin", check=_check_isin, **_SEARCH | {"operands": ("elements", "tests")})
def isin(xp: Any, elements: Array, tests: Array, /, assume_unique: bool, invert: bool) -> Array:
    # `assume_unique` is only a promise that allows a shortcut, and this needs none.
    tests = tests.reshape(-1)
    if sizes.less(tests.size, _FEW):
        found = (elements[..., None] == tests).any(-1)
    else:
        tests = xp.sort(tests)
        found = tests[xp.minimum(xp.searchsorted(tests, elements), tests.size - 1)] == elements
    return ~found if invert else found
