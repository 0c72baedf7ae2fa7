"""An archive's code as declarations: its classes, with their attributes, and its functions. Nothing here runs it."""

from __future__ import annotations

import ast
import collections
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

MAX_CODE_BYTES = 1 << 24
# Of expressions, blocks and types. Python's parser has a limit of its own, of 100 indentations.
MAX_NESTING = 150

# Python reserves these words and TorchScript does not. They get a suffix for the parser, which `plain` removes.
_SUFFIX = "_reserved_by_python"
_RESERVED = re.compile(r'"(?:[^"\\\n]|\\.)*"?|\b(async|await|except|finally|from|lambda|nonlocal|try|yield)\b')
_KINDS = "Module", "NamedTuple", "Enum", "Interface", "ModuleInterface"
_LISTS = "__parameters__", "__buffers__", "__forward_pre_hooks__", "__forward_hooks__", "__annotations__"


def damaged(cause: str) -> RuntimeError:
    return RuntimeError(f"the TorchScript archive is damaged or unsupported: {cause[:400]}")


def not_torchscript(node: ast.AST, file: str) -> RuntimeError:
    return damaged(f"{file}, line {getattr(node, 'lineno', 1)}, has a {type(node).__name__} that PyTorch never saves")


def plain(name: str) -> str:
    return name.removesuffix(_SUFFIX)


def dotted(node: ast.AST) -> str:
    """The text of a name such as `a.b.c`. It is empty for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(plain(node.attr))
        node = node.value
    return ".".join([plain(node.id), *reversed(parts)]) if isinstance(node, ast.Name) else ""


class Type(NamedTuple):
    name: str
    parts: tuple[Type, ...] = ()

    def __str__(self) -> str:
        has_brackets = self.parts or self.name == "Tuple"
        return f"{self.name}[{', '.join(map(str, self.parts)) or '()'}]" if has_brackets else self.name


ANY = Type("Any")
_PART_COUNTS = {"List": 1, "Optional": 1, "Future": 1, "Await": 1, "Final": 1, "Dict": 2}


def type_of(node: ast.expr | None, file: str, depth: int = 0) -> Type:
    if depth > MAX_NESTING:
        raise damaged(f"{file} has a type that is nested more than {MAX_NESTING} deep")
    match node:
        case None:
            return ANY
        case ast.Constant(value=None):
            return Type("NoneType")
        case ast.Subscript(value=ast.Name(id=name), slice=inner):
            parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            if len(parts) == _PART_COUNTS.get(name, len(parts)):
                return Type(name, tuple(type_of(part, file, depth + 1) for part in parts))
        case _ if (name := dotted(node)) and name not in _PART_COUNTS:
            return Type(name)
    raise not_torchscript(node, file)


class Shared:
    """Part of an archive's code, which never changes, so that copies of a model share it."""

    def __deepcopy__(self, memo: Any) -> Any:
        return self


class Function(Shared):
    """A function or a method. The compiler sets `run` and `defaults`."""

    run: Callable[..., Any]
    defaults: dict[str, Function]

    def __init__(self, node: ast.FunctionDef, file: str, lines: list[str]) -> None:
        given = node.args
        if node.decorator_list or given.vararg or given.kwarg or given.posonlyargs:
            raise not_torchscript(node, file)
        self.name, self.file, self._lines = plain(node.name), file, lines
        self._span = slice(node.lineno - 1, node.end_lineno)
        self.parameters = {plain(a.arg): type_of(a.annotation, file) for a in (*given.args, *given.kwonlyargs)}
        self.returns = type_of(node.returns, file)

    @property
    def text(self) -> str:
        lines = self._lines[self._span]
        indent = len(lines[0]) - len(lines[0].lstrip())
        return "".join(f"{line[indent:]}\n" for line in lines)


class Member(Shared):
    """A member of an enum."""

    def __init__(self, owner: Class, name: str, value: int | float | str) -> None:
        self.owner, self.name, self.value = owner, name, value

    def __repr__(self) -> str:
        return f"{self.owner.short_name}.{self.name}"


class Class(Shared):
    """`kind` is its base, or "object" if it has none. `lists` has its `__parameters__` and the like."""

    def __init__(self, name: str, kind: str) -> None:
        self.name, self.kind, self.short_name = name, kind, name.rpartition(".")[2]
        self.fields: dict[str, Type] = {}
        self.lists: dict[str, list[str]] = {each: [] for each in _LISTS}
        self.methods: dict[str, Function] = {}
        self.members: dict[str, Member] = {}
        self.constants: dict[str, Function] = {}
        self.tuple_class: Any = None


