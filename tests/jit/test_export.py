"""`export` holds a program to its declared shapes, in tshim and in JAX."""

import collections
import dataclasses
import io
from pathlib import Path

import numpy as np
import pytest

import tshim
from tshim import nn
from tshim.export import Dim, ShapesCollection, export, load, register_dataclass, save
from tshim.testing import assert_close

EXAMPLES = Path(__file__).parents[2] / "examples"


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def test_ranges_and_relations(saved, in_jax):
    module, n = Calls(lambda x, y, flip=False: x[:, 0] + y[:-1:2] * (-1 if flip else 1)), Dim("n", min=2, max=5)
    program = export(module, (tshim.ones(3, 2), tshim.ones(7)), dynamic_shapes={"x": {0: n}, "y": [2 * n + 1]})
    assert program.range_constraints == {"n": (2, 5)}
    file = saved(program)
    loaded, forward = load(file).module(), in_jax(file)
    x, y = tshim.rand(5, 2), tshim.rand(11)
    assert_close(loaded(x, y=y), module(x, y))
    np.testing.assert_allclose(forward(x.numpy(), y.numpy())[0], module(x, y))
    for rows, columns, length in ((6, 2, 13), (1, 2, 3), (3, 2, 6), (3, 3, 7)):
        with pytest.raises(AssertionError, match="Guard failed"):
            loaded(tshim.ones(rows, columns), tshim.ones(length))
        with pytest.raises(ValueError, match="shape|Shape"):
            forward(np.ones((rows, columns), np.float32), np.ones(length, np.float32))
    with pytest.raises(AssertionError, match="x.dtype"):
        loaded(x.double(), y)
    with pytest.raises(AssertionError, match="`flip` was False"):
        loaded(x, y, True)


def test_a_dimension_that_the_code_fixes_is_reported():
    x = tshim.ones(2, 3)
    for module, dim in ((nn.Linear(3, 1), 1), (Calls(lambda x: x * len(x)), 0)):
        for kind in (Dim("size"), Dim.DYNAMIC):
            with pytest.raises(RuntimeError, match="Constraints violated.*marked as dynamic"):
                export(module, (x,), dynamic_shapes=({dim: kind},))
    shapes = ShapesCollection()
    shapes[x] = [Dim.AUTO, Dim.AUTO]
    assert export(nn.Linear(3, 1), (x,), dynamic_shapes=shapes).module()(tshim.ones(4, 3)).shape == (4, 1)
    with pytest.raises(AssertionError, match="Guard failed"):
        export(nn.Linear(3, 1), (x,)).module()(tshim.ones(4, 3))
    for wrong in ({"z": None}, ({2: Dim.AUTO},), ([3, 3],), ({0: Dim("b", min=4)},), ([Dim("b"), Dim("b")],)):
        with pytest.raises(RuntimeError, match="dynamic_shapes|Constraints violated"):
            export(nn.Identity(), (x,), dynamic_shapes=wrong)


def test_stablehlo_is_narrowed_or_left_out_with_a_warning(saved, in_jax):
    x, free = tshim.ones(2, 1), ({0: Dim("b")},)
    with pytest.warns(UserWarning, match="takes only.*b >= 2"):
        file = saved(export(Calls(lambda x: x * 0 if x.size(0) == 1 else x), (x,), dynamic_shapes=free))
    with pytest.raises(ValueError, match="b >= 2|refining shapes"):
        in_jax(file)(np.ones((1, 1), np.float32))
    with pytest.warns(UserWarning, match="no StableHLO"):
        file = saved(export(Calls(lambda x: x[x > 0]), (x,), dynamic_shapes=free))
    assert load(file).module()(tshim.tensor([[1.0], [-1], [2]])).tolist() == [1, 2]


@pytest.mark.filterwarnings("error::UserWarning")
def test_saving_does_not_repeat_an_operators_warning(saved, in_jax):
    with pytest.warns(UserWarning, match="degrees of freedom"):
        program = export(Calls(lambda x: x.var()), (tshim.ones(1),))
    assert np.isnan(in_jax(saved(program))(np.ones(1, np.float32))[0])


def test_gpt_in_jax_reports_an_index_out_of_range(example, saved, in_jax):
    model, ids = example("gpt")["GPT"](symbols=11, context=8, width=16, depth=1).eval(), tshim.randint(11, (3, 8))
    forward = in_jax(saved(export(model, (ids,), dynamic_shapes=({0: Dim("batch")},))))
    np.testing.assert_allclose(forward(ids[:1].numpy())[0], model(ids)[:1].detach(), atol=1e-5)
    with pytest.raises(ValueError, match="out of range"):
        forward(ids[:1].numpy() + 11)


@dataclasses.dataclass
class Box:
    value: tshim.Tensor


Pair = collections.namedtuple("Pair", "left right")
register_dataclass(Box, serialized_type_name="tests.Box")


def test_structures_state_and_extra_files(in_jax):
    class Summing(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", tshim.zeros(2))
            self.step = tshim.ones(2)

        def forward(self, box):
            self.total += box.value * self.step
            return Pair(Box(self.total.clone()), {"max": self.total.max(0), "none": None})

    box = Box(tshim.tensor([1.0, 2]))
    save(export(Summing(), (box,)), file := io.BytesIO(), extra_files={"note": "é"})
    file.seek(0)
    program = load(file, extra_files=(extra := {}))
    assert (extra, list(program.state_dict), list(program.constants)) == ({"note": "é"}, ["total"], ["step"])
    module, forward = program.module(), in_jax(file)
    for total in ([1, 2], [2, 4]):
        result = module(box)
        assert result.left.value.tolist() == forward(box.value.numpy())[0].tolist() == total
        assert result.right["max"].indices == 1 and result.right["none"] is None
    with pytest.raises(NotImplementedError, match="eval"):
        module.eval()


def test_the_example_runs_with_jax_alone(example, python, tmp_path):
    example("export_model")["main"](str(tmp_path / "model.pt2"))
    runner = f"import runpy, sys; sys.modules['tshim'] = None; runpy.run_path({str(EXAMPLES / 'run_exported.py')!r}, "
    done = python("-c", runner + "run_name='__main__')", "model.pt2")
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["inside"] * 2 + ["outside"] * 2, done.stderr


def test_two_symbolic_sizes_in_views(saved, in_jax):
    module, x = Calls(lambda x: x[:, 1:, :2].sum(1) + x[..., 2:].unflatten(2, (2, 1))[:, -1, :, 0]), tshim.rand(3, 5, 4)
    forward = in_jax(saved(export(module, (x[:2, :3],), dynamic_shapes=({0: Dim("b"), 1: Dim("t")},))))
    np.testing.assert_allclose(forward(x.numpy())[0], module(x), rtol=1e-6)


def test_the_code_can_tell_that_it_is_exported():
    module = Calls(lambda x: (x, tshim.compiler.is_exporting(), tshim.compiler.is_compiling()))
    assert export(module, (tshim.ones(1),)).module()(tshim.ones(1))[1:] == (True, True)
    assert module(None)[1:] == (False, False)
