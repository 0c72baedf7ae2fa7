"""Reading a `.safetensors` file: the length of a JSON header, the header, then the tensors' bytes."""

import json
import math
import sys
from typing import Any

import numpy as np

from tshim import _utils
from tshim._core import dtypes, strides
from tshim._core.tensor import Tensor
from tshim._tensor.storages import over_array, swap_bytes
from tshim.serialization._files import Source, damaged, fill
from tshim.serialization._locations import Restore

_DTYPES = {"BOOL": "bool", "BF16": "bfloat16", "C64": "complex64", "F8_E4M3": "float8_e4m3fn"}
_DTYPES |= {"F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu"}
_DTYPES |= {"F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz"}
_DTYPES |= {f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
_DTYPES |= {f"F{bits}": f"float{bits}" for bits in (16, 32, 64)}


def is_safetensors(source: Source) -> bool:
    return source.size > 8 and source.read_at(source.start + 4, 5) == b"\0\0\0\0{"


def _entry(name: str, entry: Any) -> tuple[dtypes.dtype, tuple[int, ...], int, int]:
    match entry:
        case {"dtype": str(label), "shape": shape, "data_offsets": [int(begin), int(end)]}:
            if label not in _DTYPES:
                raise NotImplementedError(f"tensors of the safetensors dtype {label[:20]} are not implemented")
            dtype, shape = dtypes.BY_NAME[_DTYPES[label]], _utils.checked_counts(shape, "sizes")
            if begin >= 0 and end - begin == math.prod(shape) * dtype.itemsize:
                return dtype, shape, begin, end - begin
    raise damaged(f"its safetensors header does not describe {name[:80]!r}")


def read_safetensors(source: Source, restore: Restore) -> dict[str, Tensor]:
    length = int.from_bytes(source.read_at(source.start, 8), "little")
    try:
        header = json.loads(source.read_at(source.start + 8, length))
    except (ValueError, RecursionError):
        raise damaged("its safetensors header is not JSON") from None
    entries = {name: _entry(name, entry) for name, entry in header.items() if name != "__metadata__"}
    if sum(size for *_, size in entries.values()) > source.size:
        raise damaged(f"its tensors add up to more than its {source.size:,} bytes")
    tensors = {}
    for name, (dtype, shape, begin, size) in entries.items():
        source.seek(source.start + 8 + length + begin, size)
        values = fill(np.empty(size // dtype.itemsize, dtype.numpy), source.file)
        if sys.byteorder != "little":
            swap_bytes(values, dtype)
        storage = restore(over_array(values), "cpu")
        tensors[name] = _utils._rebuild_tensor_v3(storage, 0, shape, strides.contiguous(shape), False, None, dtype)
    return tensors
