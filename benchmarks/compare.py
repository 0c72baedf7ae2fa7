"""Time each workload on tshim and on eager PyTorch, alternately, and print a table of the ratios."""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

WORKLOADS = str(Path(__file__).with_name("workloads.py"))


def output(*command: str) -> str:
    no_disk_cache = os.environ | {"TSHIM_CACHE_DIR": ""}
    return subprocess.run(command, env=no_disk_cache, stdout=subprocess.PIPE, text=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--torch", required=True, help="an interpreter that has real PyTorch")
    parser.add_argument("--pairs", type=int, default=3, help="how often to run each side")
    args = parser.parse_args()
    print("| Workload | tshim | Eager PyTorch | Ratio |\n|---|--:|--:|--:|")
    for name in args.names or output(args.torch, WORKLOADS).split():
        ours, theirs = [], []
        for _ in range(args.pairs):
            ours.append(float(output(sys.executable, "-m", "tshim", WORKLOADS, name)) * 1e6)
            theirs.append(float(output(args.torch, WORKLOADS, name.replace("compiled_", "eager_"))) * 1e6)
        ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
        times = " | ".join(f"{statistics.median(side):,.1f} µs" for side in (ours, theirs))
        print(f"| {name} | {times} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
