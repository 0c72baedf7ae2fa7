"""A kernel's call taken apart into its sizes and all else, and put together again with other sizes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tshim._core import strides
from tshim._core.sizes import Shape
from tshim._core.spec import Spec, spec_of
from tshim._registry.leaves import NumberSlot, TensorSlot, map_slots
from tshim._registry.table import Entry

# The arguments that may follow the sizes of the data.
_SIZES = frozenset(
    "col count diagonal end input_size input_sizes k length m n normalized_shape num_classes num_weights "
    "output_size pad padding repeats row size start steps total window_length".split()
)


def _changed(source: Entry, values: Sequence[Any], size: Callable[[Any], Any], order: Callable[..., Any]) -> list[Any]:
    """The arguments with each size changed. Dense strides go with a `size`, and `order` changes theirs."""

    def change(value: Any) -> Any:
        return (
            size(value) if type(value) in (int, float) else tuple(map(change, value)) if type(value) is tuple else value
        )

    found = {a.name: change(v) if a.name in _SIZES else v for a, v in zip(source.schema.arguments, values, strict=True)}
    if source.base.startswith("_") and {"size", "stride"} <= found.keys():
        found["stride"] = order(found["size"], strides.by_stride(found["stride"]))
    return list(found.values())


def _key(value: Any) -> Hashable:
    if type(value) in (list, tuple):
        return tuple(map(_key, value))
    if type(value) is TensorSlot:
        return (value.position,)
    return value if type(value) in (int, NumberSlot) else repr(value)


def _as_int(size: float) -> int:
    """A float, such as a bound of `arange`, can have no symbol, but it is seen to change."""
    return size if type(size) is int else 2 + int.from_bytes(struct.pack("d", size))


def taken_apart(source: Entry, values: Sequence[Any], specs: Sequence[Spec]) -> tuple[Hashable, Shape]:
    sizes = [size for spec in specs for size in spec.shape]

    def take(size: float) -> float:
        sizes.append(_as_int(size))
        return type(size)()

    rest = _key(_changed(source, values, take, lambda shape, order: order))
    return (rest, *[(spec.dtype, spec.device, spec.ndim, spec.order) for spec in specs]), tuple(sizes)


def with_sizes(source: Entry, values: Sequence[Any], specs: Sequence[Spec], sizes: Sequence[Any]) -> tuple[Any, Any]:
    """The arguments and the specs. Of a tensor's strides only their order is kept."""
    rest, resized = iter(sizes), []
    for spec in specs:
        shape = tuple(next(rest) for _ in spec.shape)
        resized.append(spec_of(spec.dtype, spec.device, shape, spec.order and strides.in_order(shape, spec.order)))

    def put(old: float) -> Any:
        new = next(rest)
        if type(old) is float and new != _as_int(old):
            raise NotImplementedError("a float has no symbol")
        return old if type(old) is float else new

    values = _changed(source, values, put, strides.in_order)
    return map_slots(values, lambda s: s._replace(spec=resized[s.position]) if type(s) is TensorSlot else s), resized
