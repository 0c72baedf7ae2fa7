"""The committed table of operator interfaces. `tools/generate_schemas.py` writes it."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from tshim._core import kinds
from tshim._core.packages import upward
from tshim._registry import schema

# Factories take these and their `out=` variants do not.
_TENSOR_OPTIONS = frozenset({"dtype", "layout", "device", "pin_memory"})


@functools.cache
def load_rare() -> None:
    """Define the operators that few programs need. Called when a call first finds no definition."""
    upward.resolve("rare_operators")


class Entry:
    """One overload. `node` and `saved` are the name of PyTorch's graph node for it, and the tensors that node keeps."""

    # Listed under `autogen` in PyTorch: an `out=` or functional form that follows from a declared entry.
    generated = False

    def __init__(self, text: str, bindings: str = "", tags: str = "", node: str = "", saved: str = "") -> None:
        # `library` is the namespace of an operator that another package ships, such as "torchvision".
        self.library, _, self.name = text[: text.index("(")].rpartition("::")
        self.text, self.node = text.removeprefix(f"{self.library}::") if self.library else text, node
        self.base, _, self.overload = self.name.partition(".")
        self.bindings, self.tags, self.saved = (field.split(",") if field else [] for field in (bindings, tags, saved))
        self.is_out = "!)" in text[: text.rindex(") ->")].partition("*, ")[2]
        self.definition: Any = None
        self.by_family: dict[str, Any] = {}  # the definitions for sparse, quantized and nested tensors
        self.excluded = ""  # why the entry has no meaning outside libtorch

    @functools.cached_property
    def schema(self) -> schema.Schema:
        return schema.parse(self.text)

    @property
    def reaches_files(self) -> bool:
        """No saved model may call such an operator."""
        return "str filename" in self.text

    @property
    def is_inplace(self) -> bool:
        return self.base.startswith("__i") if self.base.startswith("__") else self.base.endswith("_")

    @functools.cached_property
    def origin(self) -> Entry | None:
        """The entry that this one is an `out=`, in-place, functional or `_copy` variant of."""
        if self.is_out:
            base = self.base
        elif self.is_inplace:
            base = f"__{self.base[3:]}" if self.base.startswith("__") else self.base[:-1]
        elif "view_copy" in self.tags:
            base = self.base.removesuffix("_copy")
        elif self.generated:
            base = self.base.removesuffix("_functional") if self.base.endswith("_functional") else f"{self.base}_"
        else:
            return None
        family = BY_BASE.get(base, []) + (BY_BASE.get(f"{base}_functional", []) if self.is_out else [])
        candidates = [entry for entry in family if not entry.is_out and (self.is_out or not entry.generated)]
        for skipped in (frozenset[str](), _TENSOR_OPTIONS):
            for entry in candidates:
                if entry._inputs(skipped) == self._inputs(skipped):
                    return entry
        return None

    def _inputs(self, skipped: frozenset[str]) -> list[tuple[str, bool]]:
        return [(a.type, a.is_list) for a in self.schema.arguments if not a.is_out and a.name not in skipped]

    @property
    def implemented(self) -> bool:
        if self.definition is None and (self.origin is None or self.origin.definition is None):
            load_rare()
        for family in kinds.FAMILIES:
            if not self._defined:
                upward.resolve(family)
        return self._defined

    @property
    def _defined(self) -> bool:
        return self.definition is not None or bool(self.by_family) or (self.origin is not None and self.origin._defined)

    def refusal(self) -> NotImplementedError:
        """What a call raises when the entry is not implemented."""
        reason = self.excluded or (self.origin.excluded if self.origin else "")
        return NotImplementedError(f"aten::{self.name} is not implemented in tshim" + (reason and f": {reason}"))

    def __repr__(self) -> str:
        return f"{self.library or 'aten'}::{self.text}"


BY_NAME: dict[str, Entry] = {}
BY_BASE: dict[str, list[Entry]] = {}

for _file in ("schemas.tsv", "autogen.tsv"):
    for _line in Path(__file__).with_name(_file).read_text(encoding="utf-8").splitlines()[1:]:
        _entry = Entry(*_line.split("\t"))
        _entry.generated = _file == "autogen.tsv"
        BY_NAME[_entry.name] = _entry
        BY_BASE.setdefault(_entry.base, []).append(_entry)


def entries(generated: bool = False) -> list[Entry]:
    """The entries that `native_functions.yaml` declares, or else those that it lists under `autogen`."""
    return [entry for entry in BY_NAME.values() if entry.generated is generated]


def select(name: str) -> list[Entry]:
    """The entries that a definition's name means: `add` is every overload but `out=`, `add.Tensor` is that one."""
    if "(" in name:
        return [Entry(name)]
    if "." in name:
        return [BY_NAME[name.removesuffix(".default")]]
    return [entry for entry in BY_BASE[name] if not (entry.is_out or entry.generated)]


def exclude(names: str, reason: str) -> None:
    """Account for operators that have no meaning outside libtorch. A base name means every overload of it."""
    for name in names.split():
        for entry in select(name) if "." in name else BY_BASE[name]:
            entry.excluded = reason
