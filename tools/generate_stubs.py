"""Write the `.pyi` stubs of the modules that make their names at import, and of Tensor's attached methods.

Run `python -m tools.generate_stubs` from the repository root after adding an operator or a public name.
"""

import ast
import functools
import importlib
import inspect
import keyword
import pkgutil
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import tshim
from tshim._registry import docstrings, matching, results
from tshim._registry.schema import REQUIRED, Argument
from tshim._registry.table import BY_BASE, Entry

PACKAGE = Path(tshim.__file__).parent
_MAKES_NAMES = re.compile(r"publish\(globals\(\)|globals\(\)\.update")
_BANNER = """\
# Written by tools/generate_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-cannot-match, overload-overlap, override, misc"
"""
# The underscores keep these apart from `tshim.int`, `Tensor.float` and their like.
_IMPORTS = """\
from builtins import bool as _bool, complex as _complex, float as _float, int as _int
from collections.abc import Iterator, Sequence
from typing import Any, Self, overload
from tshim import return_types as _results
from tshim._core.device import device as _device
from tshim._core.dtypes import dtype as _dtype
from tshim._core.formats import layout as _layout, memory_format as _memory_format
from tshim._core.generator import Generator as _Generator
from tshim._core.tensor import Tensor as _Tensor
"""
_TYPES = {
    "Tensor": "_Tensor",
    "int": "_int",
    "bool": "_bool",
    "float": "_float",
    "str": "str",
    "Scalar": "_complex | _Tensor",
    "ScalarType": "_dtype",
    "Device": "_device | str | _int",
    "Layout": "_layout",
    "MemoryFormat": "_memory_format",
    "Generator": "_Generator",
}
_RENAMED = {name: f"_{name}" for name in "Tensor int bool float complex dtype layout memory_format Generator".split()}
_KEPT = {"Any", "None", "Iterator", "Sequence", "list", "tuple", "str"}


def _argument_type(entry: Entry, argument: Argument) -> str:
    text = _TYPES.get(argument.type, "Any")
    if argument.is_list:
        text = f"Sequence[{text}{' | None' * argument.gaps}]" + " | _int" * (text == "_int" and bool(argument.length))
    elif text == "_Tensor" and entry.base.rstrip("_") in matching._TAKE_NUMBERS and not argument.written:
        text += " | _complex"
    return text + " | None" * (argument.optional or (argument.name == "dim" and argument.default == ()))


def _result_type(entry: Entry) -> str:
    def one(result: Argument) -> str:
        text = "Any" if result.type == "Scalar" else _TYPES.get(result.type, "Any")
        return f"tuple[{text}, ...]" if result.is_list else text

    returns = entry.schema.returns
    if len(returns) < 2:
        return one(returns[0]) if returns else "None"
    named = results.tuple_type(entry) is not tuple
    return f"_results.{entry.base}" if named else f"tuple[{', '.join(map(one, returns))}]"


def _default(value: Any) -> str:
    return " = " + (repr(value) if value is None or type(value) in (bool, int, float, str) else "...")


def _signatures(entry: Entry, method: bool, takes_out: bool) -> Iterator[str]:
    def parameter(argument: Argument) -> str:
        name = "input" if argument.name == "self" else argument.parameter
        return f"{name}: {_argument_type(entry, argument)}" + (
            "" if argument.default is REQUIRED else _default(argument.default)
        )

    arguments = [argument for argument in entry.schema.arguments if not (method and argument.name == "self")]
    positional = [argument for argument in arguments if not argument.keyword_only]
    leading = list(map(parameter, positional))
    if unnameable := [n for n, argument in enumerate(positional) if keyword.iskeyword(argument.name)]:
        leading.insert(unnameable[-1] + 1, "/")
    keywords = [parameter(argument) for argument in arguments if argument.keyword_only]
    if takes_out:
        single = len(entry.schema.returns) == 1 and not entry.schema.returns[0].is_list
        keywords.append(f"out: {'_Tensor' if single else 'Sequence[_Tensor]'} | None = None")
    if "Device? device" in entry.text:
        keywords.append("requires_grad: _bool = False")
    forms = [leading + ["*"] * bool(keywords)]
    if len(positional) == 1 and positional[0].is_list and positional[0].type == "int":
        forms.append([f"*{positional[0].name}: _int"])
    for form in forms:
        yield f"({', '.join(['self'] * method + form + keywords)}) -> {_result_type(entry)}"


