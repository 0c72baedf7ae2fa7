"""Control flow, fallbacks and diagnostics."""

import copy
import warnings

import numpy as np
import pytest

import tshim
from tshim import nn
from tshim._higher_order_ops import scan
from tshim.testing import assert_close
from tshim.utils.checkpoint import checkpoint


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 2)

    def forward(self, xs):
        gate = self.layer.weight[:, 0]
        start = tshim.cond(xs.sum() > 0, lambda v: v.sin() * gate, lambda v: v * v.detach(), (xs[0],))
        last, ys = scan(lambda h, x: (self.layer(h * x).tanh(), {"y": h + x}), start, xs, reverse=True)
        return checkpoint(self.layer, last, use_reentrant=False).sum() + ys["y"].cumsum(0).sum()


def test_cond_scan_and_checkpoint_with_gradients():
    module = Flow()
    compiled = tshim.compile(module, fullgraph=True)
    for sign in (1, -1):
        xs = (sign * tshim.rand(3, 2)).requires_grad_()
        found, expected = (
            (y := run(xs), tshim.autograd.grad(y, [xs, *module.parameters()])) for run in (compiled, module)
        )
        assert_close(found, expected)
    text = tshim.explain(compiled, xs).stablehlo
    assert "stablehlo.case" in text and "stablehlo.while" in text


def test_while_loop_and_checks_inside_it():
    table = tshim.tensor([1, 2, 4])

    @tshim.compile(fullgraph=True)
    def total(count):
        start = tshim.zeros(1, dtype=tshim.int64), tshim.zeros(1, dtype=tshim.int64)
        return tshim.while_loop(lambda i, t: i < count, lambda i, t: (i + 1, t + table[i]), start)[1]

    assert [total(tshim.tensor(n)).item() for n in (0, 2, 3)] == [0, 3, 7]
    with pytest.raises(IndexError):
        total(tshim.tensor(4))


def test_a_mask_assignment_traces():
    x = tshim.tensor([1.0, -1.0])
    tshim.compile(lambda x: x.__setitem__(x < 0, 5), fullgraph=True)(x)
    assert x.tolist() == [1, 5]


def test_the_pieces_between_graph_breaks_are_fused_at_once():
    model = nn.Sequential(nn.Linear(40, 40), nn.Tanh(), nn.Linear(40, 40), nn.GELU())
    optimizer, x = tshim.optim.SGD(model.parameters(), 0.01), tshim.randn(1000, 40)
    scaler = tshim.GradScaler("cpu")

    @tshim.compile
    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        assert loss.isfinite() and tshim.compiler.is_compiling()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    with pytest.warns(UserWarning, match=r"test_control.py, line \d+") as caught:
        for _ in range(5):
            step()
    before = tshim.stats()
    step()
    assert len(caught) == 1 and tshim.stats().fused_runs - before.fused_runs >= 2
    assert tshim.stats().programs_run - before.programs_run <= 5


def test_repeated_tracing_warns_once_and_names_the_cause():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    compiled = tshim.compile(Counting())
    with pytest.warns(UserWarning, match="`calls` was 7, and is 8") as caught:
        assert [compiled(tshim.ones(())).item() for _ in range(20)] == list(range(1, 21))
    assert len(caught) == 1


def test_explain_changes_nothing():
    module, x = nn.BatchNorm1d(2), tshim.randn(3, 2)
    compiled = tshim.compile(module)
    compiled(x), compiled(x[:2])
    report = str(tshim.explain(compiled, x))
    assert "Writes:\n  `running_mean`: float32[2]" in report and "argument 0 was a float32[3, 2]" in report
    assert module.num_batches_tracked == 2
    assert "reads the values" in tshim.explain(lambda x: x.tolist(), x).obstacle


def test_stances_and_disable():
    compiled = tshim.compile(lambda x: x + tshim.compiler.is_compiling(), fullgraph=True)
    with tshim.compiler.set_stance("force_eager"):
        assert compiled(tshim.zeros(())) == 0
    assert compiled(tshim.zeros(())) == 1
    with tshim.compiler.set_stance("fail_on_recompile"), pytest.raises(RuntimeError, match="argument 0"):
        compiled(tshim.zeros(2))
    with pytest.raises(RuntimeError, match="disabled"):
        tshim.compile(tshim.compiler.disable(tshim.neg), fullgraph=True)(tshim.zeros(()))


class World:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).double()
        self.optimizer = tshim.optim.SGD(self.model.parameters(), lr=0.1, momentum=0.5)
        self.memory, self.gain, self.rows = tshim.zeros(2).double(), 1, 3

    def step(self, x):
        y = self.model(x) * self.gain + self.memory
        self.memory = y.detach().mean(0)
        if y.requires_grad:
            y.square().sum().backward()
            self.optimizer.step()
        x[0] += 1
        return y.detach()


CHANGES = [
    lambda w, v: w.model.train(not w.model.training),
    lambda w, v: w.optimizer.param_groups[0].update(lr=abs(v) / 50),
    lambda w, v: w.optimizer.zero_grad(set_to_none=v > 0),
    lambda w, v: w.model[0].weight.data.mul_(v),
    lambda w, v: w.model[0].bias.detach().numpy().fill(v),
    lambda w, v: setattr(w.model[1].weight, "data", tshim.full((4,), v).double()[1:3]),
    lambda w, v: w.model[0].weight.requires_grad_(v > 0),
    lambda w, v: setattr(w, "memory", w.model[1].running_mean),
    lambda w, v: setattr(w, "gain", int(v > 0) + 1),
    lambda w, v: setattr(w, "rows", 3 + int(v > 0)),
    lambda w, v: w.model[0].register_forward_hook(lambda module, inputs, output: output * v),
    lambda w, v: w.model.__setitem__(0, copy.deepcopy(w.model[0])),
    lambda w, v: w.optimizer.load_state_dict(copy.deepcopy(w.optimizer.state_dict())),
]


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_between_compiled_calls(seed):
    rng, eager = np.random.default_rng(seed), World()
    twin = copy.deepcopy(eager)
    step = tshim.compile(twin.step, fullgraph=True)
    for change in rng.permutation(CHANGES):
        value, data, recording = float(rng.normal()), rng.normal(size=(4, 2)), bool(rng.random() < 0.8)
        found = []
        for world, run in ((eager, eager.step), (twin, step)):
            change(world, value)
            x = tshim.tensor(data)
            with tshim.set_grad_enabled(recording), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* keeps being traced")
                y = run(x[: world.rows])
            grads = [p.grad for p in world.model.parameters()]
            found.append([y, x, world.memory, world.model.state_dict(), grads, world.optimizer.state_dict()["state"]])
        assert_close(*found)
