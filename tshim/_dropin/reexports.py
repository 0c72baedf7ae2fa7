"""The files that show editors and type checkers a `torch` package: each re-exports the tshim module of its name.

None of them runs, since `import torch.x` gives `tshim.x` itself. They follow from tshim's sources, with no import.
"""

import ast
import functools
import pkgutil
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parent.parent
_ANY_NAME = "from typing import Any as _Any\ndef __getattr__(name: str) -> _Any: ..."


@functools.cache
def files() -> dict[str, str]:
    """The text of each file, by its path below `torch`."""
    return dict(_files(PACKAGE))


def _files(folder: Path) -> Iterator[tuple[str, str]]:
    children = [child for child in pkgutil.iter_modules([str(folder)]) if child.name != "__main__"]
    yield _file(folder / "__init__.py", [child.name for child in children])
    for child in children:
        yield from _files(folder / child.name) if child.ispkg else [_file(folder / f"{child.name}.py", [])]


def _file(source: Path, children: list[str]) -> tuple[str, str]:
    path, stub = source.relative_to(PACKAGE), source.with_suffix(".pyi")
    module = ".".join(["tshim", *path.with_suffix("").parts]).removesuffix(".__init__")
    tree = ast.parse((stub if stub.exists() else source).read_bytes())
    # A function can have the name of its file, as `autograd.gradcheck` does, and then it wins.
    lines = {name: f"from . import {name} as {name}" for name in children if name[0] != "_" or name[-1] == "_"}
    for name, home in _names(tree.body, module):
        if name in children and home is None:
            lines[name] = f"from . import {name} as {name}"
        elif name == "*":
            lines[f"{home}.*"] = f"from {home} import *"
        elif name == "__getattr__":
            lines[name] = _ANY_NAME
        elif name != "__all__":
            lines[name] = f"from {home or module} import {name} as {name}"
    return path.as_posix(), "".join(f"{line}\n" for line in lines.values())


def _names(body: list[ast.stmt], module: str) -> Iterator[tuple[str, str | None]]:
    """The names that a module binds, each with a module that has it. That is None for the module's own children."""
    for node in body:
        match node:
            case ast.ImportFrom(module=str(home), names=aliases) if home.partition(".")[0] == "tshim":
                for alias in aliases:
                    if alias.asname in (None, alias.name):
                        yield alias.name, None if home == module else home
                    elif alias.asname and alias.asname[0] != "_":
                        yield alias.asname, module
            case ast.Assign(value=ast.Call(func=ast.Name("on_first_use"), keywords=homes)):
                for child in homes:
                    yield from ((name, f"{module}.{child.arg}") for name in ast.literal_eval(child.value).split())
            case ast.Assign(value=ast.Call(func=ast.Name("mirror"), args=[_, package])):
                yield "*", "tshim.ao." + ast.unparse(package).partition("ao.")[2]
            case ast.Expr(ast.Call(func=ast.Name("declare"))):
                yield "__getattr__", module
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(name)):
                yield name, module
            case ast.Assign(targets=targets):
                parts = (part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name))
                yield from ((part.id, module) for part in parts if isinstance(part.ctx, ast.Store))
            case ast.If() | ast.Try():
                yield from _names(node.body, module)