def _definition(head: str, text: str | None) -> list[str]:
    if not text:
        return [f"def {head}: ..."]
    docstring = '"""' + inspect.cleandoc(text).replace("\\", "\\\\") + "\n" * ("\n" in text) + '"""'
    return [f"def {head}:", *textwrap.indent(docstring, "    ").splitlines()]


def _operator(name: str, overloads: Any, method: bool) -> list[str]:
    entries = [entry for entry in overloads.entries if entry.implemented and not entry.is_out]
    if entries and method and name.startswith("__"):
        binary = len(entries[0].schema.arguments) > 1
        return [f"def {name}(self{', other: Any, /' * binary}) -> _Tensor: ..."]
    takes_out = not method and any(entry.is_out for entry in overloads.entries)
    found = dict.fromkeys(text for entry in entries for text in _signatures(entry, method, takes_out))
    lines: list[str] = []
    text = docstrings.written(overloads.name, method)
    for count, signature in enumerate(found, 1):  # editors look for the text in the last overload
        lines += ["@overload"] * (len(found) > 1) + _definition(name + signature, text * (count == len(found)))
    return lines


def _annotation(annotation: Any) -> str:
    """The annotation in the stub's own names, or Any if it needs others."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"(\w+\.)+", "", text)
    if not set(re.findall(r"\w+", text)) <= _KEPT | _RENAMED.keys():
        return "Any"
    return re.sub(r"\w+", lambda word: _RENAMED.get(word[0], word[0]), text)


def _function(name: str, function: Any, method: bool) -> list[str]:
    if hasattr(function, "overloads"):
        return _operator(name, function.overloads, method)
    parts = []
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    if method and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        parameters = parameters[1:]
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else _default(parameter.default)
        parts.append(f"{stars}{parameter.name}: {_annotation(parameter.annotation)}{default}")
    head = f"{name}({', '.join(['self'] * method + parts)}) -> {_annotation(signature.return_annotation)}"
    return _definition(head, function.__doc__)


def _bound_in(body: list[ast.stmt]) -> set[str]:
    names = {node.name for node in body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    assigned = (part for node in body if isinstance(node, (ast.Assign, ast.AnnAssign)) for part in ast.walk(node))
    return names | {part.id for part in assigned if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}


@functools.cache
def _written_names(module: ModuleType) -> set[str]:
    """The names that a type checker can read in the module's source."""
    if not hasattr(module, "__file__"):  # it holds only placeholders
        return set()
    source = inspect.getsource(module)
    return set() if _MAKES_NAMES.search(source) else _bound_in(ast.parse(source).body)


def _children(module: ModuleType) -> list[str]:
    return [found.name for found in pkgutil.iter_modules(getattr(module, "__path__", []))]


def _member(module: ModuleType, name: str) -> list[str]:
    value = getattr(module, name)
    if hasattr(value, "overloads"):
        return _operator(name, value.overloads, method=False)
    written = inspect.unwrap(value)
    homes = [getattr(written, "__module__", None) or "", *(f"{module.__name__}.{child}" for child in _children(module))]
    gathers = "publish(globals(), __all__)" in inspect.getsource(module)
    for home in (sys.modules[home] for home in homes[: None if gathers else 1] if home.startswith("tshim")):
        if name in _written_names(home) and inspect.unwrap(vars(home)[name]) is written:
            return [f"from {home.__name__} import {name} as {name}"]
    if inspect.isfunction(value):
        return _function(name, value, method=False)
    if isinstance(value, type) and issubclass(value, Exception):
        builtin = next(base for base in value.__mro__ if base.__module__ == "builtins")
        return [f"class {name}({builtin.__name__}): ..."]
    return [f"{name}: {'None' if value is None else _annotation(type(value))}"]


