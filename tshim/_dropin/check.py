"""Finding the `torch` names in a program that tshim lacks, without running the program.

A notebook's cells are counted from 1, text cells included. The Python under magics such as `%time` is read. Shell
commands and cells in other languages are passed over, and `%run` is not followed.
"""

import ast
import functools
import importlib
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import tshim
from tshim._compat.placeholders import is_placeholder
from tshim._dropin import notebooks

SUFFIXES = (".py", ".pyw", ".ipynb")


class Finding(NamedTuple):
    line: int
    name: str
    problem: str


class Report(NamedTuple):
    """The place, name and problem of each finding in a file, and what is wrong with the parts that were not read."""

    found: list[tuple[str, str, str]]
    unread: list[str]


def _member(owner: Any, name: str, as_module: bool) -> Any:
    if not as_module and hasattr(owner, name):
        return getattr(owner, name)
    if not isinstance(owner, ModuleType):
        raise AttributeError(name)
    return importlib.import_module(f"{vars(owner)['__name__']}.{name}")


def _only_raises(value: Any) -> bool:
    entries = getattr(getattr(value, "overloads", None), "entries", None) or getattr(value, "_entries", None)
    return is_placeholder(value) or (isinstance(entries, list) and not any(entry.implemented for entry in entries))


@functools.cache
def lack(dotted: str, modules: int = 0) -> tuple[str, str] | None:
    """The shortest start of a name that tshim lacks, and how. Its first `modules` parts are imported."""
    parts = dotted.split(".")
    value: Any = tshim
    for count, part in enumerate(parts[1:], 2):
        if value is None:  # a setting, which may have a value where the program runs
            break
        try:
            value = _member(value, part, count <= modules)
        except ImportError as error:
            needed = (error.name or "tshim").partition(".")[0]
            return ".".join(parts[:count]), "is missing" if needed == "tshim" else f"needs the package {needed}"
        except AttributeError:
            return ".".join(parts[:count]), "is missing"
        if _only_raises(value):
            return ".".join(parts[:count]), "raises when used"
    return None


def _is_torch(module: str | None) -> bool:
    return module is not None and module.partition(".")[0] == "torch"


_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a scope, down to and including the scopes nested in it."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _SCOPES + _COMPREHENSIONS):
            pending.extend(ast.iter_child_nodes(node))


def _imports(node: ast.AST) -> Iterator[tuple[str, str, str, int]]:
    """For each `torch` import: the name bound, what that means, what is imported, and how many parts are modules."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            if _is_torch(alias.name):
                meaning = alias.name if alias.asname else "torch"
                yield alias.asname or "torch", meaning, alias.name, alias.name.count(".") + 1
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level and _is_torch(node.module):
        for alias in node.names:
            dotted = node.module if alias.name == "*" else f"{node.module}.{alias.name}"
            yield alias.asname or alias.name, dotted, dotted, node.module.count(".") + 1


def _uses(scope: ast.AST, outer: dict[str, str]) -> Iterator[tuple[int, str, int]]:
    """The line, the dotted name and the number of imported parts, for each mention of `torch` in and below a scope."""
    nodes = list(_own_nodes(scope))
    hidden = {node.arg for node in nodes if isinstance(node, ast.arg)}
    hidden |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    meanings = {name: meaning for name, meaning in outer.items() if name not in hidden}
    for node in nodes:
        for name, meaning, dotted, modules in _imports(node):
            meanings[name] = meaning
            yield node.lineno, dotted, modules  # type: ignore[attr-defined]
    for node in nodes:
        if isinstance(node, _SCOPES + _COMPREHENSIONS):
            # The names of a class body are not visible in its methods.
            yield from _uses(node, outer | meanings if isinstance(scope, ast.ClassDef) else meanings)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            path, root = [node.attr], node.value
            while isinstance(root, ast.Attribute):
                path, root = [root.attr, *path], root.value
            if isinstance(root, ast.Name) and root.id in meanings:
                yield node.lineno, ".".join([meanings[root.id], *path]), 0


def _findings(tree: ast.Module) -> list[Finding]:
    found = {(line, lack(dotted, modules)) for line, dotted, modules in _uses(tree, {})}
    return sorted(Finding(line, *problem) for line, problem in found if problem is not None)


def findings(source: str | bytes) -> list[Finding]:
    """What a module's source names and tshim lacks. Methods called on values are not seen."""
    return _findings(ast.parse(source))


def _notebook_report(notebook: bytes) -> Report:
    """The cells are read as one module, since they share their names."""
    whole, places, unread = ast.parse(""), list[str](), []
    for number, cell in notebooks.code_cells(notebook):
        try:
            whole.body += ast.increment_lineno(notebooks.parse(cell), len(places)).body
        except SyntaxError as error:
            unread.append(f"cell {number}, line {error.lineno}: {error.msg}")
        places += [f"cell {number}:{line}" for line in range(1, len(cell.splitlines()) + 1)]
    return Report([(places[line - 1], name, problem) for line, name, problem in _findings(whole)], unread)


def report(path: Path) -> Report:
    """What a Python file or a notebook names and tshim lacks. Any other file raises."""
    if path.suffix.lower() == ".ipynb":
        return _notebook_report(path.read_bytes())
    tree = ast.parse(path.read_bytes())
    # JSON, and much other text, happens to be valid Python.
    imports = (node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom)))
    if path.suffix.lower() not in SUFFIXES and not any(imports):
        raise ValueError("it is neither a Python file nor a notebook")
    return Report([(str(line), name, problem) for line, name, problem in _findings(tree)], [])


def contents(path: Path) -> Iterator[Path]:
    """The files in a folder, but for hidden folders and virtual environments, and the folders that were not entered."""
    closed: list[OSError] = []
    for folder, inner, files in os.walk(path, onerror=closed.append):
        inner[:] = sorted(
            name for name in inner if name[0] != "." and not os.path.exists(f"{folder}/{name}/pyvenv.cfg")
        )
        yield from (Path(folder, name) for name in sorted(files))
        yield from (Path(folder, name) for name in inner if os.path.islink(Path(folder, name)))
    yield from (Path(error.filename) for error in closed)


def sources(path: Path) -> Iterator[Path]:
    """A file, or the Python files in a folder, but for hidden folders and virtual environments."""
    yield from (found for found in contents(path) if found.suffix == ".py") if path.is_dir() else [path]
