"""Python numbers and nested sequences as a NumPy array, with the dtype that PyTorch infers."""

import operator
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._registry import promotion


def is_sequence(data: Any) -> bool:
    if isinstance(data, (np.ndarray, Tensor)):
        return bool(data.ndim)
    return hasattr(data, "__len__") and hasattr(data, "__getitem__") and not isinstance(data, (dict, np.generic))


class _Reader:
    """Makes data plain enough for NumPy, and gathers the dtypes that its leaves ask for."""

    def __init__(self, dtype: dtypes.dtype | None) -> None:
        self.dtype, self.found = dtype, set[dtypes.dtype]()

    def read(self, data: Any) -> Any:
        if type(data) in dtypes.FROM_PYTHON:
            self.found.add(dtypes.of_kind(dtypes.FROM_PYTHON[type(data)].kind))
            return data
        if isinstance(data, (np.ndarray, np.generic)):
            self.found.add(dtypes.from_numpy(data.dtype))
            return data
        if isinstance(data, Tensor):
            if data.numel() != 1:
                raise ValueError("only one element tensors can be converted to Python scalars")
            self.found.add(data.dtype)
            return float(data) if data.is_floating_point() else data.item()
        if isinstance(data, (str, bytes)):
            raise TypeError(f"new(): invalid data type '{type(data).__name__}'")
        if isinstance(data, (list, tuple, range)):
            return self._items(data)
        return self._container(data) if is_sequence(data) else self.read(self._number(data))

    def _number(self, data: Any) -> Any:
        if isinstance(data, (int, float)):
            return float(data) if isinstance(data, float) else int(data)
        if self.dtype is None:
            raise RuntimeError(f"Could not infer dtype of {type(data).__name__}")
        if self.dtype.kind < dtypes.FLOATING:
            return operator.index(data)
        return complex(data) if self.dtype.is_complex else float(data)

    def _items(self, items: Any) -> Any:
        kinds = set(map(type, items))
        if any(issubclass(kind, str) for kind in kinds):
            raise ValueError("too many dimensions 'str'")
        if kinds <= dtypes.FROM_PYTHON.keys():
            self.found.update(dtypes.of_kind(dtypes.FROM_PYTHON[kind].kind) for kind in kinds)
            return items
        # The first item decides: after a row a tensor is a row, and otherwise it is a number.
        has_rows = is_sequence(items[0]) and not isinstance(items[0], Tensor)
        found = [self.read(list(item) if has_rows and isinstance(item, Tensor) else item) for item in items]
        if len(kinds) > 1 and any(is_sequence(item) is not has_rows for item in found):
            raise TypeError("the data has both numbers and sequences at one depth")
        return found

    def _container(self, data: Any) -> Any:
        """Subscripts give its shape and dtype, and iteration its values. In pandas the two differ."""
        name, items = type(data).__name__, list(data)
        if getattr(data, "ndim", None) == 1 and isinstance(own := getattr(data, "dtype", None), np.dtype):
            return self._items(items) if own.kind not in "biufc" else self.read(np.array(items, own))
        try:
            has_rows = bool(items) and is_sequence(data[0])
        except LookupError:
            raise ValueError(f"could not determine the shape of a {name}, which has no item 0") from None
        if len(items) != len(data):
            raise ValueError(f"a {name} of length {len(data)} gave {len(items)} items. Pass its .to_numpy().")
        if has_rows and not is_sequence(items[0]):
            raise TypeError(f"iterating over a {name} does not give its rows. Pass its .to_numpy().")
        if self.dtype is not None or has_rows:
            return self._items(items)
        self._items([data[position] for position in range(len(items))])
        return _Reader(None)._items(items)


def to_array(data: Any, dtype: dtypes.dtype | None) -> np.ndarray[Any, Any]:
    reader = _Reader(dtype)
    data, found = reader.read(data), reader.found
    inferred = promotion.result_type((promotion.DIMENSIONED, each) for each in found or [dtypes.get_default_dtype()])
    dtype = dtype or inferred
    if dtype in dtypes.QUANTIZED:
        raise RuntimeError(f"a tensor of {dtype} needs a scale and a zero point: use torch.quantize_per_tensor")
    if inferred.is_complex and not dtype.is_complex and dtype.kind:
        raise TypeError(f"a complex number cannot be converted to {dtype}")
    try:
        values = np.array(data, np.float64 if dtype.is_floating_point else None)
    except ValueError:
        raise ValueError("expected sequences of equal length at each dim of the data") from None
    if dtype.kind == dtypes.INTEGER and values.size:
        if inferred.kind == dtypes.INTEGER and values.dtype.kind != "i":
            values = np.array(data, object)  # NumPy would round integers beyond int64
        info = np.iinfo(dtype.numpy)
        lowest = -info.max if info.min == 0 and inferred.kind == dtypes.INTEGER else info.min
        if not lowest <= values.min() <= values.max() <= info.max:
            error = ValueError if values.dtype == object else RuntimeError
            raise error(f"value cannot be converted to type {dtype.name} without overflow")
    return state.quiet.run(cast, values.astype(dtype.numpy) if values.dtype == object else values, dtype.numpy)
