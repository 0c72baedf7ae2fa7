"""Ctrl-C during training leaves every tensor readable, and every parameter from the same whole step."""

import copy
import random
import signal
import time

import pytest

import tshim as torch


@pytest.fixture
def interrupt_after(monkeypatch):
    """Runs `work` over and over, until the handler of Ctrl-C stops it after so many seconds."""
    monkeypatch.setattr("sys.unraisablehook", torch._core.interrupts._on_unraisable)  # pytest has put its own there
    before = {each: signal.signal(each, signal.default_int_handler) for each in (signal.SIGALRM, signal.SIGINT)}

    def repeat(seconds, work):
        """A function of its own, since Python 3.13 leaves the end of a `while` loop outside the enclosing `with`."""
        deadline = time.monotonic() + 30
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while time.monotonic() < deadline:
            work()

    def run(seconds, work):
        with pytest.raises(KeyboardInterrupt):
            repeat(seconds, work)
        assert signal.getsignal(signal.SIGALRM) is signal.default_int_handler

    yield run
    signal.setitimer(signal.ITIMER_REAL, 0)
    list(map(signal.signal, before, before.values()))


def trainer(model, compiled):
    optimizer, x = torch.optim.Adam([{"params": layer.parameters()} for layer in model]), torch.ones(4, 192)

    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    return optimizer, torch.compile(step, fullgraph=True) if compiled else step


@pytest.mark.parametrize("compiled", [False, True])
def test_an_interrupt_leaves_a_whole_step(interrupt_after, compiled, monkeypatch):
    monkeypatch.setattr("tshim._execute.fusion.FUSE_AT", 10**6)  # the twins would not change their last bits in step
    model = torch.nn.Sequential(torch.nn.Linear(192, 192), torch.nn.Linear(192, 192))
    twin, moments = copy.deepcopy(model), random.Random(0)
    (optimizer, step), (_, twin_step) = trainer(model, compiled), trainer(twin, compiled)
    for _ in range(3):
        step()
    done = 0
    for _ in range(60):
        interrupt_after(moments.uniform(1e-4, 5e-3), step)
        (count,) = {int(state["step"]) for state in optimizer.state.values()}
        for _ in range(count - done):
            twin_step()
        done = count
        assert all(map(torch.equal, model.parameters(), twin.parameters()))


def test_an_interrupt_leaves_a_whole_fused_step(interrupt_after):
    weights, moments = [torch.zeros(200, 200, requires_grad=True) for _ in range(2)], random.Random(0)
    optimizer = torch.optim.SGD([{"params": [weight]} for weight in weights], lr=1)

    def step():
        optimizer.zero_grad()
        (weights[0].sum() + weights[1].sum()).backward()
        optimizer.step()

    before = torch.stats().fused_runs
    for _ in range(100):
        step()
    assert torch.stats().fused_runs > before
    for _ in range(60):
        interrupt_after(moments.uniform(1e-4, 3e-3), step)
        assert len({bound.item() for weight in weights for bound in weight.detach().aminmax()}) == 1


def test_an_interrupt_inside_a_finalizer_is_not_lost(interrupt_after):
    class Slow:
        def __del__(self):
            time.sleep(0.02)

    made = iter([Slow])
    interrupt_after(0.005, lambda: next(made, object)())


def test_a_handler_that_saves_sees_tensors_with_values():
    x, seen = torch.ones(200, 200).tanh(), []
    before = signal.signal(signal.SIGALRM, lambda *_: seen.append(x[0, 0].item() == x[-1, -1].item()))
    try:
        for _ in range(50):
            count = len(seen)
            signal.setitimer(signal.ITIMER_REAL, 3e-4)
            while len(seen) == count:
                x.sin_()
    finally:
        signal.signal(signal.SIGALRM, before)
    assert seen == [True] * 50


def test_a_dropped_interrupt_comes_again_while_signals_are_held(interrupt_after):
    interrupts, before = torch._core.interrupts, signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        hold = interrupts.Hold()
        interrupts._interrupt_again()
        with pytest.raises(KeyboardInterrupt):
            hold.release()
    finally:
        signal.signal(signal.SIGINT, before)
