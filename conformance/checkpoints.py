"""Sends checkpoints from tshim to PyTorch and back, and from PyTorch to tshim, and checks that nothing changes.

python -m conformance.checkpoints --torch PYTHON [case ...]

PyTorch runs only in a subprocess of the given interpreter. Loaded objects must be equal bit for bit. Modules and
optimizers are then also run, and those results must be close.
"""

import argparse
import importlib
import json
import math
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

FORMATS = {"zip": True, "legacy": False}
DTYPES = (
    "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128 uint16 uint32 uint64 "
    "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
).split()
# PyTorch cannot read its own files of the older format if they hold these.
ZIP_ONLY = {"newer_dtypes", "generator"}


class Case(NamedTuple):
    make: Callable[[Any], Any]
    # What to do with the loaded object. A case that has this is loaded with `weights_only=False`.
    use: Callable[[Any, Any], Any] | None = None


def _ramp(torch: Any, *shape: int) -> Any:
    return torch.tensor([(n * 7 % 11 - 5) / 4 for n in range(math.prod(shape))]).reshape(shape)


def _of_dtypes(names: list[str], torch: Any) -> Any:
    return {name: torch.tensor([[0.5, 1, 2], [4, 8, 64]]).to(getattr(torch, name)) for name in names}


def _views(torch: Any) -> Any:
    base, z, empty = _ramp(torch, 4, 6), torch.tensor([1 + 2j, 3 - 4j]), torch.empty(0)
    views = base[1], base, base.t(), base[1:, ::2], base[0, 0], base[:, :1].expand(4, 3), base.unfold(1, 3, 1), base[4:]
    image = _ramp(torch, 1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    return [*views, base, z.conj(), torch._neg_view(base), image, empty, empty.view(torch.int32), torch.tensor(3)]


def _parameters(torch: Any) -> Any:
    weight, noted, plain = torch.nn.Parameter(_ramp(torch, 2, 2)), torch.nn.Parameter(torch.ones(2)), torch.ones(1)
    noted.note, plain.note = "kept", [1, None]
    frozen = torch.nn.Parameter(torch.tensor([1, 2]), requires_grad=False)
    return [weight, weight, weight.detach()[1], noted, plain, frozen, torch.ones(2, requires_grad=True)]


def _values(torch: Any) -> Any:
    python = [None, True, 2**70, -0.0, "é", b"\0\xff", bytearray(b"ab"), 1 + 2j, {1}, Counter("aab"), {(1, "a"): ()}]
    own = [torch.bfloat16, torch.device("cuda:1"), torch.Size([2, 3]), torch.strided, torch.Tensor]
    return OrderedDict(python=python, own=own, meta=torch.empty(2, 3, device="meta").t(), rng=torch.get_rng_state())


def _network(torch: Any) -> Any:
    nn = torch.nn
    layers = nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.0)
    return nn.Sequential(*layers, nn.Linear(3, 2), nn.LayerNorm(2), nn.GELU())


def _step(torch: Any, optimizer: Any) -> Any:
    parameters = optimizer.param_groups[0]["params"]
    for parameter in parameters:
        parameter.grad = _ramp(torch, *parameter.shape)
    optimizer.step()
    return parameters


def _optimizer(name: str, options: dict[str, Any], torch: Any) -> Any:
    optimizer = getattr(torch.optim, name)([torch.nn.Parameter(_ramp(torch, 2, 3))], lr=0.1, **options)
    _step(torch, optimizer)
    return optimizer


def _schedule(torch: Any, scheduler: Any) -> Any:
    _step(torch, scheduler.optimizer)
    scheduler.step()
    return _step(torch, scheduler.optimizer)


def _forward(*shape: int) -> Callable[[Any, Any], Any]:
    return lambda torch, module: module(_ramp(torch, *shape))


def _encoder(activation: str, torch: Any) -> Any:
    layer = torch.nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, activation=activation, batch_first=True)
    return torch.nn.TransformerEncoder(layer, 2)


