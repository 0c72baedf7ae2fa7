"""Writes the TorchScript fixtures, and what PyTorch computes from them. It needs real PyTorch.

python -m tests.foreign.scripted_models
"""

import enum
import io
import math
import warnings
import zipfile
from typing import Any, Final, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.ao import quantization

from tests.foreign.scripted_uses import FIXTURES, USES, plain


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


class Pair(NamedTuple):
    value: Tensor
    count: int


@torch.jit.script
class Counter:
    def __init__(self, n: int):
        self.n = n

    def bump(self, by: int = 1) -> int:
        self.n += by
        return self.n

    def __enter__(self):
        self.n += 10
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any):
        self.n -= 1

    def __lt__(self, other: "Counter") -> bool:
        return self.n < other.n

    @property
    def twice(self):
        return self.n * 2


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift, self.loads = nn.Parameter(torch.ones(2)), 0

    @torch.jit.export
    def __getstate__(self):
        return self.shift, [self.loads], self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, list[int], bool]):
        self.shift, self.loads, self.training = state[0], state[1][0] + 1, state[2]

    def forward(self, x):
        return x + self.shift


def before(self, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0] + 1,)


def after(self, inputs: tuple[Tensor], output: Tensor):
    return output * 2


def scaled(x: Tensor, by: int = 2):
    return x * by


class Language(nn.Module):
    chosen: Layer
    seen: list[int]
    LIMIT: Final[int] = 4

    def __init__(self):
        super().__init__()
        self.linear, self.restored, self.chosen = nn.Linear(2, 2, bias=False), Restored(), nn.ReLU()
        self.layers = nn.ModuleList([nn.ReLU(), nn.Tanh()])
        self.named = nn.ModuleDict({"a-b": nn.ReLU(), "lambda": nn.Tanh()})
        self.colour, self.counter, self.seen, self.table = Colour.BLUE, Counter(2), [], {"a": [1.0, 2.5]}
        self.calls, self.scale, self.dtype, self.root = nn.Buffer(torch.zeros(())), 1.0, torch.float64, 1 + 2j
        self.register_forward_pre_hook(before)
        self.linear.register_forward_hook(after)

    def forward(self, x):
        return self.chosen.forward(self.restored(self.linear(x))) * self.scale + len(self.table["a"])

    @torch.jit.export
    def note(self, x: Tensor, n: int):
        self.calls += 1
        if n not in self.seen:
            self.seen.append(n)
        alias = self.seen
        alias[0] = n
        self.scale = 3.0
        return x * len(self.seen) + self.calls

    @torch.jit.export
    def objects(self, x: Tensor, index: int, colour: Colour = Colour.RED):
        layer: Layer = self.layers[index]
        x = layer.forward(x)
        for each in self.named.values():
            x = each(x)
        with self.counter as counter:
            counter.bump()
        with torch.no_grad():
            frozen = self.linear(x)
        ordered = sorted([Counter(3), Counter(1), Counter(2)])
        future = torch.jit.fork(scaled, x, self.LIMIT)
        names = self.colour.name, self.colour.value, colour == self.colour
        return Pair(torch.jit.wait(future), counter.twice), frozen.requires_grad, [c.n for c in ordered], names

    @torch.jit.export
    def kinds(self, value: int | str | list[float] | None, pair: Pair | None = None, weight: float = -math.inf):
        if value is None:
            return f"nothing {weight}"
        if isinstance(value, int):
            return f"{value / 2} {value / 3} {[value, 1]} {(True, 2.0)}"
        if isinstance(value, str):
            raise ValueError("no text, not even " + value)
        assert pair is not None, "a list needs a pair"
        return str(sum(value) * pair.count)

    @torch.jit.export
    def loops(self, n: int):
        found: list[int] = []
        for k in range(n, 0, -2):
            if k == 3:
                break
            if k == 7:
                continue
            found.append(k)
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            if n == 5:
                return found + [n]
        return found

    @torch.jit.export
    def numbers(self, n: int, x: float):
        whole = n // 2, n % 3, -n, n << 2, n >> 1, n & 6, n | 1, n ^ 5, abs(n), divmod(n, 4), n * 2**31 * n
        real = n / 2, 2**n, x // 2, x % 2, x / (n - n), round(x), max(n, x), math.log(abs(x), 2), math.fmod(n, 4)
        rest = math.floor(x), math.ceil(x), int(x), float(n), bool(n), math.isnan(math.sqrt(x)), math.gcd(n, 21)
        return whole, real, rest, self.root * complex(x, n), min([n, 2, 3]), math.atan2(x, n), math.erf(x)

    @torch.jit.export
    def text(self, s: str):
        words = s.split()
        found = s.find("b"), s.rfind("a"), s.count("a"), s.startswith("a"), s.endswith("é"), "b" in s, s.index("b")
        made = "-".join(words), s.upper(), s.strip("a"), s.replace("a", "xy"), s[1:4], s[::-1][0], s.rjust(12, "*")
        return words, found, made, "%d of %s" % (len(words), words[0]), ord(s[0]), s.partition(" "), s + '\n"é'  # noqa: UP031

    @torch.jit.export
    def containers(self, items: list[int], table: dict[str, int]):
        items.insert(1, 7)
        items.extend(items[:2] * 2)
        items.remove(7)
        last, copy = items.pop(), items.copy()
        del items[0]
        items.sort(reverse=True)
        copy.reverse()
        table.update({str(each): each for each in items})
        first, (a, b) = table.popitem(), items[:2]
        got = table.get("none"), table.get("none", 3), table.setdefault("new", 5), table.pop("7"), list(table.items())
        return items, copy, last, first, a + b, got, items.index(7), items.count(1), items == copy, items[::-2]

    @torch.jit.export
    def tensors(self, x: Tensor):
        y = x.clone()
        row = y[0]
        row += 1
        y[:, 1] = 5
        y[y > 4] = -1.0
        values: list[list[float]] = y.tolist()
        casts = y.to(self.dtype), y.to(x.device, torch.int32), y.to(x.device), y.sum(dtype=torch.int64)
        made = torch.tensor([[1, 2]]), torch.zeros(y.shape, dtype=torch.bool), torch.full([2], 3), torch.arange(x[1, 1])
        facts = y.dtype == torch.float32, y.device.type, y.is_cuda, y.shape, y.stride(), len(y), y.layout, y.numel()
        order = y[None, None].contiguous(memory_format=torch.channels_last).stride()
        return y, values, casts, made, facts, order, y.max(1), y.split([1, 1]), 1 - y // 2, y.sum().item(), y.T

    @torch.jit.export
    def mixed(self, x: Tensor):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return torch.mm(x, x)


