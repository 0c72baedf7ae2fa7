"""Whole programs: the ways of starting one, and the ways of ending one."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.data.processes import alive, eventually, needs_proc, parent_of

UNGUARDED = """
print("top level")
SCALE = 1
class Sample:
    def __init__(self, value): self.value = value
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 3
    def __getitem__(self, index):
        {inner}
        return Sample(functional.relu(torch.tensor(index * SCALE)))
SCALE = 10
loader = torch.utils.data.DataLoader(Rows(), 2, num_workers=2, collate_fn=lambda rows: rows, persistent_workers=True)
print([[(type(each) is Sample, each.value.item()) for each in batch] for batch in loader])
"""

STUCK = """
import os, time, tshim
def work(index):
    while index > 1:
        time.sleep(600)
    return os.getpid()
batches = iter(tshim.utils.data.DataLoader(range(9), None, num_workers=2, collate_fn=work))
try:
    print(next(batches), next(batches), flush=True)
    next(batches)
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""


@pytest.mark.parametrize(
    ("command", "first_line", "name"),
    [
        (["-m", "tshim", "script.py"], "import torch", "torch"),
        (["script.py"], "import tshim; tshim.install(); import torch", "torch"),
        (["-"], "import tshim as torch", "tshim"),  # no file to import, as in a notebook
    ],
    ids=["launcher", "install", "import"],
)
def test_a_script_with_no_guard_runs_once(python, tmp_path, command, first_line, name):
    source = first_line + UNGUARDED.format(inner=f"from {name}.nn import functional")
    (tmp_path / "script.py").write_text(source)
    result = python(*command, input=source, timeout=200)
    assert (result.stdout, result.stderr) == ("top level\n[[(True, 0), (True, 10)], [(True, 20)]]\n", "")


@pytest.fixture
def stuck(python):
    """A program in a process group of its own, waiting for its workers, with their pids and its server's."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    source = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + STUCK
    with subprocess.Popen([sys.executable, "-c", source], start_new_session=True, **pipes) as program:
        try:
            workers = [int(pid) for pid in program.stdout.readline().split()]
            assert len(workers) == 2 and all(map(alive, workers))
            yield program, [*workers, parent_of(workers[0])]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


@needs_proc
def test_workers_and_server_exit_when_the_parent_is_killed(stuck):
    program, helpers = stuck
    program.kill()
    assert eventually(lambda: not any(map(alive, helpers)))


@needs_proc
def test_ctrl_c_is_reported_once_and_leaves_no_process(stuck):
    program, helpers = stuck
    os.killpg(program.pid, signal.SIGINT)
    assert program.communicate(timeout=60) == ("interrupted\n", "")
    assert not any(map(alive, helpers))
