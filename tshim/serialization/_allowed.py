"""The names that a file may use under `weights_only=True`.

By default these are tensors, `Parameter`s, storages, dtypes, devices, layouts, `Size`s, numbers, strings, bytes,
tuples, lists, sets, dicts, `OrderedDict`s and `Counter`s. Nothing is imported for any other name, and attributes cannot
hide methods or reach a tensor's fields.
"""

import codecs
import collections
import functools
import re
from collections.abc import Iterable
from typing import Any

import tshim
from tshim import _utils, storage
from tshim._core import dtypes, qschemes
from tshim._tensor.legacy_types import tensor_types
from tshim.serialization import _names
from tshim.serialization._pickler import _get_layout

TENSOR_BUILDERS = (
    _utils._rebuild_tensor,
    _utils._rebuild_tensor_v2,
    _utils._rebuild_tensor_v3,
    _utils._rebuild_meta_tensor_no_storage,
    _utils._rebuild_device_tensor_from_cpu_tensor,
    _utils._rebuild_device_tensor_from_numpy,
    _utils._rebuild_parameter,
    _utils._rebuild_sparse_tensor,
    _utils._rebuild_qtensor,
    _utils._rebuild_nested_tensor,
    _utils._rebuild_njt,
)
# PyTorch saves a jagged tensor as a subclass, with hints that hold nothing once loaded.
JAGGED_CLASS, JAGGED_HINT = f"{_names.JAGGED_HOME}.NestedTensor", "torch._dynamo.decorators._DimRange"
# What PyTorch allows, and tshim has no tensors for.
_MISSING = re.compile(r"torch\.((u?int|bits)[\dx]+|float4_e2m1fn_x2|cuda\.sparse\.\w+Tensor)")

_added: dict[Any, None] = {}


@functools.cache
def _standard() -> dict[str, Any]:
    named = [
        *(set, frozenset, complex, bytes, bytearray, codecs.encode, collections.OrderedDict, collections.Counter),
        *(tshim.Tensor, tshim.Size, tshim.device, storage.TypedStorage, storage.UntypedStorage, _get_layout),
        *(*TENSOR_BUILDERS, _utils._rebuild_parameter_with_state, _utils._rebuild_from_type_v2),
        _utils._rebuild_wrapper_subclass,
        *dtypes.BY_NAME.values(),
        *(each for each in vars(qschemes).values() if isinstance(each, qschemes.qscheme)),
    ]
    table = {_names.path_of(each): each for each in named}
    table |= {f"{home}.{c.__name__}": c for c in storage.BY_DTYPE.values() for home in ("torch", "torch.cuda")}
    table |= {f"torch.cuda.{name}": cls for name, cls in tensor_types("cuda", "tshim.cuda").items()}
    return table | {f"torch.{name}": getattr(tshim, name) for name in tensor_types("cpu", "tshim")}


def standard(name: str) -> Any:
    """What a name that is always allowed stands for. None for any other name."""
    if name == "torch.nn.parameter.Parameter":
        return tshim.nn.Parameter
    if name in (JAGGED_CLASS, JAGGED_HINT):
        return _names.find(*name.rsplit(".", 1))
    if name.startswith("torch.sparse.") and name.removeprefix("torch.sparse.") in tensor_types("cpu", "tshim"):
        return _names.find("torch.sparse", name.rpartition(".")[2])
    found = _standard().get(name)
    if found is None and _MISSING.fullmatch(name):
        raise NotImplementedError(f"the file needs {name}, which tshim does not implement")
    return found


def added() -> dict[str, Any]:
    """What the user has allowed, by name."""
    pairs = [each if isinstance(each, tuple) else (each, _names.path_of(each)) for each in list(_added)]
    return {name: obj for obj, name in pairs}


def is_allowed(name: str) -> bool:
    return bool(_MISSING.fullmatch(name)) or standard(name) is not None or name in added()


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `weights_only` files use these classes and functions. An entry `(object, "module.name")` gives the name."""
    _added.update(dict.fromkeys(safe_globals))


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has allowed."""
    return list(_added)


def clear_safe_globals() -> None:
    """Undo every `add_safe_globals`."""
    _added.clear()


class safe_globals:
    """`add_safe_globals` for the length of a `with` block."""

    def __init__(self, safe_globals: Iterable[Any]) -> None:
        self.safe_globals = list(safe_globals)

    def __enter__(self) -> None:
        self._new = [each for each in self.safe_globals if each not in _added]
        add_safe_globals(self._new)

    def __exit__(self, *exception: object) -> None:
        for each in self._new:
            _added.pop(each, None)
