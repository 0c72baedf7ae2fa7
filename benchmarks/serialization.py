"""Save and load a checkpoint on tshim and on PyTorch, alternately, and print the ratios of time and peak memory."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TENSORS = 64


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(action: str, path: Path, megabytes: float) -> dict[str, float]:
    """One save or load in this process, after a tiny one of each. The peak is what the process grew by."""
    import torch

    torch.save(torch.ones(1), path.with_suffix(".small"))
    torch.load(path.with_suffix(".small"))
    if action == "save":
        block = torch.rand(max(int(megabytes * 2**20) // (4 * 256 * TENSORS), 1), 256)
        state = {f"layer{n}.weight": block + n for n in range(TENSORS)}
        for tensor in state.values():
            tensor[-1, -1].item()  # waits for the values
        path.unlink(missing_ok=True)
    before, start = peak_bytes(), time.perf_counter()
    if action == "save":
        torch.save(state, path)
    else:
        state = torch.load(path)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "peak": (peak_bytes() - before) / path.stat().st_size}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    side = parser.add_mutually_exclusive_group(required=True)
    side.add_argument("--torch", help="an interpreter that has real PyTorch")
    side.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--megabytes", type=float, default=1024, help=f"the size of all {TENSORS} tensors together")
    parser.add_argument("--pairs", type=int, default=5, help="how often to run each side")
    parser.add_argument("--folder", help="where to write; default: the temporary folder")
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.measure[0], Path(args.measure[1]), args.megabytes)))
        return
    from tshim._execute import allocator

    runs: dict[str, tuple[list[dict[str, float]], ...]] = {"save": ([], []), "load": ([], [])}
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        for _ in range(args.pairs):
            for side_number, python in enumerate(([sys.executable, "-m", "tshim"], [args.torch])):
                for action, sides in runs.items():
                    options = ["--measure", action, f"{folder}/checkpoint.pt", "--megabytes", str(args.megabytes)]
                    env = None if "tshim" in python else os.environ | allocator.as_environment()
                    output = subprocess.check_output([*python, __file__, *options], env=env)
                    sides[side_number].append(json.loads(output))
    print(f"| {args.megabytes:,g} MiB | tshim | PyTorch | Ratio | tshim's peak / file | PyTorch's peak / file |")
    print("|---|--:|--:|--:|--:|--:|")
    for action, sides in runs.items():
        ratio = statistics.median(ours["seconds"] / theirs["seconds"] for ours, theirs in zip(*sides, strict=True))
        times = " | ".join(f"{statistics.median(run['seconds'] for run in side):.3f} s" for side in sides)
        peaks = " | ".join(f"{max(run['peak'] for run in side):.2f}" for side in sides)
        print(f"| {action} | {times} | {ratio:.2f} | {peaks} |")


if __name__ == "__main__":
    main()
