"""What is fused, when, and within which bounds."""

import gc
import inspect
import weakref

import pytest

import tshim as torch
import tshim.nn.functional as F
from tshim import nn
from tshim._execute import fusion, queue
from tshim._execute.padding import history
from tshim.testing import assert_close
from tshim.utils.checkpoint import checkpoint


class Trainer:
    def __init__(self):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 4))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 0.01)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.99)

    def loss(self):
        return F.mse_loss(self.model(torch.randn(4, 8)), torch.ones(4, 4))

    def update(self):
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()

    def step(self):
        loss = self.loss()
        loss.backward()
        self.update()
        return loss.item()


def test_a_loop_is_one_program_by_its_hundredth_pass_and_compiles_nothing_in_twenty(fuse, programs):
    fuse("off")
    trainer = Trainer()
    expected = [trainer.step() for _ in range(100)]
    fuse("auto")
    trainer = Trainer()
    losses = [trainer.step() for _ in range(20)]
    assert not any(each.program for each in fusion.fusions())
    losses += [trainer.step() for _ in range(80)]
    assert_close(losses, expected, rtol=1e-4, atol=0)
    assert programs(trainer.step) == 1


def test_a_view_of_a_small_tensor_does_not_delay_that(fuse, programs):
    fuse("auto")
    x, small = torch.eye(4), torch.tensor([[1.0] * 16])

    def work():
        (x @ small.view(4, 4)).tanh().tolist()

    for _ in range(99):
        work()
    assert programs(work) == 1


def test_a_loop_that_alternates_settles(programs):
    trainer = Trainer()

    def cycle():
        for n in range(6):
            loss = trainer.loss()
            loss.backward()
            if n % 2:
                trainer.update()
            if n == 3:
                loss.item()
        with torch.no_grad():
            trainer.loss().item()

    for _ in range(8):
        cycle()
    compiled = torch.stats().kernels_compiled
    assert programs(cycle) <= 4 and torch.stats().kernels_compiled == compiled


def test_a_loop_that_reads_nothing_is_cut_and_fused(programs):
    x, weight = torch.ones(4, 4), torch.eye(4)

    def work():
        nonlocal x
        for _ in range(8 * fusion.SHORTEST_LOOP):
            x = x @ weight

    work()
    assert programs(work) == 8 and x.tolist() == [[1] * 4] * 4


def test_a_view_that_moves_later_is_followed(programs):
    table = torch.arange(60.0).view(20, 3).cumsum(1)

    def row(n):
        return table[n].cumsum(0).cumsum(0).tolist()

    expected = table.cumsum(1).cumsum(1).tolist()
    assert [row(n) for n in [1] * 8 + list(range(20))] == [expected[1]] * 8 + expected
    assert programs(lambda: row(5)) == 1


def test_kernels_around_one_whose_shape_grows_are_fused(programs):
    embedding, head, ids = nn.Embedding(8, 8), nn.Linear(8, 8), torch.zeros(1, 1, dtype=torch.long)

    @torch.no_grad()
    def token():
        nonlocal ids
        hidden = embedding(ids[:, -1:].clone(memory_format=torch.contiguous_format))
        for _ in range(10):
            hidden = head(hidden).tanh()
        ids = torch.cat([ids, hidden.argmax(-1)], 1)
        return ids[0, -1].item()

    for _ in range(12):
        ids = ids[:, :1].clone(memory_format=torch.contiguous_format)
        counts = [programs(token) for _ in range(20)]
    assert max(counts) <= 3 and sum(each.in_use and each.end.length > 10 for each in fusion.fusions()) <= 4


def test_old_runs_are_forgotten_past_the_bounds(monkeypatch):
    monkeypatch.setattr(fusion, "MOST_PREFIXES", 40)
    monkeypatch.setattr(fusion, "MOST_FUSED", 100)
    x = torch.eye(2)
    for length in range(2, 8):
        for _ in range(6):
            y = x
            for _ in range(length):
                y = y @ x
            assert y.tolist() == [[1, 0], [0, 1]]
            assert sum(each.program is not None for each in fusion.fusions()) <= 2
    for n in range(200):
        y = x
        for bit in f"{n:08b}":
            y = y @ x if bit == "1" else y.cumsum(0)
        y.tolist()
        assert len(list(fusion.fusions())) <= 40


