"""The constants in a .pt2 file's JSON: numbers, dtypes, devices and the like."""

from __future__ import annotations

from typing import Any, TypeVar

from tshim._core import dtypes, formats
from tshim._core.device import device

T = TypeVar("T")

# Of subgraphs, structures, submodules and expressions.
MAX_DEPTH = 64

_DTYPES = dict(enumerate("uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64".split(), 1))
_DTYPES |= {11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16", 29: "float8_e4m3fn", 30: "float8_e5m2"}
_DTYPES |= {31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz", 33: "float8_e8m0fnu", 34: "uint32", 35: "uint64"}
_LAYOUTS = dict(enumerate("sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc _mkldnn strided".split(), 1))
_MEMORY_FORMATS = dict(enumerate("contiguous_format channels_last channels_last_3d preserve_format".split(), 1))


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(f"the exported program has {what[:300]}, which is not implemented in tshim")


def check_depth(depth: int, what: str) -> None:
    if depth > MAX_DEPTH:
        raise RuntimeError(f"the exported program has {what} nested more than {MAX_DEPTH} deep, which tshim refuses")


def typed(value: Any, cls: type[T]) -> T:
    if type(value) is not cls:
        raise TypeError(f"a {type(value).__name__} stands where a {cls.__name__} belongs")
    return value


def variant(union: Any) -> tuple[str, Any]:
    """A union is an object with one key."""
    ((tag, value),) = typed(union, dict).items()
    return tag, value


def _named(what: str, names: dict[int, str], known: dict[str, Any], number: Any) -> Any:
    name = names.get(typed(number, int), f"number {number}")
    if name not in known:
        raise unsupported(f"the {what} {name}")
    return known[name]


def dtype_of(number: Any) -> dtypes.dtype:
    return typed(_named("dtype", _DTYPES, dtypes.BY_NAME, number), dtypes.dtype)


def layout_of(number: Any) -> formats.layout:
    return typed(_named("layout", _LAYOUTS, vars(formats), number), formats.layout)


def device_of(facts: Any) -> device:
    kind, index = typed(facts["type"], str), facts.get("index")
    return device(kind) if index is None or kind in ("cpu", "meta") else device(kind, typed(index, int))


def constant(tag: str, value: Any) -> Any:
    """An argument that refers to no other value."""
    match tag:
        case "as_none":
            return None
        case "as_int" | "as_bool" | "as_string":
            return typed(value, {"as_int": int, "as_bool": bool, "as_string": str}[tag])
        case "as_float":
            return float(value)  # infinities and NaN are strings
        case "as_complex":
            return complex(float(value["real"]), float(value["imag"]))
        case "as_ints" | "as_bools" | "as_strings" | "as_floats":
            return [constant(tag[:-1], item) for item in typed(value, list)]
        case "as_int_lists" | "as_float_lists":
            return [constant(tag.replace("_lists", "s"), item) for item in typed(value, list)]
        case "as_scalar_type":
            return dtype_of(value)
        case "as_layout":
            return layout_of(value)
        case "as_memory_format":
            return _named("memory format", _MEMORY_FORMATS, vars(formats), value)
        case "as_device":
            return device_of(value)
        case "as_custom_obj":
            raise unsupported(f"an object of the custom class {value['class_fqn']}")
    raise unsupported(f"an argument of the kind {tag!r}")
