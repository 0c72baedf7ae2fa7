"""Writes each model's files, and what PyTorch computes once it has loaded them."""

from pathlib import Path
from typing import Any

import torch

from conformance.foreign import results
from conformance.foreign.catalog import MODELS, Model

# A model is saved with the first batch size, and is run with both.
BATCHES = 2, 3


def _built(spec: Model) -> Any:
    model = spec.build().eval()
    with torch.no_grad():
        for tensor in (*model.parameters(), *model.buffers()):
            if tensor.is_floating_point() and tensor.abs().max() < 1e-3:  # zeros would hide what comes before them
                tensor.uniform_(-0.5, 0.5)
    return model


def _write(spec: Model, model: Any, example: tuple[Any, ...], path: Path) -> None:
    if path.suffix == ".pt2":
        shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in example)
        torch.export.save(torch.export.export(model, example, dynamic_shapes=shapes), path)
    elif spec.how == "trace":
        torch.jit.trace(model, example, check_trace=False).save(path)
    else:
        scripted = torch.jit.script(model)
        (torch.jit.freeze(scripted) if spec.how == "freeze" else scripted).save(path)


def save(folder: Path, name: str, suffix: str) -> None:
    torch.manual_seed(0)
    spec, path = MODELS[name], folder / f"{name}{suffix}"
    model, calls = _built(spec), [spec.inputs(batch) for batch in BATCHES]
    _write(spec, model, calls[0], path)
    torch.save({"calls": calls, **results.observe(torch, results.load(torch, path), calls)}, f"{path}.results")
