"""The forms that exist only for speed or memory, held to the plain ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tshim
from tshim import nn
from tshim._core.device import CPU
from tshim._execute.executables import Executable
from tshim._execute.lowering import orders
from tshim._ops.nn import distance, long_attention
from tshim._ops.nn.attention import _attention
from tshim.nn import functional as F
from tshim.testing import assert_close


def attend(query, key, value, mask=None, keep=None, causal=False):
    return _attention(query, key, value, mask, keep, 0.25, causal, None, True, True, False, False)[0]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    "batch, shared, keys, limit, options",
    [
        ((2, 4), (2, 2), 11, 1, {"causal": True, "keep": (2, 4, 19, 11)}),
        ((2, 4), (2, 2), 7, 1, {"mask": (19, 7)}),
        ((2, 4), (1, 1), 7, 300, {"mask": (2, 1, 1, 7)}),
        ((11, 1), (1,), 7, 500, {"mask": (11, 1, 19, 7)}),
        ((22,), (11,), 23, 3000, {"causal": True}),
    ],
)
def test_attention_by_blocks(batch, shared, keys, limit, options, monkeypatch):
    options = {name: value if name == "causal" else normal(*value) > -0.5 for name, value in options.items()}
    operands, found = (normal(*batch, 19, 3), normal(*shared, keys, 3), normal(*shared, keys, 5)), []
    for most in (1 << 30, limit):
        monkeypatch.setattr(long_attention, "MOST_SCORES", most)
        monkeypatch.setattr(long_attention, "FEWEST_ROWS", 2)
        total = jax.value_and_grad(lambda *given: jnp.sin(attend(*given, **options)).sum(), (0, 1, 2))
        run = jax.jit(total, compiler_options={"xla_backend_optimization_level": 0})
        assert ("scan" in str(run.trace(*operands).jaxpr)) == (most == limit)
        found.append(jax.tree.map(tshim.as_tensor, run(*operands)))
    assert_close(*found, rtol=1e-4, atol=1e-5)


def test_long_attention_does_not_hold_its_scores():
    operand = jax.ShapeDtypeStruct((1, 2, 8192, 8), "float32")
    program = jax.jit(jax.grad(lambda *given: attend(*given).sum(), (0, 1, 2))).lower(*[operand] * 3).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2 * 8192 * 8192 * 4 / 8


class Busy(nn.Module):
    """Follows its convolutions with each kind of operation that can stay channels-last, and some that cannot."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.depthwise, self.line = nn.Conv2d(8, 8, (1, 3), padding=(0, 1), groups=8), nn.Conv1d(8, 3, 3)

    def forward(self, x):
        y = self.stem(x)
        y = F.glu(y * y.mean((2, 3), keepdim=True).sigmoid() + self.depthwise(y), 1)
        y = F.pad(tshim.cat([y, y[:, :, :, :3]], 3), (2, 0, 0, 2))
        y = tshim.cat([y, -y], 1) + x[:, :1, :5]
        parts = y.amax(1), y.sum(0), y.permute(0, 3, 1, 2), F.max_pool2d(y, 3, 2, 1), self.line(y.flatten(2))
        return tshim.cat([part.flatten() for part in parts])


def test_a_compiled_step_runs_channels_last(monkeypatch):
    turned, original = set(), orders.as_they_lie

    def noted(equation, values):
        found = original(equation, values)
        turned.add(found and equation.primitive.name)
        return found

    monkeypatch.setattr(orders, "as_they_lie", noted)
    tshim.manual_seed(0)
    model, x = Busy().double(), tshim.randn(2, 7, 9, 8, dtype=tshim.float64).permute(0, 3, 1, 2)

    def step():
        y = model(x)
        return y.detach(), tshim.autograd.grad(y.sin().sum(), list(model.parameters()))

    assert_close(tshim.compile(step, fullgraph=True)(), step())
    assert {"mul", "slice", "pad", "concatenate", "reshape", "split"} <= turned


@pytest.mark.parametrize("layer, options", [(nn.GRU, {"bidirectional": True}), (nn.LSTM, {"proj_size": 1})])
def test_recurrent_derivatives_of_each_order(layer, options):
    tshim.manual_seed(0)
    model, x = layer(1, 2, **options).double(), tshim.randn(3, 1, 1, dtype=tshim.float64)

    def run(weight):
        return tshim.func.functional_call(model, {"weight_hh_l0": weight}, (x,))[0]

    weight = model.weight_hh_l0.detach().requires_grad_()
    assert tshim.autograd.gradcheck(run, weight, check_forward_ad=True)
    assert tshim.autograd.gradgradcheck(run, weight)


@pytest.mark.parametrize("by_columns", [False, True])
def test_one_row_times_a_matrix_in_either_order(by_columns):
    row, weight, bias = normal(1, 5), normal(5, 3), normal(3)
    matrix = tshim.tensor(weight.T.copy()).t() if by_columns else tshim.tensor(weight)
    x, b = tshim.tensor(row), tshim.tensor(bias)
    for found in (tshim.addmm(b, x, matrix), (x[None] @ matrix)[0] + b, F.linear(x, matrix.t(), b)):
        assert_close(found, tshim.tensor(row @ weight + bias))


@pytest.mark.parametrize("dim, compact", [(0, (5, 1, 1)), (1, (4, 6, 1))])
def test_an_expanded_index_picks_rows(dim, compact):
    x = tshim.tensor(normal(4, 3, 2), requires_grad=True)
    index = tshim.tensor(normal(*compact) * 100).long().remainder(3).expand(*compact[: dim + 1], *x.shape[dim + 1 :])

    def run(index):
        picked = x.gather(dim, index)
        found = (
            picked,
            x.scatter_add(dim, index, picked),
            x.scatter_reduce(dim, index, -picked, "amax", include_self=False),
        )
        return found, tshim.autograd.grad(sum(each.square().sum() for each in found), x)

    assert_close(run(index), run(index.contiguous()))


def test_distances_some_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(distance, "_AT_ONCE_ON_CPU", 14)
    x = tshim.tensor(normal(11, 2), requires_grad=True)
    expected = (x[:, None] - x).abs().sum(-1)
    assert_close(F.pdist(x, 1), expected[tuple(tshim.triu_indices(11, 11, 1))])
    assert_close(found := tshim.cdist(x, x, 1), expected)
    assert_close(*(tshim.autograd.grad(each.sin().sum(), x) for each in (found, expected)))


def test_a_program_takes_other_operands_than_it_was_compiled_for():
    double = Executable("double", lambda x: [x * 2], CPU)
    assert [double([x])[0].tolist() for x in (np.ones(2), np.ones(3, int), np.ones(2))] == [[2, 2], [2, 2, 2], [2, 2]]


def test_an_infinite_coordinate_spoils_only_its_own_slope():
    x = tshim.tensor([[np.inf, 1, 2], [0, 3, 1]], requires_grad=True)
    F.pdist(x).sum().backward()
    assert x.grad.isnan().tolist() == [[True, False, False]] * 2


def test_a_barrier_in_a_tiny_loop_compiles():
    def halve(x):
        return [jax.lax.fori_loop(0, 3, lambda _, each: jax.lax.optimization_barrier(each) / 2, x)]

    assert Executable("halve", halve, CPU, keeps_barriers=True)([8.0])[0] == 1
