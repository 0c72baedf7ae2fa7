"""`tensor[index]`, for reading and writing."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.mistakes import warn
from tshim._core.sizes import is_recorded, is_symbolic
from tshim._core.spec import Spec, spec_for
from tshim._core.state import ANY_STACK, state
from tshim._core.tensor import Tensor, extends_tensor, stand_in
from tshim._dispatch.overrides import shortcut_for
from tshim._dispatch.views import as_contiguous, make_view, record_view
from tshim._ops.slices import select, sliced
from tshim._ops.views import unsqueeze
from tshim._registry import aten
from tshim._tensor.construction import tensor as make_tensor
from tshim._tensor.sequences import is_sequence

_new = object.__new__
_MASKS = (dtypes.bool, dtypes.uint8)


def _bound(value: Any) -> Any:
    if value is None or type(value) is int or is_symbolic(value) or is_recorded(value):
        return value
    if isinstance(value, Tensor) and value.dtype.kind == dtypes.INTEGER and value.numel() == 1:
        return value.item()
    if not hasattr(value, "__index__"):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return operator.index(value)


def _part(item: Any) -> Any:
    """One item of a subscript as an int, slice, None, Ellipsis, bool or tensor."""
    cls = type(item)
    if cls is int or item is None or item is ... or cls is bool:
        return item
    if cls is slice:
        step = 1 if item.step is None else _bound(item.step)
        if step <= 0:
            raise ValueError("slice step cannot be zero" if step == 0 else "step must be greater than zero")
        return slice(_bound(item.start), _bound(item.stop), step)
    if isinstance(item, np.ndarray) or (is_sequence(item) and not isinstance(item, (Tensor, str))):
        item = make_tensor(item, device=CPU)
        if item.dtype not in _MASKS and (cls is not np.ndarray or item.dtype.kind == dtypes.INTEGER):
            item = item.to(dtypes.int64)
    if isinstance(item, Tensor):
        if item.ndim or item.dtype.kind > dtypes.INTEGER:
            return item
        return bool(item) if item.dtype in _MASKS else item.item()
    if isinstance(item, (int, np.integer, np.bool_)) or is_symbolic(item):
        return bool(item) if cls is np.bool_ else _bound(item)
    raise IndexError(
        "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables are valid indices "
        f"(got {cls.__name__})"
    )


def _means_tuple(index: Any) -> bool:
    """PyTorch reads a short list that holds anything but numbers as one item for each dimension."""
    if not isinstance(index, list) or len(index) >= 32:
        return False
    nested = (Tensor, np.ndarray, slice, type(None), type(...))
    return any(type(item) is not int and (isinstance(item, nested) or is_sequence(item)) for item in index)


def _dims_used(part: Any) -> int:
    if isinstance(part, Tensor):
        return part.ndim if part.dtype in _MASKS else 1
    return 0 if part is None or part is ... or type(part) is bool else 1


class _Steps(NamedTuple):
    """The three ways in which a subscript makes a view: of a Geometry, or of a tensor."""

    slice: Callable[..., Any]
    select: Callable[..., Any]
    unsqueeze: Callable[..., Any]


def _slice_tensor(tensor: Tensor, dim: int, start: Any, stop: Any, step: Any) -> Tensor:
    return tensor if start is None and stop is None and step == 1 else aten.slice(tensor, dim, start, stop, step)


_ON_GEOMETRY = _Steps(sliced, select, unsqueeze)
_BY_OPERATORS = _Steps(_slice_tensor, lambda *args: aten.select(*args), lambda *args: aten.unsqueeze(*args))


def _walk(view: Any, parts: list[Any], steps: _Steps) -> tuple[Any, list[Tensor | None], str]:
    """The view that the basic parts select, the tensors left to index it by, and the name of its graph node."""
    spare = view.ndim - sum(map(_dims_used, parts))
    if spare < 0:
        if view.ndim == 0 and type(parts[0]) is int:
            raise IndexError("invalid index of a 0-dim tensor. Use `tensor.item()` to read it as a number")
        raise IndexError(f"too many indices for tensor of dimension {view.ndim}")
    dim = covered = 0
    indices: list[Tensor | None] = []
    name = "AliasBackward0"
    for part in parts:
        if type(part) is slice:
            before, view = view, steps.slice(view, dim, part.start, part.stop, part.step)
            is_skipped = steps is _ON_GEOMETRY and view == before and len(parts) > 1
            dim, name = dim + 1, name if is_skipped else "SliceBackward0"
        elif part is ...:
            dim, spare = dim + spare, 0
        elif part is None or type(part) is bool or isinstance(part, Tensor):
            if not isinstance(part, Tensor):
                view, name = steps.unsqueeze(view, dim), "UnsqueezeBackward0"
            if part is None:
                dim += 1
                continue
            index = aten.zeros(int(part), dtype=dtypes.int64, device=CPU) if type(part) is bool else part
            indices += [*[None] * (dim - covered), index]
            dim = covered = dim + _dims_used(index)
        else:
            view, name = steps.select(view, dim, part), "SelectBackward0"
    return view, indices, name


def _parts(index: Any) -> list[Any]:
    if _means_tuple(index):
        warn("Using a non-tuple sequence for multidimensional indexing reads it as x[tuple(seq)], unlike NumPy.")
        index = tuple(index)
    return [_part(item) for item in index] if isinstance(index, tuple) else [_part(index)]


def _constant(index: Any) -> tuple[Any, ...] | None:
    """A subscript of plain ints, slices of those, None and Ellipsis, as a key. None for any other."""
    key: list[Any] = []
    for item in index if type(index) is tuple else (index,):
        if type(item) is slice:
            item = item.start, item.stop, item.step
            if not _BOUNDS.issuperset(map(type, item)):
                return None
        elif type(item) not in _BOUNDS and item is not ...:
            return None
        key.append(item)
    return tuple(key)


class _Selection:
    """What a subscript selects of a tensor with this spec."""

    relative: Any = None

    def __init__(self, spec: Spec, parts: list[Any]) -> None:
        self.geometry, self.indices, self.name = _walk(spec.geometry(), parts, _ON_GEOMETRY)
        self.spec, self.parts = spec_for(self.geometry, spec.device), parts


_BOUNDS = frozenset({int, type(None)})
_MOST_KNOWN = 4096
_known: dict[tuple[Spec, Any], _Selection] = {}


def _resolve(tensor: Tensor, index: Any, by_operators: bool) -> tuple[Tensor, list[Tensor | None]]:
    """A dense tensor's view is worked out at once. `by_operators` takes a call for each step, for whoever watches."""
    if by_operators or tensor._spec.kind is not None:
        return _walk(tensor, _parts(index), _BY_OPERATORS)[:2]
    tensor = stand_in(tensor)
    spec, key = tensor._spec, _constant(index)
    found = _known.get((spec, key)) if key else None
    if found is None:
        found = _Selection(spec, _parts(index))
        if found.indices and found.geometry == spec.geometry():
            return tensor, found.indices
        if key:
            if len(_known) >= _MOST_KNOWN:
                _known.clear()
            _known[spec, key] = found
    view, edge = make_view(tensor, found.spec, tensor._offset + found.geometry.offset)
    if edge is not None:
        found.relative = found.relative or _walk(as_contiguous(spec), found.parts, _ON_GEOMETRY)[0]
        record_view(view, edge, spec, found.name, found.relative)
    if type(index) is int:
        spec.row = view._spec
    return view, found.indices


