"""The instructions of Python's bytecode that use a name, by their offsets."""

from __future__ import annotations

import dis
import functools
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_KINDS = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "load_global"),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), "store_global"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"), "load_attribute"),
    **dict.fromkeys(("STORE_ATTR", "DELETE_ATTR"), "store_attribute"),
    **dict.fromkeys(("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "load_cell"),
    **dict.fromkeys(("STORE_DEREF", "DELETE_DEREF"), "store_cell"),
    **dict.fromkeys(("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"), "store_item"),
    "IMPORT_NAME": "import",
    "MATCH_CLASS": "match_class",
}
_RETURNS = frozenset(dis.opmap[name] for name in ("RETURN_VALUE", "RETURN_CONST") if name in dis.opmap)


class Use(NamedTuple):
    kind: str
    name: Any
    offset: int
    # For a global: the attributes that are read from it straight away, with their offsets. For an import: its level,
    # and the names after `import`. For an attribute or an item: the local variable that it belongs to, if any.
    detail: Any = None
    # For an attribute of a string that is written in the code: that string.
    constant: str | None = None


@functools.lru_cache(maxsize=4096)
def uses_in(code: CodeType) -> dict[int, Use]:
    found: dict[int, Use] = {}
    steps, starts, prefixes = list[dis.Instruction](), list[list[int]](), list[dis.Instruction]()
    targets = set()
    for instruction in dis.get_instructions(code):
        prefixes.append(instruction)
        if instruction.opname != "EXTENDED_ARG":  # Python 3.11 reports the prefix instead of the instruction
            steps.append(instruction)
            starts.append([each.offset for each in prefixes])
            targets |= {instruction.offset} if prefixes[0].is_jump_target else set()
            prefixes = []
    for n, step in enumerate(steps):
        is_in_place = step.opname == "BINARY_OP" and step.argrepr in ("+=", "*=", "|=")
        if (kind := "store_item" if is_in_place else _KINDS.get(step.opname)) is None:
            continue
        detail: Any = None
        if kind == "load_global":
            detail = tuple(_chain(steps[n + 1 : n + 9], targets))
        elif kind == "import":
            detail = steps[n - 2].argval, steps[n - 1].argval or ()
        elif kind == "load_attribute":
            detail = _local(steps[n - 1]) if step.offset not in targets else None
        elif is_in_place:
            detail = steps[n + 1].argval if steps[n + 1].opname == "STORE_FAST" else None
        elif (
            kind == "store_item" and steps[n - 1].opname in ("LOAD_CONST", "LOAD_FAST") and step.opname != "STORE_SLICE"
        ):
            detail = _local(steps[n - 2]) if targets.isdisjoint((step.offset, steps[n - 1].offset)) else None
        is_text = (
            steps[n - 1].opname == "LOAD_CONST" and type(steps[n - 1].argval) is str and step.offset not in targets
        )
        constant = steps[n - 1].argval if is_text else None
        found |= dict.fromkeys(starts[n], Use(kind, step.argval, step.offset, detail, constant))
    return found


def _local(step: dis.Instruction) -> str | None:
    """The local variable whose value this instruction leaves on top of the stack."""
    if "LOAD_FAST" not in step.opname and step.opname != "LOAD_DEREF":
        return None
    return step.argval if type(step.argval) is str else step.argval[-1]  # type: ignore[no-any-return]


def _chain(steps: list[dis.Instruction], targets: set[int]) -> Iterator[tuple[int, str]]:
    for step in steps:
        if step.opname not in ("LOAD_ATTR", "LOAD_METHOD") or step.offset in targets:
            return
        yield step.offset, step.argval


def is_return(code: CodeType, offset: int) -> bool:
    """Whether a frame that ends here does so without an exception."""
    return code.co_code[offset] in _RETURNS


def formatted_attributes(text: str) -> list[str]:
    """The attributes that `text.format` reads."""
    return [name for field in re.findall(r"{[^{}]*}", text) for name in re.findall(r"\.([^\W\d]\w*)", field)]
