"""Turns a run into a report: the totals, each entry's result, and the status of each ATen schema and public name."""

import importlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from conformance import checks, known, names, store
from conformance.checks import Options, Result
from conformance.store import Record

_TEMPLATE = Path(__file__).with_name("report.html")
_FAILURES_PER_ENTRY = 6
_KINDS = {
    "sparse or nested": r"sparse|nested|_csr|_csc|_bsr|_bsc|c?(row|col)_indices|coalesce|^_?(indices|values)(_copy)?$"
    r"|^(hspmm|smm|sspaddmm)$|to_dense|dense_dim|to_padded",
    "quantized": r"quantize|^q_|qscheme|qparams|int_repr|fbgemm",
    "backend": r"cudnn|miopen|mkldnn|mps|vulkan|nnpack|overrideable",
    "backward": r"backward|_jvp",
    "private": r"^_(?!_)",
    "public": "",
}


def build(
    results: list[Result],
    totals: list[Record],
    paths: Mapping[str, Path],
    options: Options,
    excuses: known.Known,
    setups: list[str],
) -> Record:
    """`setups` describes the software and machines that the results came from."""
    by_entry: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_entry[result.entry].append(result)
    entries, evidence, too_large = [], [], {}
    for name, found in sorted(by_entry.items()):
        entry = store.read_entry(paths[name])
        entries.append(_entry_row(entry, found, excuses))
        entered = {(check.mode, check.id): check.case["schemas"] for check in checks.plan(entry, options)}
        evidence += [(result, entered[result.mode, result.id]) for result in found]
        if entry["too_large"]:
            too_large[name] = entry["too_large"]
    run = {key: str(value) if isinstance(value, Path) else value for key, value in vars(options).items()}
    return {
        "reference": {**store.read_manifest(options.reference), "samples_too_large": too_large},
        "run": {**run, "reference": options.reference.name, "setups": setups},
        "totals": totals,
        "entries": entries,
        "schemas": schema_rows(evidence),
        "names": names.rows(),
    }


def _entry_row(entry: Record, results: list[Result], excuses: known.Known) -> Record:
    failures: dict[known.Key, list[Result]] = defaultdict(list)
    for result in results:
        if result.kind:
            failures[known.key_of(result)].append(result)
    return {
        "name": entry["name"],
        "family": entry["family"],
        "status": "differs" if failures else "matches",
        "checks": len(results),
        "failed": sum(map(len, failures.values())),
        "failures": [
            {
                **dict(zip(("mode", "dtype", "kind"), key[1:], strict=True)),
                "count": len(found),
                "detail": found[0].detail,
                "known": key in excuses,
                "cause": excuses[key].cause if key in excuses else "",
                "repro": found[0].repro if position < _FAILURES_PER_ENTRY else None,
            }
            for position, (key, found) in enumerate(failures.items())
        ],
    }


def schema_rows(evidence: Iterable[tuple[Result, list[str]]]) -> list[Record]:
    """Each schema takes the results of the checks whose calls enter it in PyTorch.

    A call that enters several counts only for a schema that no call enters alone, so that a composite's failure is
    not blamed on each of its parts.
    """
    alone: dict[str, list[Result]] = defaultdict(list)
    among: dict[str, list[Result]] = defaultdict(list)
    for result, entered in evidence:
        for name in entered:
            (alone if len(entered) == 1 else among)[name].append(result)
    # The recorder imports this module where there is no tshim.
    tensor = importlib.import_module("tshim").Tensor
    rows = []
    for schema in importlib.import_module("tshim._registry.table").entries():
        found = alone[schema.name] or among[schema.name]
        failed = sum(bool(result.kind) for result in found)
        tested = "differs" if failed else "matches" if found else "untested"
        member = vars(tensor).get(schema.base)
        by_hand = member is not None and not hasattr(member, "overloads") and not schema.overload
        rows.append(
            {
                "name": schema.name,
                "schema": schema.text,
                "kind": kind_of(schema.base),
                "status": tested if schema.implemented or by_hand else "not implemented",
                "checks": len(found),
                "failed": failed,
                "entries": sorted({result.entry for result in found}),
            }
        )
    return sorted(rows, key=lambda row: (row["kind"] != "public", row["name"].lstrip("_")))


def kind_of(base: str) -> str:
    return next(kind for kind, pattern in _KINDS.items() if re.search(pattern, base))


def write(folder: Path, report: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.json").write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    # An error message could otherwise close the script element that holds the data.
    data = json.dumps(report, separators=(",", ":")).replace("<", "\\u003c")
    page = _TEMPLATE.read_text(encoding="utf-8").replace("__REPORT__", data)
    (folder / "report.html").write_text(page, encoding="utf-8")


def describe_schemas(report: Record) -> str:
    counts = Counter(row["status"] for row in report["schemas"])
    return f"{len(report['schemas'])} schemas: " + ", ".join(f"{n} {status}" for status, n in counts.most_common())
