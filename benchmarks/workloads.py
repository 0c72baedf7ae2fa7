"""Workloads in plain PyTorch. `workloads.py NAME` prints the seconds that one unit of that work takes."""

import runpy
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import nn

EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "gpt.py"))


def seconds(unit: Callable[[], object], batch: int, rounds: int) -> float:
    """The median over rounds, after three to warm up. Reading the last result waits for the work."""
    samples = []
    for _ in range(3 + rounds):
        start = time.perf_counter()
        for _ in range(batch):
            result = unit()
        result.flatten()[0].item()
        samples.append((time.perf_counter() - start) / batch)
    return statistics.median(samples[3:])


def operator(action: Callable[[torch.Tensor], torch.Tensor]) -> float:
    return seconds(partial(action, torch.randn(8, 8)), batch=1000, rounds=15)


def write_row() -> float:
    table, row = torch.zeros(16000, 256), torch.ones(256)

    def write() -> torch.Tensor:
        table[700] = row
        return table

    return seconds(write, batch=1000, rounds=15)


def mlp() -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    return model, torch.randn(64, 784), torch.randint(10, (64,))


def gpt() -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    return EXAMPLE["GPT"](65, context=64, width=128, depth=4), torch.randint(65, (16, 64)), torch.randint(65, (16, 64))


def training(problem: Callable[[], tuple[nn.Module, torch.Tensor, torch.Tensor]], compiled: bool) -> float:
    model, inputs, targets = problem()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    last = list(model.parameters())[-1]

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs).flatten(0, -2), targets.flatten()).backward()
        optimizer.step()
        return last.detach()

    return seconds(torch.compile(step, fullgraph=True) if compiled else step, batch=1, rounds=30)


@torch.no_grad()
def new_lengths() -> float:
    """A forward pass at a sequence length that has not been seen before. Compiling is part of the time."""
    model = EXAMPLE["GPT"](1000, context=256, width=256, depth=4)
    start, lengths = time.perf_counter(), range(16, 216)
    for length in lengths:
        model(torch.randint(1000, (2, length)))[0, -1, 0].item()
    return (time.perf_counter() - start) / len(lengths)


WORKLOADS = {
    "add": partial(operator, lambda x: x + x),
    "index": partial(operator, lambda x: x[3]),
    "tanh": partial(operator, torch.tanh),
    "write_row": write_row,
    **{f"eager_{problem.__name__}": partial(training, problem, False) for problem in (mlp, gpt)},
    **{f"compiled_{problem.__name__}": partial(training, problem, True) for problem in (mlp, gpt)},
    "new_lengths": new_lengths,
}

if __name__ == "__main__":
    print(WORKLOADS[sys.argv[1]]() if sys.argv[1:] else " ".join(WORKLOADS))
