"""Time each distinct call of real models, forward and backward, on tshim and on PyTorch, and rank them by time lost.

Both interpreters need the libraries of tests/libraries/requirements.txt. Compiling is not timed.
"""

import argparse
import collections
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import report

from tshim._execute import allocator

HERE = Path(__file__).parent
# A call is a cliff past both of the first two, and a step is slow past the third.
CLIFF_RATIO, CLIFF_SECONDS, STEP_RATIO = 3, 1e-3, 1.5
_COLUMNS, _SHOWN = 4, 6

Run = dict[str, Any]


class Call(NamedTuple):
    model: str
    call: str
    uses: int
    ours: float
    theirs: float

    @property
    def lost(self) -> float:
        return self.uses * (self.ours - self.theirs)

    @property
    def is_cliff(self) -> bool:
        return self.ours > max(CLIFF_RATIO * self.theirs, CLIFF_SECONDS)


def _output(*command: str | Path, env: dict[str, str] | None = None) -> Any:
    done = subprocess.run(command, env=env, capture_output=True, text=True, cwd=HERE)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def measure(model: str, torch: str) -> tuple[Run, Run]:
    ours = _output(sys.executable, "-m", "tshim", "survey_calls.py", model)
    theirs = _output(torch, "survey_calls.py", model, env=os.environ | allocator.as_environment())
    if abs(ours["loss"] - theirs["loss"]) > (2e-2 if "bfloat16" in model else 1e-3) * abs(theirs["loss"]):
        sys.exit(f"{model}: the first loss is {ours['loss']}, and PyTorch's {theirs['loss']}")
    return ours, theirs


def ranked(runs: dict[str, tuple[Run, Run]]) -> list[Call]:
    """The calls that both sides made. Each library's Python functions hand a few over in different forms."""
    calls = [
        Call(model, call, uses, seconds, theirs["calls"][call][1])
        for model, (ours, theirs) in runs.items()
        for call, (uses, seconds) in ours["calls"].items()
        if call in theirs["calls"]
    ]
    return sorted(calls, key=lambda call: -call.lost)


def summary(runs: dict[str, tuple[Run, Run]]) -> str:
    calls, ratios = ranked(runs), sorted((ours["step"] / theirs["step"], name) for name, (ours, theirs) in runs.items())
    cells = [f"{name} {report.judged(ratio, STEP_RATIO)[0]}" for ratio, name in ratios]
    height = -(-len(cells) // _COLUMNS)
    steps = report.table(["Step"] * _COLUMNS, [[*cells[n::height], *[""] * _COLUMNS][:_COLUMNS] for n in range(height)])
    by_operator = collections.defaultdict(list)
    for call in calls:
        by_operator[call.call.split("(")[0], call.call.split()[-1]].append(call)
    rows = []
    for (name, direction), own in sorted(by_operator.items(), key=lambda item: -sum(c.lost for c in item[1]))[:_SHOWN]:
        ours, theirs = sum(c.uses * c.ours for c in own), sum(c.uses * c.theirs for c in own)
        rows.append([f"`{name}`, {direction}", report.time(ours), report.time(theirs), f"{ours / theirs:.2f}"])
    cliffs, unmatched = (
        [c for c in calls if c.is_cliff],
        sum(len(run["calls"]) for _, run in runs.values()) - len(calls),
    )
    text = (
        f"Of {len(calls):,} distinct calls, {len(cliffs)} take over {CLIFF_RATIO} times PyTorch's time and over "
        f"{CLIFF_SECONDS * 1000:g} ms. They lose {report.time(sum(c.lost for c in cliffs))} of the\n"
        f"{report.time(sum(ours['step'] for ours, _ in runs.values()))} that one step of every model takes. "
        f"{unmatched} more calls had no counterpart. These operators lose the most:"
    )
    return "\n\n".join([steps, text, report.table(["Operator", "tshim", "PyTorch", "Ratio"], rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="of those in survey_models.py; default: all")
    parser.add_argument("--torch", required=True, help="an interpreter that has real PyTorch")
    parser.add_argument("--ranking", type=Path, help="a file for every call, as tab-separated values")
    args = parser.parse_args()
    torch, runs = str(Path(args.torch).absolute()), {}
    listing = "import json, survey_models; print(json.dumps([*survey_models.MODELS]))"
    for model in args.models or _output(torch, "-c", listing):
        print(model, file=sys.stderr, flush=True)
        runs[model] = measure(model, torch)
    print(summary(runs))
    if args.ranking:
        lines = [("lost", "is_cliff", *Call._fields), *((call.lost, call.is_cliff, *call) for call in ranked(runs))]
        args.ranking.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
