"""`tensor[index]` as operator calls. Eagerly it computes a view's geometry directly, which leaves nothing to record."""

from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.tensor import Tensor
from tshim._graphs.numbers import Number
from tshim._registry import aten
from tshim._tensor.subscripts import _bound, _dims_used, _means_tuple, _part


def _live_bound(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype.kind == dtypes.INTEGER:
        return value.item()
    return value if type(value) is Number and isinstance(value, int) else _bound(value)


def _live_part(item: Any) -> Any:
    if type(item) is slice:
        step = 1 if item.step is None else _live_bound(item.step)
        if step <= 0:
            raise ValueError("step must be greater than zero")
        return slice(_live_bound(item.start), _live_bound(item.stop), step)
    return _live_bound(item) if type(item) is Number else _part(item)


def _resolve(tensor: Tensor, index: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view that the basic parts select, and the tensors left to index it by."""
    parts = list(map(_live_part, index if isinstance(index, tuple) or _means_tuple(index) else [index]))
    spare = tensor.ndim - sum(map(_dims_used, parts))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {tensor.ndim}")
    view, dim, covered = tensor, 0, 0
    indices: list[Tensor | None] = []
    for part in parts:
        if part is ...:
            dim, spare = dim + spare, 0
        elif part is None:
            view, dim = aten.unsqueeze(view, dim), dim + 1
        elif type(part) is slice:
            if part.start is not None or part.stop is not None or part.step != 1:
                view = aten.slice(view, dim, part.start, part.stop, part.step)
            dim += 1
        elif type(part) is bool or isinstance(part, Tensor):
            if type(part) is bool:
                view, part = aten.unsqueeze(view, dim), aten.zeros(int(part), dtype=dtypes.int64, device=CPU)
            indices += [*[None] * (dim - covered), part]
            dim = covered = dim + _dims_used(part)
        else:
            view = aten.select(view, dim, part)
    return view, indices


def get(tensor: Tensor, index: Any) -> Tensor:
    view, indices = _resolve(tensor, index)
    return aten.index(view, indices) if indices else aten.alias(view) if view is tensor else view


def put(tensor: Tensor, index: Any, value: Any) -> None:
    view, indices = _resolve(tensor, index)
    if not isinstance(value, Tensor):
        if not isinstance(value, (int, float, complex, np.number, np.bool_)):
            raise TypeError(f"can't assign a {type(value).__name__} to a {tensor.type()}")
        if not indices:
            aten.fill_(view, value)
            return
        value = aten.scalar_tensor(value, dtype=tensor.dtype, device=tensor.device)
    used = [each for each in indices if each is not None]
    gained = max((1 if each.dtype in (dtypes.bool, dtypes.uint8) else each.ndim for each in used), default=0)
    while value.ndim > view.ndim - sum(map(_dims_used, used)) + gained and value.shape[0] == 1:
        value = aten.select(value, 0, 0)
    if indices:
        view.index_put_(indices, value)
    else:
        view.copy_(value)
