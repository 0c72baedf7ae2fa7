"""What an editor and a type checker see in a linked environment."""

import re
import sysconfig
import venv
from pathlib import Path

import jedi
import pytest

import tshim
from tshim._dropin import link

# A line that ends with an error's code must be reported with it, and no other line may be.
SCRIPT = """\
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 4, 3, padding="same"), nn.BatchNorm2d(4), nn.ReLU())
        self.rnn = nn.LSTM(4, 8, batch_first=True)
        self.gain = nn.Parameter(torch.ones(8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(self.body(x), 2).view(x.size(0), 4, -1).transpose(1, 2)
        x, _ = self.rnn(x)
        return torch.cat([x[:, -1] * self.gain, x.mean(dim=1) / 2], dim=-1)

@torch.no_grad()
def accuracy(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
    return float((model(x).argmax(1) == y).float().mean())

@torch.inference_mode()
def predict(x: torch.Tensor) -> torch.Tensor:
    return x.softmax(-1).topk(1).indices

model = Net().to(device)
rows = TensorDataset(torch.randn(8, 1, 4, 4), torch.randint(0, 16, (8,)))
loader = DataLoader(rows, batch_size=4, shuffle=True)
numbers = DataLoader(range(4), batch_size=2)
train, test = torch.utils.data.random_split(rows, [6, 2])
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, betas=(0.9, 0.95))
scheduler = CosineAnnealingLR(optimizer, T_max=2)
for x, y in loader:
    optimizer.zero_grad()
    with torch.autocast(device.type, dtype=torch.bfloat16):
        loss = F.cross_entropy(model(x.to(device)), y)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    scheduler.step()
values, indices = torch.max(torch.zeros(2, 3), dim=1)
print(torch.__version__, loss.item(), isinstance(model.body[1], _BatchNorm), torch.distributed.is_available())
torch.save(model.state_dict(), "net.pt")
model.load_state_dict(torch.load("net.pt", map_location=device))
small = torch.quantization.quantize_dynamic(model, {nn.LSTM}, dtype=torch.qint8)

loss.backwards()  # attr-defined
values.unsqueze(0)  # attr-defined
torch.zeroes(2)  # attr-defined
nn.Linaer(2, 2)  # attr-defined
torch.utils.data.Dataloader(rows)  # attr-defined
nn.Linear("2", 2)  # arg-type
nn.LSTM(4, 8, batchfirst=True)  # call-arg
F.softmax(values, dim="last")  # arg-type
values.view(2.5)  # call-overload
torch.optim.SGD(model.parameters(), learning_rate=0.1)  # call-arg
accuracy(model, values)  # call-arg
"""


@pytest.fixture(scope="module")
def interpreter(tmp_path_factory):
    """The Python of a linked environment. It has no JAX, which would take most of the time to read."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    link.link(Path(sysconfig.get_path("purelib", "venv", {"base": folder})))
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def editing(interpreter):
    environment = jedi.create_environment(interpreter, safe=False)
    head = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\nfrom torch.utils import data\n"
    # Unlike mypy, jedi finds an editable install by its import hook. The added path stands for that.
    project = jedi.Project(interpreter.parent, added_sys_path=[Path(tshim.__file__).parent.parent])
    return lambda line: jedi.Script(head + line, environment=environment, project=project)


@pytest.mark.parametrize(
    "typed, names",
    [
        ("torch.", [*tshim._operators.operators("torch"), *tshim._HOMES, "float32", "nn", "optim", "utils", "Tensor"]),
        ("nn.", tshim.nn.__all__),
        ("F.", tshim.nn.functional.__all__),
        ("torch.optim.", tshim.optim.__all__),
        ("torch.utils.data.", tshim.utils.data.__all__),
        ("torch.ones(2).sum(0).", ["backward", "grad", "item", "masked_fill_", "shape", "to", "view"]),
        ("nn.Linear(1, 1).", ["in_features", "parameters", "state_dict"]),
    ],
)
def test_names_are_completed(editing, typed, names):
    offered = {found.name for found in editing(typed).complete()}
    assert {name for name in names if name[0] != "_"} - offered == set()


@pytest.mark.parametrize(
    "typed, argument, text",
    [
        ("torch.zeros(", "dtype", "every element is 0"),
        ("torch.ones(2).sum(", "keepdim", "Add up the elements"),
        ("torch.ones(2).backward(", "retain_graph", "Add the gradient"),
        ("F.cross_entropy(", "label_smoothing", "one of C classes"),
        ("nn.Linear(", "out_features", "y = x @ weight.T + bias"),
        ("nn.LSTM(", "batch_first", "long short-term memory"),
        ("data.DataLoader(", "collate_fn", "Batches from a dataset"),
    ],
)
def test_a_call_shows_its_arguments_and_its_help(editing, typed, argument, text):
    signatures = editing(typed).get_signatures()
    assert argument in {parameter.name for signature in signatures for parameter in signature.params}
    assert any(text in found.docstring() for found in editing(typed[:-1]).help())


def test_mypy_passes_a_training_script_and_reports_its_mistakes(interpreter, python, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    (tmp_path / "train.py").write_text(SCRIPT)
    run = python("-m", "mypy", "--strict", "--python-executable", interpreter, "train.py")
    reported = re.findall(r"^(.*):(\d+): error: .*\[(.*)\]$", run.stdout, re.MULTILINE)
    marked = [(number, line.partition("  # ")[2]) for number, line in enumerate(SCRIPT.splitlines(), 1)]
    assert reported == [("train.py", str(number), code) for number, code in marked if code], run.stdout + run.stderr
