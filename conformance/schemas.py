"""Accounts for each ATen schema: the few checks that cover them all, and the status that a run gives each.

A result counts for a schema only if the replay was seen to enter that very overload. What PyTorch entered when the case
was recorded serves only to choose the checks.
"""

import functools
import importlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from conformance import checks, known, store
from conformance.checks import Result
from conformance.store import Record

MODES = ("eager", *checks.RESPELLED)
MATCHES, PARTLY, TWIN, DIFFERS, UNCHECKED, EXCLUDED, ABSENT = STATUSES = (
    "matches",
    "partly matches",
    "matches its twin",
    "differs",
    "not checked",
    "excluded",
    "not implemented",
)
_KINDS = {
    "sparse or nested": r"sparse|nested|_csr|_csc|_bsr|_bsc|c?(row|col)_indices|coalesce|^_?(indices|values)(_copy)?$"
    r"|^(hspmm|smm|sspaddmm)$|to_dense|dense_dim|to_padded",
    "quantized": r"quantize|^q_|qscheme|qparams|int_repr|fbgemm",
    "backend": r"cudnn|miopen|mkldnn|mps|vulkan|nnpack|overrideable",
    "backward": r"backward|_jvp",
    "private": r"^_(?!_)",
    "public": "",
}


class Witness(NamedTuple):
    """A check that should enter a schema. The least is the best."""

    known_to_fail: bool
    twin: bool
    # Whether the call leaves the choice of overload to the library, and how many it enters in PyTorch.
    unnamed: bool
    entered: int
    trivial: bool
    check: tuple[str, str, str]  # entry, mode, id


@functools.cache
def _table() -> dict[str, Any]:
    # The recorder imports this module where there is no tshim.
    return {entry.name: entry for entry in importlib.import_module("tshim._registry.table").entries()}


def overload_named(call: str) -> str:
    return call.removeprefix("ops.aten.").removesuffix(".default")


def named_by(case: Record) -> set[str]:
    """The overloads that the case calls through `torch.ops.aten`."""

    def made(node: Any) -> Iterator[str]:
        if isinstance(node, dict) and "made" in node:
            yield node["made"][0]
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            yield from made(child)

    found = [case["call"], *made([case["inputs"]["args"], case["inputs"]["kwargs"]])]
    names = {overload_named(call): call for call in found if call.startswith("ops.aten.")}
    # Without an overload's name, the arguments choose one.
    return {name for name, call in names.items() if call.count(".") == 3 or name in case["schemas"]}


def witnesses(paths: Iterable[Path], excuses: known.Known) -> dict[str, Witness]:
    """The best check for each schema that has one."""
    failing = {key[:3] for key in excuses}
    best: dict[str, Witness] = {}
    for entry in map(store.read_entry, paths):
        for check in (check for case in entry["cases"] for check in checks.checks_of(case)):
            case = check.case
            if check.mode not in MODES or "raises" in case["outcome"]:
                continue
            named, key = named_by(case), (entry["name"], check.mode)
            trivial = any(0 in output["shape"] for output in case["outcome"]["outputs"])
            for name in {*named, *case["schemas"]} & _table().keys():
                facts = (*key, case["dtype"]) in failing, bool(case.get("twin")), name not in named
                witness = Witness(*facts, len(case["schemas"]), trivial, (*key, check.id))
                best[name] = min(best.get(name, witness), witness)
    return best


def covering(paths: Iterable[Path], excuses: known.Known) -> frozenset[tuple[str, str, str]]:
    """The best check for each schema, and the known failures, lest a schema that has one look sound."""
    paths = list(paths)
    names = {store.entry_name(path) for path in paths}
    listed = {(entry, mode, excuse.check_id) for (entry, mode, _, _), excuse in excuses.items() if entry in names}
    return frozenset({*listed, *(witness.check for witness in witnesses(paths, excuses).values())})


def rows(results: Iterable[Result]) -> list[Record]:
    """A result counts for a schema that it entered among others only if none entered that schema alone.

    That way a composite's failure is not blamed on each of its parts.
    """
    alone: dict[str, list[Result]] = defaultdict(list)
    among: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        for name in result.entered:
            (alone if len(result.entered) == 1 else among)[name].append(result)
    found = [_row(schema, alone[name] or among[name]) for name, schema in _table().items()]
    return sorted(found, key=lambda row: (row["kind"] != "public", row["name"].lstrip("_")))


def _row(schema: Any, results: list[Result]) -> Record:
    # To raise the right error shows nothing of what the operator computes.
    passed = [result for result in results if not result.kind and result.mode != "errors"]
    failed = sum(bool(result.kind) for result in results)
    if not schema.implemented:
        status = EXCLUDED if schema.excluded or (schema.origin and schema.origin.excluded) else ABSENT
    elif not passed:
        status = DIFFERS if failed else UNCHECKED
    else:
        status = TWIN if all(result.twin for result in passed) else PARTLY if failed else MATCHES
    return {
        "name": schema.name,
        "schema": schema.text,
        "kind": next(kind for kind, pattern in _KINDS.items() if re.search(pattern, schema.base)),
        "status": status,
        "checks": len(results),
        "failed": failed,
        "entries": sorted({result.entry for result in results}),
    }


def describe(found: list[Record], listed: bool = False) -> str:
    """The count by status. `listed` also names the schemas that have no passing check."""
    counts: Mapping[str, int] = Counter(row["status"] for row in found)
    lines = [f"{status:18}{counts[status]:6}{counts[status] / len(found):8.1%}" for status in STATUSES]
    passing = counts[MATCHES] + counts[PARTLY] + counts[TWIN]
    lines.append(f"{passing} of {len(found)} schemas ({passing / len(found):.1%}) have a passing check")
    names = {s: [row["name"] for row in found if row["status"] == s] for s in (DIFFERS, UNCHECKED, ABSENT) if listed}
    return "\n".join([*(f"{status}: {' '.join(each)}" for status, each in names.items() if each), *lines])