def _containers(torch: Any) -> Any:
    nn = torch.nn
    members = {"list": nn.ModuleList([nn.Embedding(3, 2), nn.Linear(2, 3)]), "loss": nn.CrossEntropyLoss()}
    members["list"][1].weight = members["list"][0].weight
    return nn.ModuleDict({**members, "extra": nn.ParameterDict({"a": nn.Parameter(torch.ones(2))})})


def _use_containers(torch: Any, model: Any) -> Any:
    ids = torch.tensor([0, 2])
    return model["loss"](model["list"][1](model["list"][0](ids) * model["extra"]["a"]), ids)


def _functions(torch: Any) -> Any:
    functional = torch.nn.functional
    return [torch.tanh, functional.relu, functional.gelu, functional.softplus, torch.linalg.norm, torch.Tensor.abs]


_OPTIMIZERS: dict[str, dict[str, Any]] = {"AdamW": {}, "RMSprop": {}, "Adagrad": {}}
_OPTIMIZERS |= {"SGD": {"momentum": 0.9}, "Adam": {"amsgrad": True}}
CASES = {
    "dtypes": Case(partial(_of_dtypes, DTYPES[:12])),
    "newer_dtypes": Case(partial(_of_dtypes, DTYPES[12:])),
    "views": Case(_views),
    "parameters": Case(_parameters),
    "values": Case(_values),
    "state_dicts": Case(lambda torch: [_network(torch).state_dict(), _optimizer("Adam", {}, torch).state_dict()]),
    "network": Case(_network, _forward(2, 2, 3, 3)),
    "containers": Case(_containers, _use_containers),
    "lstm": Case(lambda torch: torch.nn.LSTM(3, 2, 2, bidirectional=True), _forward(2, 1, 3)),
    **{f"encoder_{name}": Case(partial(_encoder, name), _forward(1, 3, 4)) for name in ("relu", "gelu")},
    "lazy": Case(lambda torch: torch.nn.LazyBatchNorm1d(), _forward(4, 3)),
    "weight_norm": Case(lambda torch: torch.nn.utils.weight_norm(torch.nn.Linear(3, 2)), _forward(1, 3)),
    **{name: Case(partial(_optimizer, name, options), _step) for name, options in _OPTIMIZERS.items()},
    "scheduler": Case(lambda torch: torch.optim.lr_scheduler.StepLR(_optimizer("SGD", {}, torch), 1), _schedule),
    "functions": Case(_functions, lambda torch, functions: [each(_ramp(torch, 3)) for each in functions]),
    "named_result": Case(lambda torch: _ramp(torch, 2, 3).max(1), lambda torch, result: result.values),
    "generator": Case(lambda torch: torch.Generator().manual_seed(3), lambda torch, g: torch.rand(3, generator=g)),
}


def describe(torch: Any, value: Any, seen: dict[Any, int] | None = None) -> Any:
    """All that a checkpoint must keep of `value`, as JSON data. Tensors and storages are numbered as they are met."""
    seen = {} if seen is None else seen
    inner = partial(describe, torch, seen=seen)
    kind = type(value).__name__
    if isinstance(value, torch.nn.parameter.UninitializedTensorMixin):
        return kind
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage()
        memory = None if value.is_meta else bytes(storage.tolist()).hex()
        # An empty storage is the same as any other.
        identity = [seen.setdefault(key, len(seen)) for key in (id(value), storage.nbytes() and storage._cdata)]
        geometry = [list(value.shape), list(value.stride()), value.storage_offset(), value.is_conj(), value.is_neg()]
        return [kind, str(value.dtype), geometry, value.requires_grad, identity, memory, inner(vars(value))]
    if isinstance(value, torch.nn.Module):
        return [repr(value), value.training, inner(value.state_dict(keep_vars=True))]
    if isinstance(value, torch.optim.Optimizer):
        return [kind, inner(value.param_groups), inner(value.state_dict()["state"])]
    if isinstance(value, torch.optim.lr_scheduler.LRScheduler):
        return [kind, inner(value.state_dict()), inner(value.optimizer)]
    if isinstance(value, torch.Generator):
        return [kind, value.get_state().tolist()]
    if isinstance(value, dict):
        return [kind, [[repr(k), inner(item)] for k, item in value.items()], repr(getattr(value, "_metadata", None))]
    if isinstance(value, (list, tuple)):
        return [kind, [inner(item) for item in value]]
    return "function" if callable(value) and not isinstance(value, type) else repr(value)