def test_the_queue_keeps_no_result_alive():
    x = torch.ones(4, 4)
    for _ in range(8):
        middle = x.cumsum(0)
        buffer, y = weakref.ref(middle._storage.buffer), middle.cumsum(1)
        del middle
        gc.collect(0)
        assert buffer() is None and y[-1, -1] == 16


def test_a_checkpoint_is_not_computed_again_in_the_program_of_its_first_run():
    layer, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), torch.ones(2, 4, requires_grad=True)
    for _ in range(8):
        checkpoint(layer, x, use_reentrant=False).sum().backward()
        x.grad.tolist()
    fused = [[prefix.step.computation.name for prefix in each.end.path()] for each in fusion.fusions() if each.in_use]
    assert [names.count("tanh") for names in fused] == [1, 1]


def test_explain_names_the_line_that_cuts_a_run():
    x = torch.ones(4, 4)
    assert "No run" in str(torch.explain())
    before = torch.stats()
    for _ in range(8):
        line, _ = inspect.currentframe().f_lineno, (x @ x).tanh().cumsum(0).tolist()
    (run,) = torch.explain().runs
    assert run.startswith("3 kernels from `matmul` to `cumsum`, 7 times: fused.")
    assert run.endswith(f"{__file__}, line {line}") and run in str(torch.explain(lambda: x + 1))
    after = torch.stats()
    assert (after.fused_runs - before.fused_runs, after.fused_kernels - before.fused_kernels) == (3, 9)


@pytest.mark.parametrize(("mode", "fused"), [("off", "0"), ("always", "1"), ("sometimes", None)])
def test_the_variable(python, monkeypatch, mode, fused):
    monkeypatch.setenv("TSHIM_FUSE", mode)
    done = python("-c", "import tshim as t; t.ones(3).tanh().tanh().tolist(); print(t.stats().fused_runs)")
    assert done.stdout.strip() == fused if fused else "TSHIM_FUSE must be" in done.stderr


def test_code_that_never_repeats_is_mostly_not_noted_and_a_later_loop_is_fused(monkeypatch, programs):
    monkeypatch.setattr(fusion, "_SAMPLE_KERNELS", 1)
    monkeypatch.setattr(fusion, "_SHORTEST_REST", 2000)
    x = torch.eye(2)

    def walk(bits):
        y = x
        for bit in f"{bits:09b}":
            y = y @ x if bit == "1" else y.tanh()
        y.tolist()

    list(map(walk, range(200)))
    assert len(list(fusion.fusions())) < 40
    list(map(walk, [0] * 70))
    assert programs(lambda: walk(0)) == 1


def test_a_size_that_stays_after_many_that_passed_is_fused(programs, monkeypatch):
    monkeypatch.setattr(history, "mode", "off")  # a padded kernel has one shape
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh())
    warm = torch.eye(2)

    def step(size):
        (warm @ warm @ warm).tolist()
        model(torch.ones(size, 8)).sum().item()

    for size in (*range(1, 13), *[20] * 24):
        step(size)
    assert programs(lambda: step(20)) == 2


def test_small_kernels_join_a_run_together(programs):
    x = torch.eye(8)

    def work():
        y = x @ x @ x
        for size in range(8, 0, -1):
            y = y[:size] + 1
        y.tolist()

    for _ in range(7):
        work()
    assert programs(work) == 1


def test_a_small_run_whose_results_are_all_dropped_is_one_program(programs):
    x = torch.eye(2)

    def work():
        (x @ x).tanh()
        queue.cut("the pass ends")

    for _ in range(6):
        work()
    assert programs(work) == 1