class Code(Shared):
    """All the code of an archive, from its files by path. `version` is that of the file format."""

    def __init__(self, files: Mapping[str, bytes], version: int) -> None:
        self.files, self.version = dict(files), version
        self.classes: dict[str, Class] = {}
        self.functions: dict[str, Function] = {}
        self.operators: set[str] = set()

    def declare(self) -> Iterator[tuple[Function, ast.FunctionDef]]:
        """Fill in the classes and functions, and give each function with its syntax tree."""
        for file, data in self.files.items():
            tree, lines = _parse(file, data)
            home = file.removeprefix("code/").removesuffix(".py").replace("/", ".")
            for node in tree.body:
                match node:
                    case ast.FunctionDef():
                        function = self.functions[f"{home}.{plain(node.name)}"] = Function(node, file, lines)
                        yield function, node
                    case ast.ClassDef(bases=[] | [ast.Name()], keywords=[], decorator_list=[]):
                        kind = dotted(node.bases[0]) if node.bases else "object"
                        if node.bases and kind not in _KINDS:
                            raise damaged(f"in {file}, the class {node.name} has the base {kind}")
                        cls = self.classes[f"{home}.{node.name}"] = Class(f"{home}.{node.name}", kind)
                        yield from _declare_members(cls, node, file, lines)
                    case ast.Assign(targets=[ast.Name(id="op_version_set")]):
                        pass
                    case ast.Import(names=[ast.alias(name=name)]) if name.partition(".")[0] == "__torch__":
                        pass  # the oldest archives list the other files that they use
                    case _:
                        raise not_torchscript(node, file)


def returning(value: ast.expr) -> ast.FunctionDef:
    """A function of no arguments for a constant or a default, which may refer to CONSTANTS."""
    getter: Any = ast.parse("def constant(): return").body[0]
    getter.body[0].value = value
    return getter


def _parse(file: str, data: bytes) -> tuple[ast.Module, list[str]]:
    try:
        text = data.decode()
        parsable = _RESERVED.sub(lambda found: found[0] + _SUFFIX if found[1] else found[0], text)
        return ast.parse(parsable, file), re.split(r"\r\n|\r|\n", text)
    except (SyntaxError, ValueError) as error:
        raise damaged(f"{file} cannot be parsed ({error})") from None
    except (RecursionError, MemoryError):
        raise damaged(f"{file} is nested too deeply to parse") from None


def _declare_members(
    cls: Class, declaration: ast.ClassDef, file: str, lines: list[str]
) -> Iterator[tuple[Function, ast.FunctionDef]]:
    for node in declaration.body:
        match node:
            case ast.FunctionDef():
                method = cls.methods[plain(node.name)] = Function(node, file, lines)
                yield method, node
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if cls.kind == "Enum":
                cls.members[plain(name)] = Member(cls, plain(name), _literal(value, (int, float, str), file))
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.List(elts=items)) if name in _LISTS:
                cls.lists[name] = [_literal(item, (str,), file) for item in items]
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id="__annotations__"), slice=key)], value=value):
                cls.fields[_literal(key, (str,), file)] = type_of(value, file)
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value) if cls.kind != "NamedTuple":
                getter = returning(value)
                cls.constants[plain(name)] = Function(getter, file, lines)
                yield cls.constants[plain(name)], getter
            case ast.AnnAssign(target=ast.Name(id=name)):
                cls.fields[plain(name)] = type_of(node.annotation, file)
            case ast.Pass():
                pass
            case _:
                raise not_torchscript(node, file)
    if cls.kind == "NamedTuple":
        home = f"{__package__}.objects"
        cls.tuple_class = collections.namedtuple("_", list(cls.fields), rename=True, module=home)  # type: ignore[misc]
        cls.tuple_class.__name__ = cls.tuple_class.__qualname__ = cls.short_name


def _literal(node: ast.expr, kinds: tuple[type, ...], file: str) -> Any:
    match node:
        case ast.Constant(value=value) if type(value) in kinds:
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)) if int in kinds:
            return -number
    raise not_torchscript(node, file)