class Traced(nn.Module):
    """Its trace has `_convolution`, arithmetic on sizes, a constant, and its device."""

    def __init__(self):
        super().__init__()
        self.patches, self.norm, self.out = nn.Conv2d(1, 4, 2, 2), nn.BatchNorm2d(4), nn.Linear(2, 2)
        self.tied = nn.Linear(2, 2)
        self.tied.weight = self.out.weight

    def forward(self, x):
        x = self.norm(self.patches(x.to(torch.device("cpu"), torch.float32)))
        batch, channels, height, width = x.shape
        x = x.reshape(batch, channels // 2 * height * width, 2) + torch.ones(batch, 1, 2, device=x.device)
        return self.tied(self.out(x * torch.tensor([2.0, 3.0])))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.out = nn.LSTM(2, 2), nn.Linear(2, 2)

    def forward(self, x):
        return self.out(self.lstm(x)[0])


class Static(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.conv, self.leave = quantization.QuantStub(), nn.Conv2d(1, 2, 2), quantization.DeQuantStub()

    def forward(self, x):
        return self.leave(self.conv(self.enter(x)))


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.sizes, self.act = nn.Parameter(torch.ones(2)), {"a": [2]}, nn.Identity()

    def forward(self, x):
        for size in self.sizes["a"]:
            x = x.view(size) if x.dim() else x
        return self.act(x * self.weight + torch.ones(2))


class Padded(nn.Module):
    """Without gradients its encoder takes the fast path, over a nested tensor."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 2, batch_first=True), 1)
        self.mixing = nn.Buffer(torch.eye(2).to_sparse())

    def forward(self, x, padding):
        with torch.autograd.profiler.record_function("encoding"):
            return torch.sparse.mm(self.mixing, self.encoder(x, None, padding).flatten(1))


class Forces(nn.Module):
    """Differentiates its own result, as models of molecules do."""

    log: list[int]

    def __init__(self):
        super().__init__()
        self.weight, self.log = nn.Parameter(torch.tensor([1.0, 2.0])), []

    def forward(self, x):
        self.log.append(len(x))
        return torch.autograd.grad([(x**3 * self.weight).sum()], [x], create_graph=True)[0], self.log

    @torch.jit.export
    def accumulate(self, x):
        (x * self.weight).sum().backward()
        torch.autograd.backward([self.weight.square().sum()])


class Former(nn.Module):
    def forward(self, x):
        return x / 2, x / x.flip(0), x / 2.0, torch.full([1], x.size(0)), F.gelu(x.float())


def statically_quantized():
    model = Static().eval()
    model.qconfig = quantization.get_default_qconfig("x86")
    model = quantization.prepare(model)
    model(torch.randn(4, 1, 3, 3))
    return torch.jit.freeze(torch.jit.script(quantization.convert(model)))


def traced():
    return torch.jit.trace(Traced().eval(), torch.ones(2, 1, 4, 4))


MODELS = {
    "language": lambda: torch.jit.script(Language()),
    "traced": traced,
    "frozen": lambda: torch.jit.freeze(traced()),
    "recurrent": lambda: torch.jit.script(Recurrent()),
    "dynamic": lambda: torch.jit.trace(quantization.quantize_dynamic(Recurrent()), torch.ones(3, 1, 2)),
    "static": statically_quantized,
    "padded": lambda: torch.jit.script(Padded().eval()),
    "small": lambda: torch.jit.script(Small()),
    "forces": lambda: torch.jit.script(Forces()),
    "version3": lambda: torch.jit.script(Former()),
}


def write(name):
    """Without the debug records, which hold the paths of the source files."""
    saved = zipfile.ZipFile(io.BytesIO(MODELS[name]().save_to_buffer(_extra_files={"labels.txt": "cat"})))
    with zipfile.ZipFile(FIXTURES / f"{name}.pt", "w") as fixture:
        for member in saved.namelist():
            data = b"3\n" if name == "version3" and member.endswith("/version") else saved.read(member)
            if not member.endswith(".debug_pkl") and "traced_inputs" not in member:
                fixture.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED * member.endswith(".py"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {}
    for name in MODELS:
        torch.manual_seed(0)
        write(name)
    for use, (name, function) in USES.items():
        results[use] = plain(torch, function(torch, torch.jit.load(FIXTURES / f"{name}.pt")))
    torch.save(results, FIXTURES / "scripted_results.pt")
