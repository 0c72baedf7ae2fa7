"""What `help()` and editors show for an operator. In `docstrings.txt`, a line `== name` starts each one's text."""

from collections.abc import Sequence
from pathlib import Path

from tshim._registry.table import Entry

_SECTIONS = f"\n{Path(__file__).with_suffix('.txt').read_text(encoding='utf-8')}".split("\n== ")[1:]
_TEXTS = dict(section.split("\n", 1) for section in _SECTIONS)


def written(name: str, method: bool) -> str:
    """The text for the function or Tensor method of this name. An in-place form refers to its plain one."""
    if name in _TEXTS:
        is_shared = method and "    input:" in _TEXTS[name]
        return (
            _TEXTS[name].rstrip() + "\n\nAs a method, it takes the tensor itself for `input`, and no `out`." * is_shared
        )
    if name.endswith("_") and name[:-1] in _TEXTS:
        return f"`{name[:-1]}` in place: it writes the result into the tensor, and returns that tensor."
    return ""


def of(name: str, entries: Sequence[Entry], method: bool) -> str:
    """The text, if there is any, and then the schemas."""
    schemas = [entry.text for entry in entries]
    text = written(name, method)
    return "\n    ".join([f"{text}\n\nSchemas:", *schemas]) if text else "\n".join(schemas)
