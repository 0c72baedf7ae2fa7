"""Holding values to TorchScript's types: for `isinstance`, and for what Python passes in."""

import enum
from typing import Any

import numpy as np

from tshim._core.device import device
from tshim._core.generator import Generator
from tshim._core.tensor import Tensor
from tshim.classes import ScriptObject
from tshim.jit._markers import Future
from tshim.jit._torchscript._source import ANY, Code, Member, Type
from tshim.jit._torchscript._values import ENUM_CLASSES, NUMBERS
from tshim.jit._torchscript.objects import Archive, Instance, Scripted

_SIMPLE: dict[str, Any] = {"Tensor": Tensor, "float": float, "bool": bool, "str": str, "complex": complex}
_SIMPLE |= {"Device": device, "NoneType": type(None), "number": (int, float, complex), "Generator": Generator}
_SIMPLE |= {"list": list, "tuple": tuple, "dict": dict, "Future": Future, "Await": Future, "Any": object}
# With lists, tuples and dicts of them, these are all the values that an archive's code can hold.
LEAVES = type(None), int, float, complex, str, Tensor, device, Generator, Scripted, Member, ScriptObject, Future


class Mismatch(Exception):
    pass


def has_type(value: Any, wanted: Type, code: Code) -> bool:
    """An empty list or dict has every type of element, since values do not carry theirs."""
    name, parts = wanted
    if name in _SIMPLE:
        return isinstance(value, _SIMPLE[name])
    match name:
        case "int":
            return isinstance(value, int) and not isinstance(value, bool)
        case "Optional" | "Union":
            return (value is None and name == "Optional") or any(has_type(value, part, code) for part in parts)
        case "List":
            return isinstance(value, list) and all(has_type(item, parts[0], code) for item in value)
        case "Dict":
            pair = Type("Tuple", parts)
            return isinstance(value, dict) and all(has_type(item, pair, code) for item in value.items())
        case "Tuple":
            fits = isinstance(value, tuple) and len(value) == len(parts)
            return fits and all(has_type(item, part, code) for item, part in zip(value, parts, strict=True))
    cls = code.classes.get(name)
    if cls is None:
        return type(value) is ScriptObject and name.startswith("__torch__.torch.classes.")
    if cls.kind == "NamedTuple":
        return has_type(value, Type("Tuple", tuple(cls.fields.values())), code)
    if cls.kind == "Enum":
        return type(value) is Member and value.owner.name == name
    if not isinstance(value, Scripted):
        return False
    if cls.kind.endswith("Interface"):
        return cls.methods.keys() <= value._class.methods.keys()
    return value._class.name == name


def converted(value: Any, wanted: Type, archive: Archive) -> Any:
    """A Python value as one of this type. As in PyTorch, lists and dicts are copied."""
    name, parts = wanted
    if name == "Tensor" and isinstance(value, Tensor):
        return value
    cls = archive.code.classes.get(name)
    if isinstance(value, np.generic):
        value = value.item()
    if name in ("Optional", "Union"):
        if value is None and name == "Optional":
            return None
        for part in sorted(parts, key=lambda part: not has_type(value, part, archive.code)):
            try:
                return converted(value, part, archive)
            except Mismatch:
                continue
    elif isinstance(value, (list, tuple)):
        if name == "List" or (name == "Any" and isinstance(value, list)):
            return [converted(item, parts[0] if parts else ANY, archive) for item in value]
        is_named = cls is not None and cls.kind == "NamedTuple"
        parts = tuple(cls.fields.values()) if cls and is_named else (ANY,) * len(value) if name == "Any" else parts
        if (is_named or name in ("Tuple", "Any")) and len(value) == len(parts):
            items = [converted(item, part, archive) for item, part in zip(value, parts, strict=True)]
            return cls.tuple_class(*items) if cls else tuple(items)
    elif isinstance(value, dict):
        if name in ("Dict", "Any"):
            keys, values = parts if name == "Dict" else (ANY, ANY)
            return {converted(key, keys, archive): converted(item, values, archive) for key, item in value.items()}
    elif type(value) in ENUM_CLASSES and name in ("int", "Any"):
        return NUMBERS[value]
    elif isinstance(value, LEAVES) and has_type(value, wanted, archive.code) and not isinstance(value, enum.Enum):
        return value
    elif name in ("int", "float", "bool", "complex") and isinstance(value, (int, float, Tensor)):
        if name != "int" or not isinstance(value, float):
            return {"int": int, **_SIMPLE}[name](value)
    elif name == "Device" and isinstance(value, str):
        return device(value)
    elif cls is not None and type(value).__name__ == cls.short_name:
        if cls.kind == "Enum" and isinstance(value, enum.Enum) and value.name in cls.members:
            return cls.members[value.name]
        if cls.kind == "object" and cls.fields.keys() <= getattr(value, "__dict__", {}).keys():
            instance = Instance(cls, archive)
            for field, declared in cls.fields.items():
                instance._write(field, converted(vars(value)[field], declared, archive))
            return instance
    raise Mismatch
