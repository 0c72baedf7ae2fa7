"""Records what PyTorch's modules do with the inputs of `module_db`. This needs real PyTorch."""

import contextlib
import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.testing._internal.common_modules import module_db

from conformance import compare, encoding, store, tolerances
from conformance.modules import observe
from conformance.store import Record

# For each entry of the committed reference: how many samples it keeps at most, and how many bytes once it has two.
_SAMPLES, _BYTES = 16, 64_000


@contextlib.contextmanager
def _remembering_arguments() -> Iterator[None]:
    """Some samples take a built layer as an argument, and a replay must build it again."""
    layer = torch.nn.TransformerEncoderLayer
    original = layer.__init__

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        self.built_from = args, kwargs

    with mock.patch.object(layer, "__init__", init):
        yield


def _plain(value: Any) -> Any:
    if hasattr(value, "built_from"):
        args, kwargs = value.built_from
        named = [(key, _plain(each)) for key, each in kwargs.items()]
        return observe.OBJECT, f"nn.{type(value).__name__}", list(map(_plain, args)), named
    name = getattr(value, "__name__", "")
    if callable(value) and getattr(torch.nn.functional, name, None) is value:
        return observe.OBJECT, f"nn.functional.{name}"
    return value


def _encoded(call: Any) -> Record | None:
    if call is None:
        return None
    kwargs = {key: _plain(value) for key, value in call.kwargs.items()}
    inputs, tensors = encoding.encode_inputs(torch, list(map(_plain, call.args)), kwargs)
    return {**inputs, "leaves": [n for n, tensor in enumerate(tensors) if tensor.requires_grad]}


def _add_slack(name: str, case: Record) -> None:
    """As for operators, leave room for PyTorch's own rounding, measured against its float64 results."""
    precise, _ = observe.collect(torch, name, case, widen=True)
    if "Uninitialized" in str(case["outcome"]["weights"]):
        return  # a lazy module draws other weights in float64
    for aspect in precise.keys() & {"outputs", "gradients"}:
        for found, wide in zip(case["outcome"][aspect]["outputs"], precise[aspect]["outputs"], strict=True):
            if found["dtype"] in tolerances.TOLERANCES and "values" in found:
                slack = tolerances.slack_for(found["values"], wide["values"], found["dtype"], elementwise=False)
                found.update({} if slack is None else {"slack": slack})


def _case(name: str, sample: Any, training: bool) -> Record:
    case = {
        "description": sample.desc,
        "training": training,
        "constructor": _encoded(sample.constructor_input),
        "forward": _encoded(sample.forward_input),
    }
    case["outcome"], error = observe.collect(torch, name, case)
    if error is not None:
        case["error"] = {"raises": type(error).__name__, "message": compare.first_line(error)}
    elif case["forward"] is not None:
        _add_slack(name, case)
    return case


def _sample(name: str, sample: Any, training: bool) -> Record:
    # Fractional pooling is given float64 offsets, which PyTorch's tests convert along with the module.
    options = sample.constructor_input.kwargs
    options.update({key: value.float() for key, value in options.items() if key == "_random_samples"})
    case = _case(name, sample, training)
    if "error" in case:
        raise RuntimeError(f"PyTorch fails on a sample of {name}: {case['error']}")
    return case


def _drawn(info: Any, make: Any, training: bool, seed: int) -> list[Any]:
    for reseed in (torch.manual_seed, random.seed, np.random.seed):
        reseed(seed)
    with _remembering_arguments():
        return list(make(info, device="cpu", dtype=torch.float32, requires_grad=True, training=training))


def _thinned(cases: list[Record]) -> list[Record]:
    """Samples from all along the list, since neighbours differ in one option only."""
    count = min(len(cases), _SAMPLES)
    while True:
        kept = [cases[n] for n in np.linspace(0, len(cases) - 1, count).round().astype(int)]
        if count <= 2 or len(store.pack(kept)) <= _BYTES:
            return kept
        count -= 1


def _entry(info: Any, seed: int, sweep: bool) -> Record:
    name, modes = info.module_cls.__name__, (True, False) if info.train_and_eval_differ else (True,)
    samples = [_sample(name, s, mode) for mode in modes for s in _drawn(info, info.module_inputs_func, mode, seed)]
    errors = []
    if info.module_error_inputs_func is not None:
        errors = [
            _case(name, e.module_error_input, True) for e in _drawn(info, info.module_error_inputs_func, True, seed)
        ]
    for number, case in enumerate(itertools.chain(samples, errors)):
        case["id"] = number
    cases = [*(samples if sweep else _thinned(samples)), *errors]
    return {"name": name, "family": "nn", "cases": cases}


def record(folder: Path, patterns: list[str], seed: int, sweep: bool) -> None:
    for info in module_db:
        if store.matches(info.module_cls.__name__, patterns):
            store.write_entry(folder, _entry(info, seed, sweep))
    store.write_manifest(folder, {"torch": torch.__version__, "seed": seed, "sweep": sweep})
