"""PyTorch's public names, and which of them tshim lacks.

`python -m conformance.names` prints the missing ones. Under real PyTorch, `--record` rewrites `names.json`.
"""

import argparse
import functools
import importlib
import json
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from conformance.store import Record

PATH = Path(__file__).with_name("names.json")
SPACES = ("torch", "Tensor", "nn", "nn.functional", "optim", "autograd", "distributions")
# Imports and fragments of docstrings that carry no mark of where they came from.
_STRAYS = {"TYPE_CHECKING", "reproducibility_notes", "sparse_support_notes", "tf32_notes"}


def _space(library: ModuleType, name: str) -> Any:
    return library if name == "torch" else functools.reduce(getattr, name.split("."), library)


def _is_public(name: str, value: Any) -> bool:
    """Not private, and not a module's import of `torch`, of another library, or of TorchScript's annotations."""
    if name.startswith("_") or name in _STRAYS:
        return False
    if isinstance(value, ModuleType):
        return value.__name__.startswith("torch.")
    home = getattr(value, "__module__", None) or "torch"
    return home.partition(".")[0] == "torch" and home != "torch._jit_internal"


def record() -> None:
    torch, found = importlib.import_module("torch"), {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in SPACES:
            space = _space(torch, name)
            found[name] = [each for each in dir(space) if _is_public(each, getattr(space, each, None))]
    lines = (f"{json.dumps(name)}: {json.dumps(names)}" for name, names in found.items())
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def rows() -> list[Record]:
    """One for each name. A name is present if it can be looked up: what it does is for the other checks."""
    tshim = importlib.import_module("tshim")
    return [
        {"name": name, "namespace": space, "status": "present" if hasattr(_space(tshim, space), name) else "missing"}
        for space, names in json.loads(PATH.read_text(encoding="utf-8")).items()
        for name in names
    ]


def missing(found: list[Record], space: str) -> list[str]:
    return [row["name"] for row in found if row["namespace"] == space and row["status"] == "missing"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    if parser.parse_args().record:
        return record()
    found = rows()
    for space in SPACES:
        absent, count = missing(found, space), sum(row["namespace"] == space for row in found)
        print(f"{space}: {len(absent)} of {count} missing", *absent)


if __name__ == "__main__":
    main()
