"""No public function ignores an argument, or does nothing, unless docs/differences.md lists it as having no effect."""

import ast
import itertools
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Only the operators that these define are public.
RUNTIME = "_capture _compat _core _dispatch _dropin _execute _kinds _ops _parallel _registry _tape".split()
# docs/differences.md has a section of its own for these.
PRIVATE_OPERATORS = "_ops/backward/", "_ops/internal/", "_ops/vendor/", "mkldnn_"
DEFINERS = "kernel", "pointwise", "view", "composite"
# Functions and classes that are passed more than they need by a caller which serves many, and hooks that are empty
# until a subclass fills them in.
CALLBACKS = """CodeGen DeQuantize Group Interpreter JoinHook KeyEntry PassBase Popen Skimmer Stateful Tracer _AllLeaves
    _Barrier _DifferentiatedTwice _PyTreeCodeGen _Undefined audiohandler collate_float_fn collate_int_fn
    collate_numpy_scalar_fn collate_str_fn collate_tensor_fn compute_mask create_name get_pip_packages
    initialize_parameters log_abs_det_jacobian noop_mask positions reset videohandler
    always_wrap_policy lambda_auto_wrap_policy transformer_auto_wrap_policy""".split()
# These raise or warn through a helper, or have one true answer whatever they are asked.
CONSTANT = """Distribution cudnn_is_acceptable free_symbols is_distributed is_macos_or_newer list_mode_options volatile
    xpu""".split()
# Another method of the class, or another definition of the operator, reads the arguments.
READ_ELSEWHERE = {("embedding", "sparse"), ("gather", "sparse_grad"), ("to_dense", "masked_grad")}
READ_ELSEWHERE |= {("GraphModule", "args"), ("GraphModule", "kwargs"), ("WeakIdRef", "callback")}
READ_ELSEWHERE |= {("UninitializedParameter", "call"), ("UninitializedBuffer", "call"), ("MaskedTensor", "call")}


def is_empty(statement):
    value = statement.value if isinstance(statement, ast.Expr) else statement
    return isinstance(value, (ast.Pass, ast.Constant)) or (isinstance(value, ast.Yield) and value.value is None)


def unread(function):
    """The parameters that a function never reads, or "call" if it has no body."""
    body = [statement for statement in function.body if not is_empty(statement)]
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    if "abstractmethod" in decorators or "overload" in decorators:
        return []
    if not body:
        return ["call"]
    if isinstance(body[-1], ast.Raise) or ast.unparse(body[-1]).startswith("refuse("):
        return []
    read = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    names = [node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
    return [] if "locals" in read else [n for n in names if n not in {"self", "cls", *read} and n[0] != "_"]


def operator_name(function):
    for call in function.decorator_list:
        if isinstance(call, ast.Call) and ast.unparse(call.func) in DEFINERS and isinstance(call.args[0], ast.Constant):
            name = re.split(r"[.(]", call.args[0].value)[0].rpartition("::")[2]
            return "_" if name.startswith(PRIVATE_OPERATORS) else name
    return "_"


def public_functions(tree, in_runtime):
    """Each function with its names: that of its class, if it has one, and its own."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield node, (operator_name(node) if in_runtime else node.name,)
        elif isinstance(node, ast.ClassDef) and not in_runtime:
            for method in node.body:
                if isinstance(method, ast.FunctionDef):
                    yield method, (node.name,) if method.name in ("__init__", "__new__") else (node.name, method.name)


def ignored(source, in_runtime=False):
    functions = public_functions(ast.parse(source), in_runtime)
    return [(names, each) for node, names in functions if names[-1][0] != "_" for each in unread(node)]


def listed():
    """The table's pairs of a function's name and an argument. The name "any" stands for every function."""
    section = (ROOT / "docs/differences.md").read_text().partition("## No effect\n")[2].partition("\n## ")[0]
    pairs = set()
    for functions, arguments in re.findall(r"^\| (.*?) \| (.*?) \|", section, re.MULTILINE):
        names = [name.rpartition(".")[2] for name in re.findall("`(.*?)`", functions)] or [functions]
        given = re.findall(r"`\**(.*?)`", arguments) + ["call"] * ("the call" in arguments)
        pairs |= set(itertools.product(names, given))
    return pairs


def test_the_scan_finds_what_is_ignored():
    source = "def f(a, b, **rest):\n return a\nclass C:\n def __init__(self, c):\n  self.d = 1\n def g(self):\n  'Doc.'"
    assert ignored(source) == [(("f",), "b"), (("f",), "rest"), (("C",), "c"), (("C", "g"), "call")]


def test_whatever_is_ignored_is_listed():
    known, missing = listed() | READ_ELSEWHERE, []
    for path in sorted((ROOT / "tshim").rglob("*.py")):
        place = path.relative_to(ROOT / "tshim").as_posix()
        in_runtime = place.partition("/")[0] in RUNTIME
        if not in_runtime or (place.startswith("_ops/") and not place.startswith(PRIVATE_OPERATORS)):
            for names, argument in ignored(path.read_text(), in_runtime):
                if not any(name in CALLBACKS + CONSTANT or (name, argument) in known for name in (*names, "any")):
                    missing.append(f"{place}: {'.'.join(names)}: {argument}")
    assert not missing, "Use these, raise or warn, or list them under 'No effect':\n" + "\n".join(missing)
