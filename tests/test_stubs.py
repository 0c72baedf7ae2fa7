"""The generated `.pyi` stubs, which editors complete names from."""

import ast

import pytest

import tshim
from tools import generate_stubs


@pytest.fixture(scope="module")
def stubs():
    return generate_stubs.stubs()


def declared(text):
    nodes = list(ast.walk(ast.parse(text)))
    return {
        *(node.name for node in nodes if isinstance(node, (ast.FunctionDef, ast.ClassDef))),
        *(node.asname for node in nodes if isinstance(node, ast.alias)),
        *(node.target.id for node in nodes if isinstance(node, ast.AnnAssign)),
    }


def test_the_stubs_are_current(stubs):
    on_disk = {path: path.read_text(encoding="utf-8") for path in generate_stubs.PACKAGE.rglob("*.pyi")}
    stale = sorted(str(path) for path in stubs.keys() | on_disk.keys() if stubs.get(path) != on_disk.get(path))
    assert not stale, "run `python -m tools.generate_stubs`"


@pytest.mark.parametrize(
    "path, owner, names",
    [
        ("__init__.pyi", tshim, "zeros einsum tensor float32 long nn linalg manual_seed no_grad Tensor pi"),
        ("linalg/__init__.pyi", tshim.linalg, "svd vector_norm LinAlgError"),
        ("nn/functional/__init__.pyi", tshim.nn.functional, "conv2d cross_entropy relu"),
        ("_core/attached_methods.pyi", tshim.Tensor, "add_ view backward grad mT __add__ __getitem__"),
    ],
)
def test_a_stub_declares_what_exists_and_nothing_else(stubs, path, owner, names):
    found = declared(stubs[generate_stubs.PACKAGE / path]) - {None, "AttachedMethods"}
    assert found >= set(names.split())
    assert [name for name in found if not name.startswith("_") and not hasattr(owner, name)] == []


def test_the_declared_overloads_of_an_operator_can_be_called(stubs):
    definitions = [
        node
        for node in ast.parse(stubs[generate_stubs.PACKAGE / "__init__.pyi"]).body
        if getattr(node, "name", "") == "max"
    ]
    values = {"input": tshim.ones(2), "other": tshim.ones(2), "dim": 0, "keepdim": False}
    returned = {}
    for node in definitions:
        result = tshim.max(**{argument.arg: values[argument.arg] for argument in node.args.args})
        returned[ast.unparse(node.returns)] = type(result)
    assert returned == {"_Tensor": tshim.Tensor, "_results.max": tshim.return_types.max}
