"""Rules for the dimensions along which a kernel's operands may be padded without changing its result.

A rule takes the call's arguments by name, with a Spec for each tensor, and gives `Axes`, or None if nothing may be.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from tshim._core.sizes import wrap_dims
from tshim._core.spec import Spec

# Dimensions with the same label are padded together. None marks one that is never padded.
Labels = Sequence[Hashable | None]

# As a fill: repeat the last real element, so that the padding holds no value that the data does not.
EDGE: Any = object()


class Axes(NamedTuple):
    operands: Mapping[str, Labels]
    result: Labels
    # By operand. Zero is the default.
    fills: Mapping[str, Any] = {}
    # The operand that hides padded elements. It is expanded before it is padded, and made of True if it was None.
    mask: str | None = None


Padding = Callable[[dict[str, Any]], Axes | None]


def trailing(ndim: int, *last: Hashable | None) -> list[Hashable | None]:
    """Labels that end in `last`. The others count from the end, and so line up as dimensions that broadcast do."""
    return [*range(-ndim, -len(last)), *last]


def _first(call: dict[str, Any]) -> tuple[str, Spec]:
    return next((name, value) for name, value in call.items() if isinstance(value, Spec))


def elementwise(call: dict[str, Any]) -> Axes:
    specs = {name: value for name, value in call.items() if isinstance(value, Spec)}
    labels = trailing(max((spec.ndim for spec in specs.values()), default=0))
    if len(labels) > 3:
        labels[1] = None  # channels differ from layer to layer, but not from call to call
    operands = {name: labels[len(labels) - spec.ndim :] for name, spec in specs.items()}
    return Axes(operands, labels, dict.fromkeys(specs, EDGE))


def rows(call: dict[str, Any]) -> Axes:
    """For a kernel that treats each stretch of its first operand's last dimensions by itself."""
    name, spec = _first(call)
    labels = trailing(spec.ndim, *[None] * len(call.get("normalized_shape", [-1])))
    return Axes({name: labels}, labels, {name: EDGE})


def softmax(call: dict[str, Any]) -> Axes | None:
    name, spec = _first(call)
    labels = trailing(spec.ndim)
    return Axes({name: labels}, labels, {name: float("-inf")}) if spec.dtype.is_floating_point else None


def reduction(call: dict[str, Any], neutral: Any = None) -> Axes:
    """The reduced dimensions are padded too, if the reduction has a `neutral` element."""
    (name, spec), dim = _first(call), call.get("dim")
    reduced = range(spec.ndim) if dim in (None, ()) else wrap_dims((dim,) if type(dim) is int else dim, spec.ndim)
    labels = [None if d in reduced and neutral is None else d for d in range(spec.ndim)]
    result = [None if d in reduced else d for d in range(spec.ndim) if call.get("keepdim") or d not in reduced]
    return Axes({name: labels}, result, {name: EDGE if neutral is None else neutral})


def product(call: dict[str, Any]) -> Axes | None:
    (left, a), (right, b) = ((name, value) for name, value in call.items() if isinstance(value, Spec))
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        return None
    operands = {left: trailing(a.ndim, "row", "inner"), right: trailing(b.ndim, "inner", "column")}
    return Axes(operands, trailing(max(a.ndim, b.ndim), "row", "column"))
