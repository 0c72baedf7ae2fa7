"""The files that show editors and type checkers a `torch` package: each re-exports the tshim module of its name.

None of them runs, since `import torch.x` gives `tshim.x` itself. They follow from tshim's sources, with no import.
"""

import ast
import functools
import pkgutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parent.parent
# Packages whose insides are tshim's own. They hold half of its files, and no PyTorch program names one.
_RUNTIME = "_capture _compat _core _dispatch _dropin _execute _kinds _ops _parallel _registry _tape _tensor".split()
# Modules that only help others to make their names.
_TOOLS = ("tshim._compat.placeholders", "tshim._core.packages")
_ANY_NAME = "from typing import Any as _Any\ndef __getattr__(name: str) -> _Any: ..."


@functools.cache
def files() -> dict[str, str]:
    """The text of each file, by its path below `torch`."""
    return dict(_files(PACKAGE))


def _files(folder: Path) -> Iterator[tuple[str, str]]:
    children = [child for child in pkgutil.iter_modules([str(folder)]) if child.name != "__main__"]
    if folder.relative_to(PACKAGE).as_posix() in _RUNTIME:
        children = []
    yield _file(folder / "__init__.py", [child.name for child in children])
    for child in children:
        yield from _files(folder / child.name) if child.ispkg else [_file(folder / f"{child.name}.py", [])]


def _file(source: Path, children: list[str]) -> tuple[str, str]:
    path = source.relative_to(PACKAGE)
    module = ".".join(["tshim", *path.with_suffix("").parts]).removesuffix(".__init__")
    lines = {name: f"from . import {name} as {name}" for name in children if name[0] != "_" or name[-1] == "_"}
    for name, home in _exports(source, module):
        # A function can have the name of its file, as `autograd.gradcheck` does. Then its home is that file.
        if name in children and home == module:
            lines[name] = f"from . import {name} as {name}"
        elif name == "*":
            lines[f"{home}.*"] = f"from {home} import *"
        elif name == "__getattr__":
            lines[name] = _ANY_NAME
        elif name != "__all__":
            lines[name] = f"from {home} import {name} as {name}"
    return path.as_posix(), "".join(f"{line}\n" for line in lines.values())


def _exports(source: Path, module: str) -> Iterator[tuple[str, str]]:
    """The names that a module binds, each with a module that has it."""
    is_stub = (stub := source.with_suffix(".pyi")).exists()
    pending = deque(ast.parse((stub if is_stub else source).read_bytes()).body)
    while pending:
        match pending.popleft():
            case ast.ImportFrom(module=str(home), names=aliases) if home.startswith("tshim") and home not in _TOOLS:
                for alias in aliases:
                    if alias.asname in (None, alias.name):
                        yield alias.name, home
                    elif alias.asname and not is_stub:
                        yield alias.asname, module
            case ast.Assign(value=ast.Call(func=ast.Name("on_first_use"), keywords=homes)):
                for child in homes:
                    yield from ((name, f"{module}.{child.arg}") for name in ast.literal_eval(child.value).split())
            case ast.Assign(value=ast.Call(func=ast.Name("mirror"), args=[_, package])):
                newer = ["ao", *ast.unparse(package).split("ao.")[1].split(".")]
                yield from _exports(PACKAGE.joinpath(*newer, "__init__.py"), ".".join(["tshim", *newer]))
            case ast.Expr(ast.Call(func=ast.Name("declare"))):
                yield "__getattr__", module
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(name)):
                yield name, module
            case ast.Assign(targets=targets):
                parts = (part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name))
                yield from ((part.id, module) for part in parts if isinstance(part.ctx, ast.Store))
            case ast.If(body=body) | ast.Try(body=body):
                pending += body
