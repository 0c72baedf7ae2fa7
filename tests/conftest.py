import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tshim
from tshim._dispatch import dispatch
from tshim._execute.padding import history

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _seeded():
    tshim.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_history_of_shapes():
    """What is padded depends on the shapes of earlier calls, and each plan remembers what was chosen for it."""
    dispatch.forget_plans()
    history.WIDTHS.clear()


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs a fresh interpreter in `tmp_path`, with this checkout importable."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def run(*arguments, **options):
        return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=tmp_path, **options)

    return run


@pytest.fixture
def example(monkeypatch):
    """Loads a program from examples/, with `torch` meaning tshim only while it is imported."""

    def load(name):
        with monkeypatch.context() as patch:
            for module in (tshim, tshim.nn, tshim.nn.functional):
                patch.setitem(sys.modules, module.__name__.replace("tshim", "torch"), module)
            return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))

    return load
