"""What import-linter cannot see of the layers: the table in the docs, and imports that wait until they are used."""

import ast
import graphlib
import pkgutil
import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest

import tshim
from tshim._core import kinds
from tshim._core.packages import upward

ROOT = Path(__file__).parent.parent
(CONTRACT,) = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["importlinter"]["contracts"]
ROWS = [re.split(r" [:|] ", row) for row in CONTRACT["layers"]]
ROW_OF = {f"tshim.{package}": number for number, row in enumerate(ROWS) for package in row}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "tshim").rglob("*.py")
}

# The modules that may import by a name which they compute, since no check can follow that.
COMPUTE_NAMES = {
    # Loading on first use.
    *("tshim", "tshim._core.packages"),
    # The name comes from a user's program, from a file or from another process.
    *("tshim._dropin.check", "tshim._dropin.finder", "tshim.serialization._names", "tshim._compat.former_paths"),
    *("tshim.multiprocessing._inheritance", "tshim.multiprocessing._server"),
    *("tshim.utils._pytree.containers", "tshim.utils._pytree.serialization"),
    # It is one of jaxlib's.
    "tshim._parallel.groups.service",
}


class Import(NamedTuple):
    importer: str
    imported: str
    deferred: bool

    def __str__(self):
        return f"{self.importer} -> {self.imported}"


def innermost(name, among):
    """The longest start of a dotted name that is among the given ones, or "" if there is none."""
    while name and name not in among:
        name = name.rpartition(".")[0]
    return name


def named_in(node, deferred=False):
    """The dotted names that code loads: by `import`, by `import_module`, and as attributes of the root package."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, deferred) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", deferred) for alias in node.names)
    elif isinstance(node, ast.Attribute) and re.fullmatch(r"tshim[\w.]+", name := ast.unparse(node)):
        yield name, deferred
    elif not (isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING"):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "import_module":
            yield from ((each.value, True) for each in node.args if isinstance(each, ast.Constant))
        for child in ast.iter_child_nodes(node):
            yield from named_in(child, deferred or isinstance(node, (ast.FunctionDef, ast.Lambda)))


def module_of(name):
    member = name.removeprefix("tshim.").partition(".")[0]
    if name.startswith("tshim.") and member in tshim._HOMES:
        return f"tshim.{tshim._HOMES[member]}"
    return innermost(name, FILES)


@pytest.fixture(scope="module")
def imports():
    found = {
        Import(module, module_of(name), deferred)
        for module, path in FILES.items()
        for name, deferred in named_in(ast.parse(path.read_bytes()))
    }
    return [each for each in found if each.imported not in ("", each.importer)]


def graph_of(pairs):
    graph = defaultdict(set)
    for importer, imported in pairs:
        graph[importer].add(imported)
    return graph


def reached_from(start, graph):
    seen, waiting = set(), [start]
    while waiting:
        new = graph[waiting.pop()] - seen
        seen |= new
        waiting += new
    return seen


def test_the_docs_have_the_table_of_the_contract():
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## Layers\n")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert [re.findall(r"`([\w.]+)`", cell) for cell in cells] == ROWS


def test_every_module_has_a_row():
    divided = {f"tshim.{package}" for package in CONTRACT["exhaustive_ignores"]}
    assert {module for module in FILES if not innermost(module, ROW_OF)} == {"tshim", *divided}


def test_no_deferred_import_lies_on_a_cycle(imports):
    graph = graph_of(each[:2] for each in imports)
    deferred = [each for each in imports if each.deferred]
    assert deferred
    reached = {module: reached_from(module, graph) for module in {each.imported for each in deferred}}
    assert sorted(str(each) for each in deferred if each.importer in reached[each.imported]) == []


def test_packages_depend_on_lower_rows_and_form_no_cycle_within_one(imports):
    between = {each: (innermost(each.importer, ROW_OF), innermost(each.imported, ROW_OF)) for each in imports}
    between = {each: (a, b) for each, (a, b) in between.items() if a and b and a != b}
    assert sorted(str(each) for each, (a, b) in between.items() if ROW_OF[a] > ROW_OF[b]) == []
    graphlib.TopologicalSorter(graph_of(between.values())).prepare()


def test_only_listed_modules_import_by_a_computed_name():
    computed = re.compile(r"""(?<!def )\b(import_module|resolve_name|__import__)\((?!"[\w.]+"\))""")
    assert {module for module, path in FILES.items() if computed.search(path.read_text("utf-8"))} <= COMPUTE_NAMES


def test_each_upward_name_exists_and_is_used():
    sources = "".join(path.read_text(encoding="utf-8") for module, path in FILES.items() if module != "tshim")
    assert {*re.findall(r'upward\.(?:resolve\(")?(\w+)', sources), *kinds.FAMILIES} == {*upward.paths, "resolve"}
    for name in upward.paths:
        assert getattr(upward, name) is not None


def test_packages_that_define_operators_and_methods_import_all_their_files(imports):
    """Importing such a file registers what it defines, so one that is left out would be missed silently."""
    graph = graph_of(each[:2] for each in imports if not each.deferred)
    packages = [
        module
        for module, path in FILES.items()
        if path.name == "__init__.py" and re.match(r"tshim\.(_ops|_tensor|_kinds\.\w+)\b", module)
    ]
    left_out = {
        found.name
        for package in packages
        for found in pkgutil.iter_modules([str(FILES[package].parent)], f"{package}.")
        if found.name not in graph[package]
    }
    assert left_out == {
        "tshim._ops.extensions",
        "tshim._ops.rare",
        *graph["tshim._ops.rare"],
    }  # these load on first use
