"""Whole programs. They are slow to start, so each test pairs one way of starting with one way of ending."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.data.processes import alive, eventually, needs_proc, parent_of

pytestmark = needs_proc

SCRIPT = """
import os, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
print("top level")
SCALE = 1
class Sample:
    def __init__(self, value): self.value, self.pid = value, os.getpid()
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 9
    def __getitem__(self, index):
        from {name}.nn import functional
        time.sleep(600 * (index > 1))
        return Sample(functional.pad(torch.tensor([index * SCALE]), (0, 1)))
SCALE = 10
batches = iter(torch.utils.data.DataLoader(Rows(), num_workers=2, collate_fn=lambda rows: rows[0]))
first = next(batches), next(batches)
print([(type(each) is Sample, each.value.tolist()) for each in first])
try:
    print(*(each.pid for each in first), flush=True)
    {last}
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.fixture
def start(python, tmp_path):
    """Runs a script with no `__main__` guard until its workers are stuck. Gives it, and their and its server's pids."""
    started = []

    def run(command, first_line, name="torch", last="next(batches)"):
        source = first_line + SCRIPT.format(name=name, last=last)
        (tmp_path / "script.py").write_text(source)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = [sys.executable, *command, source if command == ["-c"] else "script.py"]
        program = subprocess.Popen(arguments, cwd=tmp_path, start_new_session=True, text=True, **pipes)
        started.append(program)
        assert program.stdout.readline() == "top level\n"
        assert program.stdout.readline() == "[(True, [0, 0]), (True, [10, 0])]\n"
        workers = [int(pid) for pid in program.stdout.readline().split()]
        helpers = [*workers, parent_of(workers[0])]
        assert len({program.pid, *helpers}) == 4 and all(map(alive, helpers))
        return program, helpers

    yield run
    for program in started:
        with program, contextlib.suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)


def test_under_the_launcher_a_killed_parent_takes_workers_and_server_along(start):
    program, helpers = start(["-m", "tshim"], "import torch")
    program.kill()
    assert eventually(lambda: not any(map(alive, helpers)))


def test_after_install_ctrl_c_is_reported_once_and_leaves_no_process(start):
    program, helpers = start([], "import tshim; tshim.install(); import torch")
    os.killpg(program.pid, signal.SIGINT)
    assert program.communicate(timeout=60) == ("interrupted\n", "")
    assert not any(map(alive, helpers))


def test_with_no_file_or_alias_an_exit_in_mid_pass_leaves_no_process(start):
    program, helpers = start(["-c"], "import tshim as torch", name="tshim", last="input()")
    assert program.communicate("\n", timeout=60) == ("", "")
    assert program.returncode == 0 and not any(map(alive, helpers))
