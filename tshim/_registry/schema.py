"""Parsing of ATen schema strings."""

import ast
import keyword
import re
from typing import Any, NamedTuple

from tshim._core import dtypes, formats

REQUIRED: Any = object()

_CONSTANTS = {"Mean": 1, "long": dtypes.int64, "contiguous_format": formats.contiguous_format}
_SAME_AS = {"SymInt": "int", "DeviceIndex": "int", "SymBool": "bool"}
_ARGUMENT = re.compile(
    r"""(?P<type>\w+)(?:\((?P<alias>[^)]*)\))?(?P<gaps>\?(?=\[))?(?:\[(?P<length>\d*)\])?(?P<optional>\?)?
    (?:\ (?P<name>\w+))?(?:=(?P<default>.*))?""",
    re.VERBOSE,
)


class Argument(NamedTuple):
    name: str
    type: str  # of one element, if this is a list
    is_list: bool
    length: int | None  # a list with a length also takes one number, to be repeated
    optional: bool
    gaps: bool  # the list may hold None
    default: Any
    keyword_only: bool
    written: bool

    @property
    def parameter(self) -> str:
        """The name under which a definition receives this argument."""
        return f"{self.name}_" if keyword.iskeyword(self.name) else self.name

    @property
    def is_out(self) -> bool:
        return self.written and self.keyword_only


class Schema(NamedTuple):
    arguments: tuple[Argument, ...]
    returns: tuple[Argument, ...]


def parse(text: str) -> Schema:
    parts = re.fullmatch(r"[\w.]+\((.*)\) -> (?:\((.*)\)|(.*))", text)
    if parts is None:
        raise ValueError(f"not a schema: {text!r}")
    arguments, keyword_only = [], False
    for item in _items(parts[1]):
        if item == "*":
            keyword_only = True
        else:
            arguments.append(_argument(item, keyword_only))
    return Schema(tuple(arguments), tuple(_argument(item, False) for item in _items(parts[2] or parts[3] or "")))


def _items(text: str) -> list[str]:
    return re.split(r", (?![^\[]*\])", text) if text else []


def _argument(text: str, keyword_only: bool) -> Argument:
    parts = _ARGUMENT.fullmatch(text)
    if parts is None:
        raise ValueError(f"not a schema argument: {text!r}")
    kind, length = _SAME_AS.get(parts["type"], parts["type"]), int(parts["length"] or 0) or None
    default = REQUIRED if parts["default"] is None else _default(parts["default"], kind, length)
    is_list, written = parts["length"] is not None, "!" in (parts["alias"] or "")
    optional, gaps = bool(parts["optional"]), bool(parts["gaps"])
    return Argument(parts["name"] or "", kind, is_list, length, optional, gaps, default, keyword_only, written)


def _default(text: str, kind: str, length: int | None) -> Any:
    value: Any = _CONSTANTS[text] if text in _CONSTANTS else ast.literal_eval(text)
    if isinstance(value, list):
        return tuple(value)
    if value is not None and length is not None:
        return (value,) * length
    return float(value) if kind == "float" and value is not None else value