def read(tensor: Tensor, index: Any, by_operators: bool = False) -> Tensor:
    view, indices = _resolve(tensor, index, by_operators)
    return aten.index(view, indices) if indices else aten.alias(view) if view is tensor else view


def write(tensor: Tensor, index: Any, value: Any, by_operators: bool = False) -> None:
    is_row = type(index) is int and not by_operators
    view, indices = (tensor[index], []) if is_row else _resolve(tensor, index, by_operators)
    if not isinstance(value, Tensor):
        if not isinstance(value, (int, float, complex, np.number, np.bool_)):
            raise TypeError(f"can't assign a {type(value).__name__} to a {tensor.type()}")
        value = value.item() if isinstance(value, np.generic) else value
        if not indices:
            view.fill_(value)
            return
        value = aten.scalar_tensor(value, dtype=tensor.dtype, device=tensor.device)
    ndim = _ndim_after(view, indices) if indices else view.ndim
    while value.ndim > ndim and value.shape[0] == 1:
        value = aten.select(value, 0, 0)
    if indices:
        view.index_put_(indices, value)
    else:
        view.copy_(value)


def _ndim_after(view: Tensor, indices: list[Tensor | None]) -> int:
    used = [each for each in indices if each is not None]
    return view.ndim - sum(map(_dims_used, used)) + max(1 if each.dtype in _MASKS else each.ndim for each in used)


@extends_tensor
class _Subscripts:
    @shortcut_for(functools.partial(read, by_operators=True))
    def __getitem__(self: Any, index: Any) -> Tensor:
        spec = self._spec
        if type(index) is int and spec.row is not None and self._edge is None and not (ANY_STACK and state.trace):
            # `make_view`, unrolled for one row of a tensor outside the graph.
            origin = self._view or (self, None, None)
            if origin[0]._edge is None and 0 <= index < spec.shape[0]:
                view = _new(Tensor)
                view._spec, view._offset = spec.row, self._offset + index * spec.strides[0]
                view._storage, view._counter, view._edge, view._view = self._storage, self._counter, None, origin
                return view
        if spec.kind is not None and (found := spec.kind.subscript(self, index)) is not NotImplemented:
            return found  # type: ignore[no-any-return]
        return read(self, index)

    @shortcut_for(functools.partial(write, by_operators=True))
    def __setitem__(self: Any, index: Any, value: Any) -> None:
        write(self, index, value)

    def __delitem__(self, index: Any) -> None:
        raise TypeError("Tensor does not support deleting items")

    def nonzero(self: Any, *, as_tuple: bool = False) -> Any:
        """The int64 indices of the elements that are not zero, in row-major order.

        Args:
            as_tuple: Give one vector for each dimension, ready to index with.

        Shape:
            (count, ndim), or with `as_tuple` that many tensors of shape (count,)

        Example:
            >>> import tshim as torch
            >>> torch.tensor([0, 7, 8]).nonzero(as_tuple=True)
            (tensor([1, 2]),)
        """
        return aten.nonzero_numpy(self) if as_tuple else aten.nonzero(self)