def _is_shown(module: ModuleType, name: str) -> bool:
    """Of the private names, only those that are PyTorch's own."""
    listed = name == "__version__" or name in getattr(module, "_HOMES", ())
    return not name.startswith("_") or listed or hasattr(getattr(module, name), "overloads")


def _module_stub(module: ModuleType) -> str:
    children = [name for name in _children(module) if not name.startswith("_") or name.isupper()]
    names = {name for name in getattr(module, "__all__", dir(module)) if _is_shown(module, name)}
    lines = [f"from {module.__name__} import {name} as {name}" for name in children if name not in names]
    for name in sorted(names):
        value = getattr(module, name)
        if getattr(value, "__module__", None) in ("typing", "collections.abc", "__future__"):
            continue
        if not inspect.ismodule(value):
            lines += _member(module, name)
        elif name in children:
            lines.append(f"from {module.__name__} import {name} as {name}")
        elif name in getattr(module, "__all__", getattr(module, "_HOMES", ())):
            lines.append(f"from {value.__name__.rpartition('.')[0]} import {name} as {name}")
    # Which children `dir` shows depends on what has been imported, and sorting hides that.
    imports = sorted(line for line in lines if line.startswith("from "))
    rest = [line for line in lines if not line.startswith("from ")]
    return _BANNER + _IMPORTS + "\n".join([*imports, "", *rest]).rstrip() + "\n"


def _tensor_stub() -> str:
    written = _bound_in(ast.parse(inspect.getsource(tshim.Tensor)).body[0].body)  # type: ignore[attr-defined]
    lines = []
    for name, member in sorted(vars(tshim.Tensor).items()):
        if name == "__new__":
            lines.append("def __new__(cls, *args: Any, **kwargs: Any) -> Self: ...")
        elif isinstance(member, (staticmethod, classmethod)):
            lines += ["@staticmethod", f"def {name}(*args: Any, **kwargs: Any) -> Any: ..."]
        elif name in written or name == "__repr__":
            continue
        elif name.startswith("__r") and f"__{name[3:]}" in vars(tshim.Tensor):
            lines.append(f"def {name}(self, other: Any, /) -> _Tensor: ...")
        elif isinstance(member, property):
            getter: Any = member.fget
            returned = inspect.signature(getter).return_annotation
            lines.append(f"{name}: {'_Tensor' if hasattr(getter, 'overloads') else _annotation(returned)}")
        elif inspect.isfunction(function := getattr(tshim.Tensor, name, None)):
            lines += _function(name, function, method=True)
    # Programs hang attributes of their own on tensors. A `__getattr__` would hide every misspelt method.
    lines.append("def __setattr__(self, name: str, value: Any) -> None: ...")
    return _BANNER + _IMPORTS + "\nclass AttachedMethods:\n" + "".join(f"    {line}".rstrip() + "\n" for line in lines)


def _results_stub() -> str:
    lines = ["from typing import NamedTuple", "from tshim._core.tensor import Tensor", ""]
    for base in sorted(BY_BASE):
        if (found := results.named(base)) is not None:
            lines += [f"class {base}(NamedTuple):", *(f"    {field}: Tensor" for field in found.__match_args__)]
    return _BANNER + "\n".join(lines) + "\n"


def stubs() -> dict[Path, str]:
    """The text of each stub, by its path."""
    found = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = [part for part in path.relative_to(PACKAGE.parent).with_suffix("").parts if part != "__init__"]
        if not any(part.startswith("_") for part in parts) and _MAKES_NAMES.search(path.read_text(encoding="utf-8")):
            found[path.with_suffix(".pyi")] = _module_stub(importlib.import_module(".".join(parts)))
    found[PACKAGE / "_core" / "attached_methods.pyi"] = _tensor_stub()
    found[PACKAGE / "return_types.pyi"] = _results_stub()
    return found


def main() -> None:
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
