"""The census tool, and the names that its packages use."""

import queue
import sys
import threading

import pytest

import tshim
from tests import recordings
from tests.libraries import census_scenarios
from tools import census


@pytest.mark.parametrize("name", census_scenarios.SCENARIOS)
def test_recorded(name):
    recordings.check(tshim, census_scenarios, name)


def test_a_masked_tensor_refuses_what_would_lose_its_mask():
    x = tshim.masked.masked_tensor(tshim.ones(2, 2), tshim.eye(2, dtype=tshim.bool))
    with pytest.raises(NotImplementedError, match="cumsum.* of a MaskedTensor"):
        x.cumsum(0)
    with pytest.raises(NotImplementedError, match="gradient of a MaskedTensor"):
        tshim.masked.masked_tensor(x.get_data(), x.get_mask(), requires_grad=True)


def test_an_empty_state_takes_a_whole_checkpoint(tmp_path):
    from tshim.distributed import checkpoint
    from tshim.distributed.checkpoint.format_utils import _EmptyStateDictLoadPlanner, _load_state_dict

    checkpoint.save({"model": {"w": tshim.arange(2)}, "step": 3}, checkpoint_id=tmp_path, no_dist=True)
    state = {}
    _load_state_dict(state, checkpoint.FileSystemReader(tmp_path), planner=_EmptyStateDictLoadPlanner(), no_dist=True)
    assert state["step"] == 3 and state["model"]["w"].tolist() == [0, 1]


def test_the_pinning_thread_hands_on_batches_and_failures():
    from tshim.utils.data._utils.pin_memory import _pin_memory_loop

    class Last:
        def pin_memory(self):
            done.set()
            raise OSError("no room")

    batches, pinned, done = queue.Queue(), queue.Queue(), threading.Event()
    batches.put((0, ["text"]))
    batches.put((1, Last()))
    _pin_memory_loop(batches, pinned, 0, done)
    assert pinned.get() == (0, ["text"])
    with pytest.raises(OSError, match="no room"):
        pinned.get()[1].reraise()


def test_a_profile_that_was_left_open_can_be_ended():
    tshim.autograd.profiler.profile().__enter__()
    tshim.autograd._disable_profiler()
    assert not tshim.autograd._profiler_enabled()


def test_the_list_is_pinned_and_long_enough():
    text = census.LIST.read_text()
    assert len({package.name for package in census.read_list(text)}) >= 80
    assert all("==" in line.split()[0] for line in text.splitlines() if line and line[0] != "#")


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """Three installed packages, of which two stop at the same import."""
    sources = {
        "fine": "class Model:\n    def f(self):\n        import torch\n        torch.absent, torch.onnx.InputObserver",
        "first": "import absent_package\nimport torch\ntorch.absent",
        "second": "try:\n    1 / 0\nfinally:\n    import absent_package",
    }
    for name, source in sources.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text(source)
        (tmp_path / f"{name}-1.dist-info").mkdir()
        (tmp_path / f"{name}-1.dist-info" / "RECORD").write_text(f"{name}/__init__.py,,")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    return census.read_list("# A heading\nfine==1  # fine.Model\nfirst==1  # first\nsecond==1  # second\nhelper==1\n")


def test_failed_imports_are_ranked_by_cause(packages, capsys):
    assert not census.report_imports([*packages, census.Package("typo", ["fine.absent"])])
    assert capsys.readouterr().out.splitlines() == [
        "   2  ModuleNotFoundError: No module named 'absent_package'  [first second]",
        "   1  AttributeError: module 'fine' has no attribute 'absent'  [typo]",
        "Packages that import: 1 of 4.",
    ]


def test_missing_names_are_ranked_by_their_users(packages, capsys):
    census.report_names(packages, None)
    assert capsys.readouterr().out.splitlines() == [
        "   2  torch.absent is missing  [fine first]",
        "   1  torch.onnx.InputObserver raises when used  [fine]",
        "Names that tshim lacks: 2. Packages that use none of them: 1 of 3.",
    ]


def test_names_that_the_reference_lacks_too_are_left_out():
    assert census.in_pytorch(sys.executable, ["os.path.join", "os.absent", "absent.name"]) == {"os.path.join"}
