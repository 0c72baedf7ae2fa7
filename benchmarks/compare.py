"""Run each workload on tshim, eager PyTorch, `torch.compile` and hand-written JAX in turn, and print the tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import report
import startup

from tshim._execute import allocator

HERE = Path(__file__).parent


class Row(NamedTuple):
    """One workload, run one way. `figure` is the time held to eager PyTorch's, and `target` the ratio sought."""

    label: str
    workload: str
    way: str
    target: float | None = None
    by_hand: bool = False
    figure: str = "steady"


def _training(name: str, label: str, eager: float, compiled: float) -> dict[str, Row]:
    return {
        f"eager_{name}": Row(f"{label} step, eager", name, "eager", eager),
        f"compiled_{name}": Row(f"{label} step, compiled", name, "compiled", compiled, by_hand=True),
    }


ROWS = {
    "add": Row("`x + x` on 8 × 8", "add", "eager", 2),
    "index": Row("`x[3]`", "index", "eager", 1.2),
    "write_row": Row("Writing a row of a large table", "write_row", "eager", 2.5),
    "tanh": Row("`tanh` on 8 × 8", "tanh", "eager", 4),
    **_training("mlp", "MLP", 1.0, 0.8),
    **_training("gpt", "GPT", 0.95, 0.7),
    "compiled_reading": Row("GPT step, compiled, with a graph break", "gpt_reading", "compiled", 0.95),
    **_training("resnet", "ResNet", 1.1, 0.95),
    **_training("lstm", "LSTM", 1.25, 1.1),
    "many_tensors": Row("200 tiny tensors, compiled", "many_tensors", "compiled", by_hand=True),
    "new_lengths": Row("GPT at 200 new lengths", "new_lengths", "eager", 2),
    "ragged_training": Row("GPT steps on ragged batches", "ragged_training", "eager", 2),
    "growing_cache": Row("Decoding with a growing cache", "growing_cache", "eager", 1.2),
    "graphs": Row("Message passing on new graphs", "graphs", "eager", 3),
    "episodes": Row("REINFORCE episodes", "episodes", "eager", 3),
    "long_attention": Row("Attention over 4,096 tokens", "long_attention", "eager"),
    "eager_generate": Row("distilgpt2, first `generate`", "generate", "eager", 2, figure="first"),
    "compiled_generate": Row("distilgpt2 `generate`, compiled", "generate", "compiled", 0.8),
    "resnet18": Row("ResNet-18 inference, compiled", "resnet18", "compiled", 1.0),
    "distilbert": Row("DistilBERT inference, compiled", "distilbert", "compiled", 1.0),
    **{
        f"{way}_{name}": Row(f"{label}, {way}", name, way, 1.3)
        for name, label in (("scale", "Base"), ("scale_batch", "10 × batch"), ("scale_depth", "10 × depth"))
        for way in ("eager", "compiled")
    },
}
# These run only when they are named, or where there is a GPU.
LARGE = {
    "gpt2_eager": Row("GPT-2 step, eager", "gpt2", "eager", 0.8),
    "gpt2_model": Row("GPT-2 step, compiled module", "gpt2", "model", 0.85),
    "gpt2_compiled": Row("GPT-2 step, compiled", "gpt2", "compiled", 0.7),
    "gpt2_tf32_compiled": Row("GPT-2 step in TF32, compiled", "gpt2_tf32", "compiled", 0.9),
    "bert_eager": Row("BERT step, eager", "bert", "eager", 0.9),
    "bert_model": Row("BERT step, compiled module", "bert", "model", 0.7),
    "resnet50_compiled": Row("ResNet-50 step, compiled", "resnet50", "compiled", 0.6),
    "llama_eager": Row("1B Llama `generate`, eager", "llama", "eager"),
    "llama_model": Row("1B Llama `generate`, compiled", "llama", "model"),
}
EVERY = ROWS | LARGE
# Scripts that compare the two sides themselves, and print their part of the page.
SCRIPTS = ("survey", "data", "serialization", "quantized")


