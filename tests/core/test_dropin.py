"""The three ways in."""

import pytest

PROBE = """
import importlib.util, sys, torch, torch.nn.functional as F, tshim
from torch.nn.modules.linear import Linear
from torch.optim import lr_scheduler
assert torch is tshim and Linear is tshim.nn.Linear and F.__name__ == "tshim.nn.functional"
assert importlib.util.find_spec("torch.nn") and torch.__version__ > "2.9"
try:
    import torch.nowhere
except ModuleNotFoundError as error:
    print(error.name, __name__, sys.argv[1:], F.pad(torch.ones(1), (0, 1)))
sys.exit(3)
"""


@pytest.mark.parametrize("how", [["probe.py"], ["-m", "probe"], ["-c", PROBE]])
def test_launcher_passes_on_arguments_and_status_and_hides_an_installed_pytorch(python, tmp_path, how):
    (tmp_path / "probe.py").write_text(PROBE)
    (tmp_path / "torch").mkdir()
    for name in ("__init__", "nowhere"):
        (tmp_path / "torch" / f"{name}.py").write_text("raise SystemExit('the other torch was imported')")
    run = python("-m", "tshim", *how, "--flag", "a b")
    assert (run.stdout, run.returncode) == ("torch.nowhere __main__ ['--flag', 'a b'] tensor([1., 0.])\n", 3), (
        run.stderr
    )


def test_traceback_ends_at_the_users_line(python, tmp_path):
    (tmp_path / "bad.py").write_text("import torch\ntorch.ones(2) + torch.ones(3)\n")
    run = python("-m", "tshim", "bad.py")
    assert run.returncode == 1 and run.stderr.count("File ") == 1 and 'bad.py", line 2' in run.stderr
    assert run.stderr.splitlines()[-1].startswith("RuntimeError: The size of tensor a (2)")


def test_missing_script(python):
    run = python("-m", "tshim", "absent.py")
    assert run.returncode == 2 and "can't open file" in run.stderr


def test_install_is_explicit_and_jax_is_left_as_it_was(python):
    run = python(
        "-c",
        """
import sys, types, jax.numpy as jnp, tshim
assert "torch" not in sys.modules
assert tshim.ones(2, dtype=tshim.float64).exp().dtype is tshim.float64 and jnp.ones(1).dtype == "float32"
sys.modules["torch"] = types.ModuleType("torch")
try:
    tshim.install()
except RuntimeError:
    del sys.modules["torch"]
    tshim.install(), tshim.install()
import torch
print(torch is tshim)
""",
    )
    assert run.stdout == "True\n", run.stderr


def test_example_trains_and_samples(python, request):
    run = python("-m", "tshim", str(request.config.rootpath / "examples/gpt.py"), "--steps=30", "--length=5")
    assert run.returncode == 0 and "30/30" in run.stderr, run.stderr
    assert float(run.stdout.split()[2]) < 2.5 and "The Zen of Python" in run.stdout


def test_importing_a_file_leaves_the_function_of_its_name_in_place(python):
    program = """import tshim
tshim.install()
import torch
from torch.autograd.gradcheck import GradcheckError
from torch.nn.utils.weight_norm import WeightNorm
print(callable(torch.autograd.gradcheck), callable(torch.nn.utils.weight_norm))"""
    run = python("-c", program)
    assert run.stdout == "True True\n", run.stderr


LAYERS = """
import inspect, io, pickle
import torch
from torch import nn
import torch.fx
model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
x = torch.ones(1, 2)
assert type(model[1]).__module__ == "torch.nn.modules.activation"
assert "class Linear" in inspect.getsource(nn.Linear)
assert [node.op for node in torch.fx.symbolic_trace(model).graph.nodes].count("call_module") == 2
torch.save(model, file := io.BytesIO())
loader = torch.utils.data.DataLoader([x], num_workers=1, collate_fn=lambda batch: type(model[0]) is nn.Linear)
assert list(loader) == [True]
twins = pickle.loads(pickle.dumps(model)), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
for twin in *twins, torch.compile(model, fullgraph=True):
    assert torch.allclose(twin(x), model(x))
"""


def test_layers_have_pytorchs_module_and_are_still_known_as_tshims(python):
    run = python("-m", "tshim", "-c", LAYERS)
    assert (run.returncode, run.stderr) == (0, "")
