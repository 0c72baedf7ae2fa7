"""The axes that were declared dynamic, and the other sizes at which a model is tried to see that they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tshim._capture.graphs.graph import Input
from tshim.export.dynamic_shapes import Dim, declared


class Axis(NamedTuple):
    input: str
    dim: int
    size: int
    name: str
    # Its bounds, and its relation to other axes.
    declaration: Dim
    # False if it may turn out to be fixed.
    required: bool


def _named(name: str) -> Dim:
    """ONNX takes any text as a name."""
    found = Dim("size")
    found.__name__ = name
    return found


def _with_dims(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {key: _with_dims(each) for key, each in shapes.items()}
    if isinstance(shapes, (tuple, list)):
        return list(map(_with_dims, shapes))
    return _named(shapes) if isinstance(shapes, str) else shapes


def from_shapes(inputs: Sequence[Input], names: Sequence[str], arguments: dict[str, Any], shapes: Any) -> list[Axis]:
    entries, found = declared(arguments, _with_dims(shapes)), []
    for each, name in zip(inputs, names, strict=True):
        for dim, entry in enumerate(entries.get(each.name, ())):
            if entry is not None:
                declaration = entry if isinstance(entry, Dim) else _named(f"{name}_dim{dim}")
                found.append(
                    Axis(each.name, dim, each.example[dim], declaration.__name__, declaration, entry is not Dim.AUTO)
                )
    return found


def labels(dynamic_axes: Mapping[str, Any], name: str, rank: int) -> dict[int, str]:
    """The names that `dynamic_axes` gives to the axes of one input or output."""
    given = dynamic_axes.get(name, {})
    if not isinstance(given, Mapping):
        given = {dim: f"{name}_dynamic_axes_{n}" for n, dim in enumerate(given, 1)}
    if not all(type(dim) is int and -rank <= dim < rank for dim in given):
        raise ValueError(f"dynamic_axes has the axes {list(given)} for `{name}`, which has {rank} dimensions")
    return {dim % rank: str(label) for dim, label in given.items()}


def from_axes(inputs: Sequence[Input], names: Sequence[str], dynamic_axes: Mapping[str, Any]) -> list[Axis]:
    return [
        Axis(each.name, dim, each.example[dim], label, _named(label), True)
        for each, name in zip(inputs, names, strict=True)
        if each.dtype is not None
        for dim, label in labels(dynamic_axes, name, len(each.example)).items()
    ]


def from_program(inputs: Sequence[Input]) -> list[Axis]:
    return [
        Axis(each.name, dim, each.example[dim], label, _named(label), False)
        for each in inputs
        for dim, label in enumerate(each.free)
        if label
    ]


def trials(axis: Axis, axes: Sequence[Axis]) -> Iterator[dict[tuple[str, int], int]]:
    """Other sizes for an axis: with those of its name, with those of its size too, and with all."""

    def root(each: Axis) -> int:
        return (each.size - each.declaration.offset) // each.declaration.scale

    named = [each for each in axes if each.declaration.root.__name__ == axis.declaration.root.__name__]
    seen = []
    for group in (named, [each for each in axes if each in named or each.size == axis.size], axes):
        for change in (lambda n: n, lambda n: 1, lambda n: -1, lambda n: -(n // 2)):
            sizes = {each: each.size + change(root(each)) * each.declaration.scale for each in group}
            bounds = ((max(each.declaration.min, 1), n, each.declaration.max or n) for each, n in sizes.items())
            if sizes[axis] != axis.size and sizes not in seen and all(low <= n <= high for low, n, high in bounds):
                seen.append(sizes)
                yield {(each.input, each.dim): size for each, size in sizes.items()}