def run(python: list[str], workload: str, way: str, settings: dict[str, str]) -> dict[str, Any]:
    """One process, with empty compilation caches."""
    with tempfile.TemporaryDirectory() as cache:
        env = settings | {"TSHIM_CACHE_DIR": "" if way == "jax" else cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        done = subprocess.run([*python, HERE / "workloads.py", workload, way], env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{workload} ({way}) failed in {python[0]}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def measure(row: Row, torch: str, pairs: int, rivals: bool) -> dict[str, Any]:
    """Each side's medians. A ratio is the median of those between neighbouring runs."""
    tshim = [sys.executable, "-m", "tshim"]
    tuned = os.environ | allocator.as_environment()
    sides = {"tshim": (tshim, row.way, dict(os.environ)), "torch": ([torch], "eager", tuned)}
    if rivals and row.by_hand:
        sides["jax"] = tshim, "jax", tuned
    runs: dict[str, list[dict[str, Any]]] = {}
    for _ in range(pairs):
        for side, (python, way, settings) in sides.items():
            runs.setdefault(side, []).append(run(python, row.workload, way, settings))
    if rivals and row.way != "eager" and not row.workload.startswith("scale"):
        try:  # once, since it takes up to minutes to compile
            runs["inductor"] = [run([torch], row.workload, row.way, tuned)]
        except RuntimeError as error:  # it needs a C++ compiler, for one
            print(error, file=sys.stderr)
    expected, found = runs["torch"][-1], row._asdict()
    for side, each in runs.items():
        if abs(each[0]["result"] - expected["result"]) > 1e-4 + 1e-3 * abs(expected["result"]):
            sys.exit(f"{row.label}: {side} gives {each[0]['result']}, and PyTorch {expected['result']}")
        if each[0]["device"] != expected["device"]:
            sys.exit(f"{row.label}: {side} runs on {each[0]['device']}, and PyTorch on {expected['device']}")
        found[side] = {k: statistics.median(r[k] for r in each) for k in ("first", "steady", "memory") if k in expected}
        neighbours = zip(each, runs["torch"][-len(each) :], strict=True)
        found[side]["ratio"] = statistics.median(a[row.figure] / b[row.figure] for a, b in neighbours)
    return found | {"device": expected["device"]}


def _has_gpu() -> bool:
    """Asked of another process, since this one must not hold the GPU's memory."""
    return subprocess.run([sys.executable, "-c", "import tshim; exit(tshim.cuda.is_available())"]).returncode == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"default: all of {', '.join([*ROWS, *SCRIPTS])}, startup, and on a GPU {', '.join(LARGE)}",
    )
    parser.add_argument("--torch", required=True, help="an interpreter that has real PyTorch, transformers and timm")
    parser.add_argument("--pairs", type=int, default=3, help="how often to run each side")
    parser.add_argument("--no-rivals", action="store_true", help="leave out torch.compile and hand-written JAX")
    parser.add_argument("--results", type=Path, help="a file that keeps each row's figures, to add to in a later run")
    parser.add_argument(
        "--write", type=Path, metavar="PAGE", help="put the tables in this page, with a chart beside it"
    )
    args = parser.parse_args()
    if unknown := set(args.names) - {*EVERY, *SCRIPTS, "startup"}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    results = json.loads(args.results.read_text()) if args.results and args.results.exists() else {}
    for name in args.names or [*(EVERY if _has_gpu() else ROWS), *SCRIPTS, "startup"]:
        print(name, file=sys.stderr, flush=True)
        if name == "startup":
            results[name] = startup.measure()
        elif name in SCRIPTS:
            command = [sys.executable, HERE / f"{name}.py", "--torch", args.torch]
            results[name] = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
        else:
            pairs = 1 if EVERY[name].workload.startswith("scale") else args.pairs
            results[name] = measure(EVERY[name], args.torch, pairs, not args.no_rivals)
        if args.results:
            args.results.write_text(json.dumps(results, indent=1))
    rows = [results[name] for name in EVERY if name in results]
    tables = report.tables(rows, results.get("startup")) | {name: results[name] for name in SCRIPTS if name in results}
    print(*tables.values(), sep="\n\n")
    if args.write:
        report.write(args.write, tables, rows)


if __name__ == "__main__":
    main()
