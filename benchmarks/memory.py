"""Measure the memory that checkpointing saves, and how much a long eager loop grows. Linux only.

Each figure is resident memory, as the kernel counts it, in a process of its own.
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

LAYERS, WIDTH, BATCH, LENGTH = 24, 128, 4, 256
SETTLED, STEPS = 100, 5000


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def activations(torch: Any, checkpointed: bool) -> list[float]:
    """How far one forward and backward pass rises above the weights, their gradients and the compiled kernels."""
    checkpoint = importlib.import_module(f"{torch.__name__}.utils.checkpoint").checkpoint
    layers = [torch.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, batch_first=True) for _ in range(LAYERS)]
    tokens = torch.randn(BATCH, LENGTH, WIDTH)

    def step() -> None:
        x = tokens
        for layer in layers:
            x = checkpoint(layer, x, use_reentrant=False) if checkpointed else layer(x)
        x.square().mean().backward()
        layers[0].linear1.weight.grad.sum().item()  # waits for the kernels

    step(), step()  # the second pass compiles the additions to `.grad`
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    step()
    return [megabytes("VmHWM") - before]


def loop(torch: Any) -> list[float]:
    """Resident memory once the loop has settled, and at its end."""
    nn = torch.nn
    model = nn.Sequential(nn.Linear(64, 256), nn.BatchNorm1d(256), nn.GELU(), nn.Dropout(0.1), nn.Linear(256, 10))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule, sizes = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS), []
    for step in range(1, STEPS + 1):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(torch.randn(64, 64)), torch.randint(10, (64,)))
        loss.backward()
        optimizer.step()
        schedule.step()
        loss.item()
        if step in (SETTLED, STEPS):
            sizes.append(megabytes("VmRSS"))
    return sizes


MEASURES = {
    "plain": lambda torch: activations(torch, checkpointed=False),
    "checkpointed": lambda torch: activations(torch, checkpointed=True),
    "loop": loop,
}


def in_own_process(library: str, measure: str) -> list[float]:
    # For the peaks, glibc must give each freed tensor back, or the first pass would pay for all the later ones.
    env = os.environ | ({} if measure == "loop" else {"MALLOC_MMAP_THRESHOLD_": "65536"})
    command = [sys.executable, __file__, "--library", library, "--measure", measure]
    return list(map(float, subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default="tshim", help="`torch` measures PyTorch, in an interpreter that has it")
    parser.add_argument("--measure", choices=MEASURES, help="take this one measure here, and print its megabytes")
    args = parser.parse_args()
    if args.measure:
        return print(*MEASURES[args.measure](importlib.import_module(args.library)))
    (plain,), (checkpointed,), (settled, last) = (in_own_process(args.library, measure) for measure in MEASURES)
    print(f"Peak activations of {LAYERS} layers: {plain:.0f} MiB, and {checkpointed:.0f} MiB with checkpointing")
    print(
        f"Eager loop: {settled:.1f} MiB at step {SETTLED}, {last:.1f} MiB at step {STEPS} ({last / settled - 1:+.1%})"
    )


if __name__ == "__main__":
    main()
