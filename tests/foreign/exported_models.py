"""Small models for the .pt2 reader. Under real PyTorch, running this file rewrites their fixtures.

Each fixture's extra file `expected.json` has PyTorch's results for the model's `calls`, made one after another.
stateful_older.pt2 is from PyTorch 2.7, whose layout differs, and is never rewritten.
"""

import collections
import io
import json
import re
import sys
import zipfile
from pathlib import Path

import torch
from torch import nn
from torch._higher_order_ops import scan
from torch.export import Dim

Pair = collections.namedtuple("Pair", "low high")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="exported_models.Pair")


def ramp(*shape):
    return torch.arange(torch.Size(shape).numel()).mul(1.7).sin().reshape(shape)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.outer, self.norm = nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.outer.weight = self.inner.weight
        self.inner.bias.requires_grad_(False)
        self.turned = nn.Parameter(ramp(3, 4).t())
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("shift", ramp(4), persistent=False)
        self.register_buffer("nothing", torch.zeros(0, 2))
        self.plain = ramp(4).half()

    def forward(self, x, total):
        self.calls += 1
        y = self.norm(self.outer(self.inner(x).relu_())) * self.calls + self.shift + self.plain
        total.add_(y.detach().amax(0))
        return y @ self.turned + torch.tensor([1.0, 2.0, 3.0])


class Structured(nn.Module):
    def forward(self, batch, pair, count, mode, *, gain, absent=None):
        y = batch["x"] * gain + batch["rest"][0][1:] + batch["rest"][1][::2] + pair.low - pair.high
        return {
            "y": y * count * len(mode),
            "parts": [Pair(*y.aminmax()), None, 3],
            "rows": y.shape[0] * 2,
            "half": y.shape[0] / 2,
        }


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x, steps):
        y = torch.cond(x.sum() > 0, lambda a: self.layer(a), lambda a: self.layer(a).cos(), (x,))
        y = torch.cond(x.shape[0] > 3, lambda a: a * 2, lambda a: a - 1, (y,))
        _, y = torch.while_loop(lambda n, a: n < steps, lambda n, a: (n + 1, a.sin() * 2), (torch.tensor(0), y))
        rows = torch._higher_order_ops.map(lambda row, bias: row.cumsum(0) + bias, x, self.layer.bias)
        last, every = scan(lambda carry, row: (carry * 0.5 + row, carry - row), torch.zeros(3), x)
        return y, rows, last, every


class Modes(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.low = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        with torch.no_grad():
            fixed = self.frozen(x)
        with torch.autocast("cpu", torch.bfloat16):
            low = self.low(x)
            with torch.autocast("cpu", enabled=False):
                full = self.low(x)
        return fixed, low, full


class Values(nn.Module):
    def forward(self, x, count):
        n = count.item()
        torch._check(n >= 1)
        torch._check(n <= x.shape[0])
        kept = x[x > 0]
        scale = x.shape[0] ** 0.5 + torch.sym_max(n, 2) / 4
        first, *_, last = x.split(1, 1)
        return kept * scale, x[:n].masked_fill(x[:n] < 0, float("-inf")), torch.arange(kept.shape[0]), first + last


class Batched(nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(ramp(2))

    def forward(self, x, y):
        torch.ops.aten._print("called")
        bias = self.bias * 2
        return torch.vmap(torch.vmap(lambda a, b: a.sin() * b + bias, (None, 0)), (0, None))(x, y)


class Guarded(nn.Module):
    def forward(self, x, y):
        if x.shape[0] % 2 == 0 and max(x.shape[0], 3) > y.shape[0] // 2:
            return x.view(2, -1).sum(0), y + 1
        return x, y


def structured(rows, count):
    batch = {"x": ramp(rows, 2), "rest": [ramp(rows + 1, 2), ramp(2 * rows, 2)]}
    return (batch, Pair(ramp(2), ramp(1)), count, "fast"), {"gain": ramp(2), "absent": None}


n = Dim("n", min=2, max=9)
STRUCTURED = {"batch": {"x": {0: n}, "rest": [{0: n + 1}, {0: 2 * n}]}, "pair": Pair(None, None), "count": Dim.DYNAMIC}
# The class, the calls as (args, kwargs) with the example first, and the dynamic shapes.
MODELS = {
    "stateful": (Stateful, lambda: [((ramp(k, 4), ramp(4)), {}) for k in (3, 5, 2)], ({0: n}, None)),
    "structured": (
        Structured,
        lambda: [structured(3, 4), structured(5, 7)],
        STRUCTURED | dict.fromkeys(["mode", "gain", "absent"]),
    ),
    "flow": (
        Flow,
        lambda: [((ramp(k, 3) + shift, torch.tensor(k - 2)), {}) for k, shift in ((3, 1), (5, -1), (2, 1))],
        ({0: n}, None),
    ),
    "guarded": (Guarded, lambda: [((ramp(k), ramp(5)), {}) for k in (4, 8)], ({0: Dim.AUTO}, {0: Dim.AUTO})),
    "batched": (Batched, lambda: [((ramp(3, 2), ramp(4, 2)), {})], None),
    "modes": (Modes, lambda: [((ramp(2, 4),), {})], None),
    "values": (Values, lambda: [((ramp(k, 3), torch.tensor(k - 1)), {}) for k in (3, 6)], ({0: n}, None)),
}
NAMES = [*MODELS, "stateful_core", "batched_core", "flow_core", "values_core"]


def plain(value):
    """As JSON, with the kinds of its containers."""
    if isinstance(value, torch.Tensor):
        return {"tensor": value.double().tolist(), "dtype": str(value.dtype), "requires_grad": value.requires_grad}
    if isinstance(value, (list, tuple)):
        return {type(value).__name__: [plain(item) for item in value]}
    return {key: plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def outcomes(module, calls):
    """For each call: its result, and the arguments and the state after it."""
    return [plain([module(*args, **kwargs), args, list(module.state_dict().items())]) for args, kwargs in calls]


def record(name):
    cls, calls, shapes = MODELS[name.removesuffix("_core")]
    torch.manual_seed(0)
    program = torch.export.export(cls(), *calls()[0], dynamic_shapes=shapes)
    program = program.run_decompositions() if name.endswith("_core") else program
    torch.export.save(program, saved := io.BytesIO())
    saved.seek(0)
    expected = json.dumps(outcomes(torch.export.load(saved).module(), calls()))
    torch.export.save(program, saved := io.BytesIO(), extra_files={"expected.json": expected})
    path = Path(__file__).parent / "fixtures" / f"{name}.pt2"
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            if member.endswith("model.json"):  # stack traces name the folders of the machine that saved them
                content = re.sub(rb"(?<![\w/])/(?:[\w.+-]+/)+", b"", content)
            target.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        record(name)
