"""Whole training steps."""

import jax
import pytest

import tshim
from tshim import nn
from tshim.nn import functional as F
from tshim.testing import assert_close


class Run:
    def __init__(self, compiled):
        tshim.manual_seed(1)
        self.model = nn.Sequential(nn.Embedding(7, 8), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 7))
        self.optimizer = tshim.optim.AdamW(self.model.parameters(), lr=0.05)
        self.step = tshim.compile(self._step, fullgraph=True) if compiled else self._step

    def _step(self, inputs, targets):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.model(inputs), targets)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimizer.step()
        return loss


def train(compiled):
    run, losses, compiles = Run(compiled), [], []
    schedule = tshim.optim.lr_scheduler.CosineAnnealingLR(run.optimizer, 8)
    data, events = tshim.randint(7, (64,)), []

    def listen(event, seconds, **details):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    for step in range(8):
        batch = tshim.randperm(63)[:6]
        losses.append(run.step(data[batch], data[5 * step + 1 : 5 * step + 7]).item())
        schedule.step()
        compiles.append((tshim.stats().kernels_compiled, sum("compile" in event for event in events)))
    jax.monitoring.unregister_event_duration_listener(listen)
    return run, losses, compiles


@pytest.mark.parametrize("compiled", [False, True])
def test_nothing_compiles_after_the_first_steps(compiled):
    compiles = train(compiled)[2]
    assert compiles[0 if compiled else 1] == compiles[-1]
    assert not compiled or compiles[1][1] > 0  # JAX's own count sees compiles too


def test_compiled_steps_equal_eager_ones():
    (eager, expected, _), (compiled, found, _) = train(False), train(True)
    assert found == pytest.approx(expected, rel=1e-4)
    assert_close(compiled.model.state_dict(), eager.model.state_dict(), atol=1e-4, rtol=1e-4)
    assert_close(compiled.optimizer.state_dict()["state"], eager.optimizer.state_dict()["state"], atol=1e-4, rtol=1e-4)
    assert_close(compiled.model[1].weight.grad, eager.model[1].weight.grad, atol=1e-4, rtol=1e-4)


def test_buffers_are_donated_and_a_bad_index_loses_nothing():
    run, good = Run(compiled=True), tshim.tensor([1, 2])
    run.step(good, good)
    snapshot = run.model[1].weight.detach().clone()
    kept = snapshot.tolist()
    loss = run.step(good, good)
    assert snapshot.tolist() == kept != run.model[1].weight.tolist()
    address = run.model[1].weight._storage.buffer.array.unsafe_buffer_pointer()
    run.step(good, good)
    assert run.model[1].weight._storage.buffer.array.unsafe_buffer_pointer() == address
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()

    weights = run.model[1].weight.tolist()
    with pytest.raises(IndexError):
        run.step(tshim.tensor([1, 7]), good)
    assert run.model[1].weight.tolist() == weights
    assert run.optimizer.state[run.model[1].weight]["step"] == 3


def test_a_hook_on_saved_tensors_is_given_the_parameter_itself():
    kept, trained = nn.Parameter(tshim.tensor([1.001, 2.003])), nn.Parameter(tshim.ones(2))

    @tshim.compile(fullgraph=True)
    def step():
        with tshim.autograd.graph.saved_tensors_hooks(lambda t: t if t is kept else t.bfloat16(), lambda t: t.float()):
            (kept * trained).sum().backward()

    step()
    assert trained.grad.tolist() == kept.tolist()
