"""Threads that share tensors lose no write, and never meet an array that XLA has consumed."""

import concurrent.futures
import random
import sys
import threading
import types

import pytest

import tshim as torch


@pytest.fixture
def together():
    """Runs functions side by side, with Python switching between them as often as it can."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)

    def run(*functions):
        with concurrent.futures.ThreadPoolExecutor(len(functions)) as pool:
            return [job.result() for job in [pool.submit(function) for function in functions]]

    yield run
    sys.setswitchinterval(before)


@pytest.mark.parametrize("size", [4, 40_000])
def test_backward_passes_into_one_parameter_all_count(together, size):
    weight = torch.ones(size, requires_grad=True)
    together(*[lambda: [(weight * 1).sum().backward() for _ in range(100)]] * 4)
    assert weight.grad.unique().tolist() == [400]


@pytest.mark.parametrize("width", [8, 512])
@pytest.mark.parametrize("write", [lambda out, n, row: out[n].copy_(row), lambda out, n, row: out[n].add_(row)])
def test_writes_to_separate_rows_all_land(together, width, write):
    out, row = torch.zeros(240, width), torch.ones(width)

    def fill(first):
        for n in range(first, len(out), 4):
            write(out, n, row)
            out.tanh()  # reads move the array between NumPy and XLA

    together(*(lambda first=first: fill(first) for first in range(4)))
    assert out.unique().tolist() == [1]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_model_can_be_evaluated_while_it_trains(together, compiled):
    model, x = torch.nn.Linear(192, 192), torch.ones(4, 192)
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    run = torch.compile(step) if compiled else step
    for _ in range(3):
        run()

    @torch.no_grad()
    def evaluate():
        return all(model(x).isfinite().all() and model.weight.sum().isfinite() for _ in range(150))

    assert together(lambda: [run() for _ in range(150)], evaluate, evaluate)[1:] == [True, True]
    assert optimizer.state[model.weight]["step"] == 153


def test_a_model_can_be_used_while_another_thread_traces_it(meanwhile):
    """The other thread runs in the middle of the trace, after the traced step has written every weight."""
    model, x = torch.nn.Linear(4, 4), torch.ones(2, 4)
    optimizer, found = torch.optim.SGD(model.parameters(), 0.5), []
    expected, note = model(x).tolist(), found.append

    def look():
        y = model(x)
        (grad,) = torch.autograd.grad(y.sum(), model.bias)
        note((y.tolist(), grad.tolist(), model.bias.grad, (x * optimizer.param_groups[0]["lr"]).sum().item()))

    @torch.compile(fullgraph=True)
    def step():
        model(x).sum().backward()
        optimizer.step()
        meanwhile(look)

    step()
    assert found and all(each == (expected, [2] * 4, None, 4) for each in found)
    assert model.bias.grad.tolist() == [2] * 4


def test_threads_serve_a_compiled_model_while_new_shapes_are_traced(together):
    model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3))).requires_grad_(False)
    compiled, inputs = torch.compile(model, fullgraph=True), [torch.randn(n, 8) for n in range(1, 5)]
    expected = list(map(model, inputs))

    def serve(order):
        return all(torch.allclose(compiled(inputs[n]), expected[n], atol=1e-5) for n in order for _ in range(20))

    assert all(together(*(lambda order=order: serve(order) for order in ([0, 1, 2, 3], [3, 2, 1, 0], [0] * 4))))


def test_a_trace_whose_tensor_another_thread_changes_is_not_kept(meanwhile):
    weight = torch.ones(3, requires_grad=True)

    @torch.compile
    def scaled(x):
        y = x * weight
        meanwhile(lambda: weight.requires_grad_(False))
        return y

    scaled(torch.ones(3))
    assert "another thread changed" in torch.explain(scaled, torch.ones(3)).history[-1]
    assert not scaled(torch.ones(3)).requires_grad


@pytest.fixture
def company():
    """A second thread, as a program has whose jobs come from one. With none, every change is the function's own."""
    release = threading.Event()
    threading.Thread(target=release.wait).start()
    yield
    release.set()


def test_what_another_thread_changes_during_a_trace_is_no_effect_of_the_function(meanwhile, company):
    model, jobs = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False), torch.nn.Dropout(1.0)), []
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    jobs.append(lambda: (model.eval(), optimizer.param_groups[0].update(lr=0.5)))

    @torch.compile
    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        meanwhile(lambda: jobs and jobs.pop()())

    torch.nn.init.zeros_(model[0].weight)
    step(torch.ones(1))
    assert (model.training, optimizer.param_groups[0]["lr"], model[0].weight.item()) == (False, 0.5, -0.5)
    model.train(), optimizer.param_groups[0].update(lr=1.0)
    step(torch.ones(1))
    assert (model.training, optimizer.param_groups[0]["lr"], model[0].weight.item()) == (True, 1.0, -0.5)


def test_a_trace_undoes_no_other_threads_change_to_what_it_only_reads(meanwhile, company):
    flags, buffer, jobs = types.SimpleNamespace(stop=False), [1], []
    jobs.append(lambda: (setattr(flags, "stop", True), buffer.append(2)))

    @torch.compile
    def step(x):
        parts = []
        parts.append(x * len(buffer) + flags.stop)
        meanwhile(lambda: jobs and jobs.pop()())
        return parts[0]

    assert [step(torch.ones(())).item() for _ in range(2)] == [3, 3]
    assert (flags.stop, buffer) == (True, [1, 2])


def test_work_that_a_compiled_function_gives_to_another_thread_is_done_once_for_each_call():
    count = torch.zeros(())
    with concurrent.futures.ThreadPoolExecutor(1) as pool:

        @torch.compile
        def scaled(x):
            pool.submit(count.add_, 1).result()
            return x / pool.submit(lambda: x.max().item()).result()

        assert [scaled(torch.tensor([value])).item() for value in (1.0, 2.0, 4.0)] == [1, 1, 1]
    assert count == 3


def test_a_tensor_whose_dtype_a_trace_changes_is_not_misread_by_another_thread(meanwhile):
    weight, errors = torch.tensor([1.0, 2.0]), []
    note = errors.append

    def read():
        with pytest.raises(RuntimeError, match="another thread is changing") as caught:
            weight.tolist()
        note(caught)

    @torch.compile(fullgraph=True)
    def convert():
        weight.data = weight.data.int()
        meanwhile(read)

    convert()
    assert errors and weight.tolist() == [1, 2] and weight.dtype is torch.int32


def test_threads_that_run_a_compiled_backward_pass_lose_no_gradient(together):
    weight = torch.nn.Parameter(torch.ones(300, 300))
    backward = torch.compile(lambda: weight.sum().backward(), fullgraph=True)
    for _ in range(20):
        weight.grad = None
        together(*[lambda: [backward() for _ in range(5)]] * 4)
        assert weight.grad[0, 0] == 20


def test_a_trace_neither_minds_nor_rewinds_the_random_numbers_of_another_thread(meanwhile):
    drawn = []
    function = torch.compile(lambda x: (meanwhile(lambda: drawn.append(random.random())), x + 1)[1], fullgraph=True)
    assert function(torch.ones(())) == function(torch.ones(())) == 2
    assert len(drawn) == 1 and drawn != [random.random()]


def test_threads_that_share_a_generator_draw_different_gammas(together):
    shapes, found = torch.full((8,), 2.5, dtype=torch.float64), []
    together(*[lambda: found.extend([torch._standard_gamma(shapes) for _ in range(20)])] * 4)
    assert len(set(torch.cat(found).tolist())) == 4 * 20 * 8
