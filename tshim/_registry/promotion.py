"""PyTorch's type promotion. JAX's own never decides a dtype."""

import enum
import functools
from collections.abc import Iterable
from typing import Any

from tshim._core import dtypes
from tshim._core.dtypes import COMPLEX, FLOATING, INTEGER, dtype

# How much say an operand has in the result's dtype.
NUMBER, ZERO_DIM, DIMENSIONED = range(3)


class Promote(enum.Enum):
    """The dtype that an operator's operands are cast to."""

    COMMON = "the common dtype"
    FLOAT = "the common dtype, or the default float if that is an integer or bool"
    LONG = "the common dtype, or int64 if that is bool"
    SAME = "none: they must already agree"


def promote_types(a: dtype, b: dtype) -> dtype:
    if a is b:
        return a
    low, high = sorted((a, b), key=lambda d: (d.kind, d.itemsize))
    if {a, b} & dtypes.FLOAT8 or ({a, b} & dtypes.WIDE_UNSIGNED and high.kind != FLOATING):
        family = "Float8" if {a, b} & dtypes.FLOAT8 else "uint16, uint32, uint64"
        raise RuntimeError(
            f"Promotion for {family} types is not supported, attempted to promote {a.label} and {b.label}"
        )
    if high.kind == COMPLEX and low.kind == FLOATING:
        return promote_types(high.to_real(), low).to_complex()
    if low.kind == high.kind and low.itemsize == high.itemsize:
        return dtypes.int16 if high.kind == INTEGER else dtypes.float32
    return high


def can_cast(source: dtype, target: dtype) -> bool:
    return source.kind <= target.kind


def operand(value: Any) -> tuple[int, dtype]:
    """The say and dtype of a tensor, a spec or a Python number."""
    if hasattr(value, "ndim"):
        return DIMENSIONED if value.ndim else ZERO_DIM, value.dtype
    return NUMBER, dtypes.of_kind(dtypes.FROM_PYTHON.get(value.__class__, dtypes.int64).kind)


def result_type(operands: Iterable[tuple[int, dtype]]) -> dtype:
    """An operand with less say matters only when it is of a higher kind."""
    groups: dict[int, list[dtype]] = {}
    for say, found in operands:
        groups.setdefault(say, []).append(found)
    weaker, *stronger = (functools.reduce(promote_types, groups[say]) for say in sorted(groups))
    for strong in stronger:
        if weaker.kind <= strong.kind:
            weaker = strong
        elif strong.kind == FLOATING:
            weaker = strong.to_complex()
    return weaker


def compute_type(rule: Promote, operands: list[tuple[int, dtype]], name: str) -> dtype:
    if rule is Promote.SAME:
        first, *rest = (found for say, found in operands if say != NUMBER)
        for other in rest:
            if other is not first:
                raise RuntimeError(
                    f"{name}: expected tensors to have the same dtype, but got {first.label} and {other.label}"
                )
        return first
    common = result_type(operands)
    if rule is Promote.FLOAT and common.kind < FLOATING:
        return dtypes.get_default_dtype()
    return dtypes.int64 if rule is Promote.LONG and common is dtypes.bool else common