def _numbers(value: Any) -> list[float]:
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in _numbers(item)]
    return list(value.detach().reshape(-1).tolist())


def _observe(torch: Any, name: str, value: Any, copy_to: Path, zipped: bool) -> dict[str, Any]:
    torch.save(value, copy_to, _use_new_zipfile_serialization=zipped)
    description, use = describe(torch, value), CASES[name].use
    return {"description": description, "results": _numbers(use(torch, value)) if use else []}


def _stage(library: str, source: str | None, target: str, folder: Path, names: list[str]) -> dict[str, Any]:
    """Load each case from the files of `source`, or make it if that is None. Observe it, and save it as `target`."""
    torch, observed = importlib.import_module(library), {}
    for name in names:
        for form, zipped in FORMATS.items():
            if name in ZIP_ONLY and not zipped:
                continue
            torch.manual_seed(0)
            try:
                if source is None:
                    value = CASES[name].make(torch)
                else:
                    value = torch.load(folder / f"{name}.{form}.{source}", weights_only=CASES[name].use is None)
                found = _observe(torch, name, value, folder / f"{name}.{form}.{target}", zipped)
            except Exception as error:
                found = {"error": f"{type(error).__name__}: {error}"}
            observed[f"{name} ({form})"] = found
    return observed


def difference(before: dict[str, Any], after: dict[str, Any]) -> str | None:
    """How the second observation of a case departs from the first, if it does."""
    if error := before.get("error") or after.get("error"):
        return str(error)
    first, second = json.dumps(before["description"]), json.dumps(after["description"])
    if first != second:
        at = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
        return f"{first[max(at - 60, 0) : at + 60]} became {second[max(at - 60, 0) : at + 60]}"
    pairs = zip(before["results"], after["results"], strict=False)
    close = all(math.isclose(a, b, rel_tol=2e-5, abs_tol=1e-5) for a, b in pairs)
    return None if close and len(before["results"]) == len(after["results"]) else "running it gives other results"


def exchange(interpreter: str, library: str, folder: Path, names: list[str]) -> dict[str, str | None]:
    """The outcome of every check, None for a pass. `interpreter` plays the other side, with `library`."""
    sent = _stage("tshim", None, "sent", folder, names)
    subprocess.run([interpreter, "-P", __file__, "--other_side", library, str(folder), *names], check=True)
    received, made = json.loads((folder / "other_side.json").read_text())
    routes = {
        "tshim -> PyTorch": (sent, received),
        "tshim -> PyTorch -> tshim": (sent, _stage("tshim", "returned", "unused", folder, names)),
        "PyTorch -> tshim": (made, _stage("tshim", "made", "unused", folder, names)),
    }
    return {f"{route}: {case}": difference(a[case], b[case]) for route, (a, b) in routes.items() for case in sent}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    side = parser.add_mutually_exclusive_group(required=True)
    side.add_argument("--torch", metavar="PYTHON", help="an interpreter that has real PyTorch")
    side.add_argument("--other_side", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("cases", nargs="*", help=f"default: {' '.join(CASES)}")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)!r}")
    warnings.simplefilter("ignore")
    if args.other_side:
        library, folder = args.other_side[0], Path(args.other_side[1])
        stages = [_stage(library, old, new, folder, args.cases) for old, new in (("sent", "returned"), (None, "made"))]
        (folder / "other_side.json").write_text(json.dumps(stages))
        return 0
    with tempfile.TemporaryDirectory() as temporary:
        outcomes = exchange(args.torch, "torch", Path(temporary), args.cases or list(CASES))
    failures = {check: outcome for check, outcome in outcomes.items() if outcome}
    for check, outcome in failures.items():
        print(f"FAIL {check}\n     {outcome[:400]}")
    print(f"{len(outcomes) - len(failures)} passed, {len(failures)} failed")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
