"""Ordinary models and training steps are one program: their Python is skipped, and they equal the eager run."""

import collections
import copy
import dataclasses
import functools
import logging
import math
import os

import pytest

import tshim
from tests.compile.levels import skips_python
from tshim import distributions, nn, optim
from tshim.nn import functional as F
from tshim.testing import assert_close
from tshim.utils.checkpoint import checkpoint

log = logging.getLogger(__name__)
Output = collections.namedtuple("Output", "value extras")


@functools.lru_cache(maxsize=8)
def causal(size):
    return tshim.ones(size, size, dtype=tshim.bool).tril()


@dataclasses.dataclass
class Config:
    activation: str = "gelu"
    depth: int = 2
    verbose: bool = False


class Reverse(tshim.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return tshim.neg(grad) * ctx.strength, None


class Around(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class Configured(nn.Module):
    def __init__(self):
        super().__init__()
        self.config = Config()
        for n in range(self.config.depth):
            setattr(self, f"layer{n}", nn.Linear(4, 4))

    def forward(self, x):
        import math as inside

        for n in range(self.config.depth):
            x = getattr(F, self.config.activation)(getattr(self, f"layer{n}")(x)) / inside.sqrt(2)
        if self.config.verbose or os.environ.get("SHOW_ACTIVATIONS"):
            print(x)
        log.debug("the shape is %s", x.shape)
        return Output(x, {"mean": x.mean()}).value


def attend(x, qkv):
    q, k, v = qkv(x).chunk(3, -1)
    return (q @ k.mT / math.sqrt(4)).masked_fill(~causal(x.size(1)), -math.inf).softmax(-1) @ v


def hooked():
    model = nn.Linear(4, 4)
    model.register_forward_hook(lambda module, inputs, output: output.tanh())
    return model


def linear():
    return nn.Linear(4, 4)


MODELS = {
    "mlp": lambda: nn.Sequential(linear(), nn.ReLU(), linear()),
    "batch norm": lambda: nn.Sequential(nn.Conv1d(3, 3, 3, bias=False), nn.BatchNorm1d(3), nn.MaxPool1d(2)),
    "lstm": lambda: Around(lambda x, rnn: rnn(x)[0], nn.LSTM(4, 2, batch_first=True)),
    "gru cell": lambda: Around(lambda x, cell: cell(x[0], cell(x[1])), nn.GRUCell(4, 2)),
    "encoder layer": lambda: nn.TransformerEncoderLayer(4, 2, 4, dropout=0.0, batch_first=True),
    "cached mask": lambda: Around(attend, nn.Linear(4, 12)),
    "embedding": lambda: Around(lambda x, table, norm: norm(table((x > 0).long())), nn.Embedding(2, 4), nn.RMSNorm(4)),
    "configured": Configured,
    "custom function": lambda: Around(lambda x, layer: Reverse.apply(layer(x), 0.5), linear()),
    "checkpoint": lambda: Around(lambda x, layer: checkpoint(layer, x.sin(), use_reentrant=False), linear()),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(linear()),
    "hook": hooked,
    "distribution": lambda: Around(lambda x, layer: distributions.Normal(layer(x), 1.0).log_prob(x), linear()),
}


def plain(model, optimizer, x):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()


def clipped(model, optimizer, x):
    F.mse_loss(model(x), x).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    model.zero_grad()


def accumulated(model, optimizer, x):
    optimizer.zero_grad()
    for part in x:
        (model(part).sum() / len(x)).backward()
    optimizer.step()


def mixed(model, optimizer, x):
    optimizer.zero_grad()
    with tshim.autocast("cpu", dtype=tshim.float16):
        y = model(x)
    y.float().sum().backward()
    optimizer.step()


def by_hand(model, optimizer, x):
    grads = tshim.autograd.grad(model(x).sum(), list(model.parameters()))
    with tshim.no_grad():
        for parameter, grad in zip(model.parameters(), grads, strict=True):
            parameter -= 0.1 * grad


STEPS = {
    "AdamW": (plain, optim.AdamW),
    "momentum": (plain, functools.partial(optim.SGD, lr=1, momentum=0.9)),
    "RMSprop": (plain, optim.RMSprop),
    "clipping": (clipped, optim.Adam),
    "accumulation": (accumulated, optim.Adagrad),
    "autocast": (mixed, optim.SGD),
    "by hand": (by_hand, optim.SGD),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
def test_a_model(name):
    model, x = MODELS[name](), tshim.randn(2, 3, 4)
    eager, compiled = copy.deepcopy(model), tshim.compile(model, fullgraph=True)
    found, expected = compiled(x), eager(x)
    grads = [tshim.autograd.grad(y.sum(), list(each.parameters())) for y, each in ((found, model), (expected, eager))]
    assert_close([found, grads[0]], [expected, grads[1]], atol=1e-4, rtol=1e-4)
    before = tshim.stats().kernels_compiled
    assert skips_python(compiled, x) and tshim.stats().kernels_compiled == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STEPS)
def test_a_training_step_is_one_program_from_its_first_call(name):
    (step, make), x, model = STEPS[name], tshim.randn(2, 3, 4), linear()
    eager, compiled = copy.deepcopy(model), tshim.compile(step, fullgraph=True)
    optimizers = make(model.parameters()), make(eager.parameters())
    compiled(model, optimizers[0], x)
    before = tshim.stats().kernels_compiled
    assert skips_python(compiled, model, optimizers[0], x) and tshim.stats().kernels_compiled == before
    assert len(tshim.explain(compiled, model, optimizers[0], x).history) == 1
    step(eager, optimizers[1], x), step(eager, optimizers[1], x)
    found, expected = (
        [each.state_dict(), own.state_dict()["state"]] for each, own in zip((model, eager), optimizers, strict=True)
    )
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_fused_optimizer_and_its_scaler_are_one_program():
    model, scaler = linear(), tshim.GradScaler("cpu")
    optimizer = optim.AdamW(model.parameters(), fused=True)

    @tshim.compile(fullgraph=True)
    def step(x):
        optimizer.zero_grad()
        scaler.scale(model(x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    step(tshim.ones(4)), step(tshim.ones(4))
    assert skips_python(step, tshim.ones(4))


def test_neither_explain_nor_a_failed_first_step_leaves_optimizer_state():
    model = nn.Embedding(3, 2)
    optimizer = optim.Adam(model.parameters())
    assert tshim.explain(plain, model, optimizer, tshim.tensor([1])).stablehlo and not optimizer.state
    with pytest.raises(IndexError):
        tshim.compile(plain)(model, optimizer, tshim.tensor([3]))
    assert not optimizer.state


def test_a_step_that_looks_at_its_optimizers_state_sees_it_empty_first():
    model, seen = linear(), []
    optimizer = optim.Adam(model.parameters())

    @tshim.compile
    def step(x):
        count = len(optimizer.state)
        plain(model, optimizer, x)
        return count

    seen += [step(tshim.ones(4)) for _ in range(3)]
    assert seen == [0, 2, 2] and skips_python(step, tshim.ones(4))


def test_training_and_evaluation_in_turn_are_traced_once_each():
    model = nn.Sequential(linear(), nn.BatchNorm1d(4))
    compiled, x = tshim.compile(model), tshim.randn(3, 4)
    for training in (True, False) * 3:
        compiled.train(training)(x)
    assert len(tshim.explain(compiled, x).history) == 2


def test_a_template_in_tshims_own_code_guards_no_further_attributes():
    layer = tshim.nn.Upsample(scale_factor=2)
    compiled, counts = tshim.compile(layer, fullgraph=True), []
    for layer.step in range(3):
        assert compiled(tshim.ones(1, 1, 2)).tolist() == [[[1] * 4]]
        counts.append(tshim.stats().kernels_compiled)
    assert counts[0] == counts[-1]
