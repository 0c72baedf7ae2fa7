"""What TorchScript's values have in common: equality, text, and the integers that stand for dtypes and layouts."""

import math
from collections.abc import Sequence
from typing import Any

from tshim._core import dtypes, formats, qschemes
from tshim._core.tensor import Tensor

# The most items that one operation may put in a list or a string.
MAX_ITEMS = 1 << 24

_FIRST_DTYPES = """uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool qint8 quint8
    qint32 bfloat16 quint4x2 quint2x4"""
_LATER_DTYPES = "float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64"
_DTYPES = [*enumerate(_FIRST_DTYPES.split()), *enumerate(_LATER_DTYPES.split(), 23), (44, "float8_e8m0fnu")]
_LAYOUTS = {0: "strided", 1: "sparse_coo", 2: "sparse_csr", 4: "sparse_csc", 5: "sparse_bsr", 6: "sparse_bsc"}
_FORMATS = "contiguous_format preserve_format channels_last channels_last_3d"
_SCHEMES = """per_tensor_affine per_channel_affine per_tensor_symmetric per_channel_symmetric
    per_channel_affine_float_qparams"""

# By the type's name in a schema, and then by number.
ENUMS: dict[str, dict[int, Any]] = {
    "ScalarType": {number: dtypes.BY_NAME[name] for number, name in _DTYPES},
    "Layout": {number: getattr(formats, name) for number, name in (_LAYOUTS | {7: "jagged"}).items()},
    "MemoryFormat": {number: getattr(formats, name) for number, name in enumerate(_FORMATS.split())},
    "QScheme": {number: getattr(qschemes, name) for number, name in enumerate(_SCHEMES.split())},
}
NUMBERS = {value: number for table in ENUMS.values() for number, value in table.items()}
ENUM_CLASSES = frozenset(map(type, NUMBERS))


def from_number(kind: str, number: int | None) -> Any:
    if number is None:
        return None
    if int(number) not in ENUMS[kind]:
        raise NotImplementedError(f"the {kind} with the number {number} is not implemented in tshim")
    return ENUMS[kind][int(number)]


def check_length(count: int) -> None:
    if count > MAX_ITEMS:
        raise RuntimeError(f"a list or string would have {count:,} items, and the limit is {MAX_ITEMS:,}")


def equal(a: Any, b: Any) -> Any:
    if isinstance(a, (list, tuple)) and isinstance(b, (list, tuple)):
        return len(a) == len(b) and all(map(equal, a, b))
    return bool(a == b) if isinstance(a, Tensor) else a == b


def position_of(items: Sequence[Any], item: Any) -> int:
    return next((n for n, each in enumerate(items) if equal(each, item)), -1)


def text_of(value: Any) -> str:
    """As TorchScript prints it, but for tensors, which print as in Python."""
    if isinstance(value, float):
        is_whole = math.isfinite(value) and abs(value) < 1e10 and value == int(value)
        return f"{value:.0f}." if is_whole else f"{value:.17g}"
    if isinstance(value, (list, tuple, dict)):
        pairs = value.items() if isinstance(value, dict) else ()
        parts, length = [], 0
        for part in (f"{text_of(k)}: {text_of(v)}" for k, v in pairs) if pairs else map(text_of, value):
            parts.append(part)
            check_length(length := length + len(part) + 2)
        if isinstance(value, tuple):
            return f"({', '.join(parts)}{',' if len(parts) == 1 else ''})"
        return f"[{', '.join(parts)}]" if isinstance(value, list) else f"{{{', '.join(parts)}}}"
    return str(value)
