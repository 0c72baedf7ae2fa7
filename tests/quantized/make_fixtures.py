"""Write the fixtures under real PyTorch: `python -m tests.quantized.make_fixtures`.

Given a folder that `write(tshim, folder)` has filled, this checks instead that PyTorch reads those files.
"""

import sys
from pathlib import Path

from tests.quantized.module_scenarios import observed, package
from tests.quantized.tensor_scenarios import samples

FIXTURES = Path(__file__).with_name("fixtures")


def model(torch, seed):
    torch.manual_seed(seed)
    nn, static, dynamic = torch.nn, package(torch, "ao.nn.quantized"), package(torch, "ao.nn.quantized.dynamic")
    table = static.Embedding(3, 8, dtype=torch.quint4x2)
    rows = torch.full([3], 0.25), torch.full([3], 7.5), 0, torch.quint4x2
    table.set_weight(torch.quantize_per_channel(torch.randn(3, 8), *rows))
    return nn.Sequential(
        table,
        nn.Unflatten(0, (2, 4)),
        static.Quantize(0.04 + seed / 100, 58, torch.quint8),
        static.Conv1d.from_float(observed(torch, nn.Conv1d(4, 2, 2))),
        static.Linear.from_float(observed(torch, nn.Linear(7, 3))),
        static.DeQuantize(),
        dynamic.Linear.from_float(observed(torch, nn.Linear(3, 3))),
        dynamic.GRU.from_float(observed(torch, nn.GRU(3, 2))),
    )


def run(torch, module):
    return module(torch.tensor([0, 2, 1, 1, 2, 2, 0, 1]))[0]


def write(torch, folder):
    module = model(torch, 0)
    torch.save(
        {"tensors": samples(torch), "state": module[:-1].state_dict(), "output": run(torch, module)},
        folder / "weights.pt",
    )
    torch.save({"module": module, "state": module.state_dict()}, folder / "packed.pt")


def check(torch, folder):
    plain, packed = torch.load(folder / "weights.pt"), torch.load(folder / "packed.pt", weights_only=False)
    assert repr(plain["tensors"]) == repr(samples(torch))
    whole, part = model(torch, 1), model(torch, 1)
    assert not torch.allclose(run(torch, whole), plain["output"], atol=1e-5)
    whole.load_state_dict(packed["state"])
    part[:-1].load_state_dict(plain["state"])
    part[-1] = whole[-1]
    if torch.__spec__.name == "torch":  # PyTorch cannot call a quantized convolution that it has unpickled
        packed["module"][3] = whole[3]
    for module in (whole, part, packed["module"]):
        torch.testing.assert_close(run(torch, module), plain["output"])


if __name__ == "__main__":
    import torch

    check(torch, Path(sys.argv[1])) if sys.argv[1:] else write(torch, FIXTURES)
