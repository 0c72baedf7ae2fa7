"""Runs a module's recorded cases, and judges each aspect by the rules for operators."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from conformance import compare
from conformance.modules import observe
from conformance.store import Record

ERRORS = "errors"
ROWS = (*observe.ASPECTS, ERRORS)


class Result(NamedTuple):
    module: str
    case: str
    aspect: str
    kind: str = ""  # one of `compare.KINDS`, or empty for a match
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.module} {self.case}, {self.aspect}: {self.kind}: {self.detail}"


def in_slice(entry: Record) -> list[Record]:
    """The first sample that has numbers to compare, and every case that PyTorch refuses."""

    def is_telling(case: Record) -> bool:
        return "error" not in case and all(0 not in each["shape"] for each in case["outcome"]["outputs"]["outputs"])

    return [next(filter(is_telling, entry["cases"])), *(case for case in entry["cases"] if "error" in case)]


def _judge(name: str, aspect: str, case: Record, found: Record, error: Exception | None) -> None:
    if aspect == ERRORS and error is None:
        raise compare.Mismatch(compare.ACCEPTED, "PyTorch raises {raises}: {message}".format(**case["error"]))
    if aspect not in found and error is not None:
        compare.judge_error(error, case["error"] if aspect == ERRORS else {})
        return
    expected = {"outcome": case["outcome"][aspect], "inputs": {"tensors": []}}
    # PyTorch promises nothing about the strides of what `autograd.grad` returns.
    compare.judge({"name": name, "elementwise": False}, expected, "eager", found[aspect], strides=aspect != "gradients")


def replay(torch: Any, name: str, case: Record, device: str = "cpu") -> Iterator[Result]:
    """One result for each aspect that PyTorch got to, and one for its error if it raised."""
    found, error = observe.collect(torch, name, case, device)
    label = f"#{case['id']} {case['description']}".strip()
    for aspect in (*case["outcome"], *([ERRORS] if "error" in case else [])):
        try:
            _judge(name, aspect, case, found, error)
        except compare.Mismatch as mismatch:
            yield Result(name, label, aspect, mismatch.kind, str(mismatch))
        else:
            yield Result(name, label, aspect)


def describe_totals(results: list[Result]) -> str:
    def row(label: str, own: list[Result]) -> str:
        shares = []
        for key in (lambda result: result.module, lambda result: (result.module, result.case)):
            count = len(set(map(key, own)))
            shares.append(f"{count - len({key(result) for result in own if result.kind})}/{count}")
        return f"{label:<10}{shares[0]:>10}{shares[1]:>12}"

    rows = [row(aspect, [result for result in results if result.aspect == aspect]) for aspect in ROWS]
    return "\n".join([f"{'matching':<10}{'modules':>10}{'cases':>12}", *rows, row("all", results)])
