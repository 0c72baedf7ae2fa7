"""Turning a list of samples into one batch of the same structure."""

import copy
import re
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

import tshim
from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.spec import spec_of
from tshim._core.state import state
from tshim._core.tensor import Tensor, wrap
from tshim._tensor.construction import as_tensor, tensor

# Finds the NumPy dtypes of strings and objects, which no tensor has, in `dtype.str`.
np_str_obj_array_pattern = re.compile("[OSUa]")

CollateMap = dict[Any, Callable[..., Any]]

default_collate_err_msg_format = (
    "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; found {}"
)
_NOT_NUMBERS = "SUO"


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _refilled(model: Any, content: Any) -> Any:
    """A container like `model` that holds a dict's or a list's content. Plain tuples become lists, as in PyTorch."""
    if _is_named_tuple(model):
        return type(model)(*content)
    if isinstance(model, tuple) or type(model) in (list, dict):
        return content
    try:
        if not isinstance(model, (MutableMapping, MutableSequence)):
            return type(model)(content)
        twin: Any = copy.copy(model)  # a subclass may have attributes, or a constructor of its own
        if isinstance(model, Mapping):
            twin.update(content)
        else:
            for position, item in enumerate(content):
                twin[position] = item
        return twin
    except TypeError:
        return content


def default_convert(data: Any) -> Any:
    """One sample with its NumPy arrays and scalars turned into tensors: the `collate_fn` when there is no batching."""
    if isinstance(data, (np.ndarray, np.generic)):
        return data if data.dtype.kind in _NOT_NUMBERS else as_tensor(data)
    if isinstance(data, Mapping):
        return _refilled(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _refilled(data, [default_convert(item) for item in data])
    return data


def collate(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    """Collate by the function that `collate_fn_map` has for the samples' type, going into containers that have none."""
    first = batch[0]
    if collate_fn_map is not None:
        chosen = collate_fn_map.get(type(first))
        chosen = chosen or next((fn for kind, fn in collate_fn_map.items() if isinstance(first, kind)), None)
        if chosen is not None:
            return chosen(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        columns = {key: [sample[key] for sample in batch] for key in first}
        return _refilled(first, {key: collate(each, collate_fn_map=collate_fn_map) for key, each in columns.items()})
    if isinstance(first, Sequence):
        if not _is_named_tuple(first) and any(len(sample) != len(first) for sample in batch):
            lengths = sorted({len(sample) for sample in batch})
            raise RuntimeError(f"each element in list of batch should be of equal size, but there are sizes {lengths}")
        return _refilled(first, [collate(each, collate_fn_map=collate_fn_map) for each in zip(*batch, strict=False)])
    raise TypeError(default_collate_err_msg_format.format(type(first)))


def is_plain(value: Any) -> bool:
    """Whether stacking this tensor, or rows of it, only copies values into a contiguous result."""
    is_dense = type(value) is Tensor and value._spec.contiguous and value._storage.buffer.is_plain
    return is_dense and value._edge is None and not value.requires_grad


def collate_tensor_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    spec = batch[0]._spec
    # Dispatch would plan anew for each length of batch, and key the plan on every sample.
    if spec.device is CPU and not state.stack and all(is_plain(each) and each._spec is spec for each in batch):
        values = np.empty((len(batch), *spec.shape), spec.numpy)
        for position, each in enumerate(batch):
            values[position] = each._host()
        return wrap(values, spec_of(spec.dtype, CPU, values.shape))
    return tshim.stack(list(batch), 0)


def collate_numpy_array_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    if batch[0].dtype.kind in _NOT_NUMBERS:
        raise TypeError(default_collate_err_msg_format.format(batch[0].dtype))
    return collate([as_tensor(each) for each in batch], collate_fn_map=collate_fn_map)


def collate_numpy_scalar_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    return as_tensor(batch)


def collate_float_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    return tensor(batch, dtype=dtypes.float64)


def collate_int_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    return tensor(batch)


def collate_str_fn(batch: Any, *, collate_fn_map: CollateMap | None = None) -> Any:
    return batch


default_collate_fn_map: CollateMap = {
    Tensor: collate_tensor_fn,
    np.ndarray: collate_numpy_array_fn,
    (np.bool_, np.number, np.object_): collate_numpy_scalar_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}
STANDARD_MAP = dict(default_collate_fn_map)


def default_collate(batch: Any) -> Any:
    """Stack tensors, arrays and numbers along a new first dimension, inside any dicts, tuples and lists.

    Strings stay as they are. `default_collate_fn_map` takes functions for further types.
    """
    return collate(batch, collate_fn_map=default_collate_fn_map)
