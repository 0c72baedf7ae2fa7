"""The arguments of `onnx.export`, its files, and what it refuses."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest

import tshim as torch
from tests.onnx_export.running import Call, compare, exported, onnx, run
from tshim import nn
from tshim.export import Dim
from tshim.onnx import OnnxExporterError, TrainingMode, _program
from tshim.onnx.errors import OnnxExporterWarning, UnsupportedOperatorError

X, OTHER = torch.linspace(-1, 2, 12).view(3, 4), torch.linspace(-2, 1, 20).view(5, 4)
FREE = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}


def net():
    return nn.Sequential(nn.Linear(4, 300), nn.BatchNorm1d(300), nn.Dropout(), nn.Linear(300, 2)).eval()


def signature(infos):
    return {each.name: [d.dim_param or d.dim_value for d in each.type.tensor_type.shape.dim] for each in infos}


class Keywords(nn.Module):
    def forward(self, x, scale=1, a=None, b=None):
        return {"sum": x * scale + a - b["inner"], "nothing": None, "peak": x.amax(1)}


def test_names_and_axes():
    model, kwargs = Keywords().eval(), {"b": {"inner": X}, "a": X, "scale": 2}
    shapes = {"x": {0: "n"}, "a": {0: "n"}, "b": {"inner": [Dim("n"), Dim.STATIC]}, "scale": None}
    program = torch.onnx.export(model, (X,), kwargs=kwargs, dynamic_shapes=shapes, output_names=["y"], verify=True)
    graph = program.model_proto.graph
    assert list(signature(graph.input).items()) == [("x", ["n", 4]), ("b_inner", ["n", 4]), ("a", ["n", 4])]
    assert signature(graph.output)["output_1"] == ["n"]
    torch.testing.assert_close(program(OTHER, 2, OTHER * 2, {"inner": OTHER})[0], OTHER * 3)
    file = exported(model, (X, kwargs), dynamo=False, output_names=["y"], dynamic_axes={"y": {0: "rows"}})
    graph = onnx.load_from_string(file).graph
    assert list(signature(graph.input)) == ["x", "a", "b_inner"] and signature(graph.output)["y"] == ["rows", 4]


@pytest.mark.parametrize(
    "options, error, text",
    [
        ({"opset_version": 6}, ValueError, "from 11 to"),
        ({"opset_version": 99}, ValueError, "from 11 to"),
        ({"input_names": ["a", "b"]}, ValueError, "2 input_names"),
        ({"output_names": ["a", "b"]}, ValueError, "2 output_names"),
        ({"input_names": "x"}, TypeError, "list of names"),
        ({"input_names": ["x"], "output_names": ["x"]}, ValueError, "repeat"),
        ({"dynamic_axes": {"input": [2]}}, ValueError, "2 dimensions"),
        ({"dynamic_axes": {"input": [1]}}, OnnxExporterError, "Axis 1 of `input`"),
        ({"training": True}, TypeError, "TrainingMode"),
        ({"report": True}, NotImplementedError, "report"),
        ({"custom_translation_table": {abs: abs}}, NotImplementedError, "custom_translation_table"),
    ],
)
def test_bad_arguments(options, error, text, tmp_path):
    with pytest.raises(error, match=text):
        torch.onnx.export(net(), (X,), tmp_path / "model.onnx", **options)
    assert not os.listdir(tmp_path)


def test_an_older_opset_gives_the_oldest():
    with pytest.warns(UserWarning, match="in place of opset_version=10"):
        assert onnx.load_from_string(exported(net(), X, opset_version=10)).opset_import[0].version == 11


def test_every_opset_is_checked():
    for opset in range(11, onnx.defs.onnx_opset_version() + 1):
        assert onnx.load_from_string(exported(net(), X, opset_version=opset, **FREE)).opset_import[0].version == opset


def test_an_operator_without_a_rule_names_its_line_and_leaves_the_file(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"earlier")
    model = Call(lambda x: x.lgamma())
    line = model.function.__code__.co_firstlineno
    with pytest.raises(UnsupportedOperatorError, match=rf"aten.lgamma.default \(at test_export.py:{line}\)"):
        torch.onnx.export(model, (X,), path)
    assert os.listdir(tmp_path) == ["model.onnx"] and path.read_bytes() == b"earlier"
    assert not torch.onnx.is_in_onnx_export()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / len(x),
        lambda x: torch.stack([row * 2 for row in x]),
        lambda x: x * 2 if x.size(0) == 3 else x,
        lambda x: x[x > 0].sum() / int(x.size(0)),
        lambda x: x.split(1)[0],
    ],
)
def test_an_axis_that_the_code_fixes(function):
    with pytest.raises(
        OnnxExporterError, match=rf"declared dynamic.*test_export.py:{function.__code__.co_firstlineno}"
    ):
        exported(Call(function), (X,), **FREE)
    file = exported(Call(function), (X,), dynamic_shapes=({0: Dim.AUTO},))
    assert signature(onnx.load_from_string(file).graph.input) == {"args_0": [3, 4]}
    compare(file, Call(function), X)


def test_a_guard_that_only_limits_an_axis_is_checked_by_the_file():
    model = Call(lambda x: (x * 2 if x.size(0) < 6 else x, x[:1].squeeze()))
    file = exported(model, (X,), **FREE)
    compare(file, model, OTHER)
    with pytest.raises(Exception, match=r"relies on \(args_0.size\(0\) < 6\) being True \(at test_export.py"):
        run(file, torch.ones(6, 4))
    assert os.path.dirname(__file__).encode() not in file and sys.prefix.encode() not in file


def test_a_test_for_size_one_that_changes_nothing_is_dropped():
    model = Call(lambda x, flag=False: x * (2 if x.size(0) > 1 and flag else 3))
    compare(exported(model, (X,), **FREE), model, X[:1])
    model = Call(lambda x: x * (2 if x.size(0) > 1 else 3))
    with pytest.raises(Exception, match="relies on"):
        run(exported(model, (X,), **FREE), X[:1])


def test_a_branch_on_values_warns_and_is_checked_by_the_file():
    model = Call(lambda x: x * 2 if x.sum() > 0 else x)
    with pytest.warns(OnnxExporterWarning, match="fails on other inputs"):
        file = exported(model, (X,), **FREE)
    compare(file, model, -OTHER)
    with pytest.raises(Exception, match="relies on"):
        run(file, OTHER)


def branchy(x):
    y = x + 1
    if x.sum() > 0:
        y[:, 0] = 5
    return y


@pytest.mark.parametrize(
    "make",
    [
        lambda: Call(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,))),
        lambda: torch.jit.script(branchy),
    ],
)
@pytest.mark.filterwarnings("error")
def test_both_sides_of_a_recorded_branch(make):
    file = exported(model := make(), (X,), **FREE)
    compare(file, model, OTHER)
    compare(file, model, -OTHER)


def test_a_loop_on_values_is_refused():
    model = Call(lambda x: torch.while_loop(lambda y: y.sum() < 20, lambda y: (y + 1,), (x,)))
    with pytest.raises(UnsupportedOperatorError, match="a loop"):
        exported(model, (X,))


def test_programs_and_traces(tmp_path):
    model = net()
    program = torch.export.export(model, (X,), dynamic_shapes=({0: Dim("batch", max=8)},))
    torch.export.save(program, tmp_path / "model.pt2")
    for each in (program, torch.export.load(tmp_path / "model.pt2")):
        file = exported(each, ())
        assert signature(onnx.load_from_string(file).graph.input) == {"input": ["batch", 4]}
        compare(file, model, OTHER)
    for each in (torch.jit.trace(model, X), torch.jit.script(model)):
        compare(exported(each, (OTHER,), dynamo=False, **FREE), model, X)
    compare(exported(torch.jit.trace(torch.sin, X), X, dynamo=False, **FREE), torch.sin, OTHER)


def test_modes():
    model = net().train()
    before = {name: each.clone() for name, each in model.state_dict().items()}, torch.get_rng_state()
    inference = exported(model, (X,), dynamo=False)
    training = exported(model, (X,), dynamo=False, training=TrainingMode.TRAINING)
    with pytest.warns(OnnxExporterWarning, match="training mode"):
        assert exported(model, (X,)) == training
    assert all(each.training for each in model.modules())
    torch.testing.assert_close((dict(model.state_dict()), torch.get_rng_state()), before)
    assert "Dropout" in {node.op_type for node in onnx.load_from_string(training).graph.node}
    compare(inference, model.eval(), X)


def test_random_numbers_are_drawn_by_the_runtime():
    def draw(x):
        like = torch.empty_like
        return (
            torch.rand_like(x),
            torch.randn(x.shape),
            like(x).bernoulli_(0.2),
            like(x).normal_(3, 2),
            like(x).uniform_(1, 3),
        )

    found = run(exported(Call(draw), (X,), **FREE), torch.zeros(10000, 4))
    expected = [(0.5, 12**-0.5), (0, 1), (0.2, 0.4), (3, 2), (2, 3**-0.5)]
    np.testing.assert_allclose([(each.mean(), each.std()) for each in found], expected, atol=0.06)


def test_state_between_calls_is_refused():
    model = Call(lambda x: x * model.count.add_(1))
    model.register_buffer("count", torch.zeros(()))
    with pytest.raises(OnnxExporterError, match="reads `count` and writes it"):
        exported(model, (X,))
    assert model.count == 0


def test_a_write_whose_reach_depends_on_the_example_is_refused():
    def function(x):
        x = x.clone()
        x.t().contiguous().add_(1)
        return x

    with pytest.raises(OnnxExporterError, match="share the memory"):
        exported(Call(function), (X[:1],), **FREE)


def test_libraries_see_the_export():
    model = Call(lambda x: x + torch.onnx.is_in_onnx_export())
    np.testing.assert_array_equal(run(exported(model, (X,)), X)[0], (X + 1).numpy())


def test_weights_as_inputs():
    model = net()
    bare, kept = exported(model, (X,), export_params=False), exported(model, (X,), keep_initializers_as_inputs=True)
    assert not {each.name for each in onnx.load_from_string(bare).graph.initializer} & set(model.state_dict())
    compare(kept, model, X)
    other = net()
    weights = {name: each for name, each in other.state_dict().items() if each.ndim}
    for file in (bare, kept):
        np.testing.assert_allclose(run(file, X, **weights)[0], other(X).detach().numpy(), atol=1e-5)


def test_a_program_keeps_the_weights_of_its_export():
    model = net()
    program, expected = torch.onnx.export(model, (X,)), model(X).detach()
    model[0].weight.detach().zero_()
    torch.testing.assert_close(program(X)[0], expected)


def test_external_data(tmp_path, monkeypatch):
    model, path = net(), tmp_path / "model.onnx"
    assert torch.onnx.export(model, (X,), path, dynamo=False) is None
    assert os.listdir(tmp_path) == ["model.onnx"]
    monkeypatch.setattr(_program, "SIZE_LIMIT", 10_000)
    program = torch.onnx.export(model, (X,), path, **FREE)
    assert path.stat().st_size < 5_000 and str(tmp_path).encode() not in path.read_bytes()
    moved = tmp_path.rename(tmp_path.with_name("moved"))
    onnx.checker.check_model(moved / "model.onnx", full_check=True)
    compare(str(moved / "model.onnx"), model, OTHER)
    with pytest.raises(ValueError, match="needs a path"):
        program.save(file := io.BytesIO())
    assert not file.getvalue()


def test_without_the_extra():
    code = (
        "import sys; sys.modules['onnx'] = None; import tshim.onnx.symbolic_helper; tshim.onnx.export(tshim.nn.ReLU())"
    )
    assert (
        "pip install 'tshim[onnx]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
