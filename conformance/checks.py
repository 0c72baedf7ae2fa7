"""Chooses which checks of an entry to run, and runs one. A check is one case in one mode."""

import contextlib
import dataclasses
import traceback
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from conformance import compare, lowering, observe, placement, probes, repro, store
from conformance.families import DIRECT, TOPICS, family_of
from conformance.store import Record

MODES = ("eager", "grad", "compile", "inplace", "out", "method", "meta", "errors")
RESPELLED = ("inplace", "out", "method")
# OpInfo's samples and error inputs, dtypes that PyTorch refuses, generated edge cases, cases written one by one,
# and those of `recording/topics`.
GROUPS = ("sample", "error", "refusal", "edge", "written", "topic")
DTYPES = ("float32", "float64", "int64", "bool", "bfloat16", "float16", "complex64")
# The dtype label of a case that belongs to no one dtype, which every dtype filter keeps.
ANY = "any"
# A check's scope is the smallest body of checks that holds it: one of these, or a sweep, such as `seed7`.
SLICE, COMMITTED = "slice", "committed"
# The slice can afford one in this many of a topic's entries, and fewer of those that repeat others' kernels.
_TOPIC_STEP, _DIRECT_STEP = 2, 8

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Options:
    reference: Path = store.COMMITTED
    sweep_seed: int | None = None
    library: str = "tshim"
    device: str = "cpu"
    modes: Sequence[str] = MODES
    dtypes: Sequence[str] = ()
    groups: Sequence[str] = GROUPS
    case_ids: Sequence[str] = ()
    max_samples: int = 0
    max_failures: int = 0
    slice_only: bool = False
    strides: bool = True
    tracebacks: bool = False
    # The entry, mode and id of the only checks to run. Empty for no such filter.
    only: frozenset[tuple[str, str, str]] = frozenset()
    # Whether to note the overloads that each check enters, which is slower.
    attribute: bool = False
    buckets: bool = False
    # Whether to lower each program for the platform that the device stands for.
    lower: bool = False


class Check(NamedTuple):
    mode: str
    case: Record
    scope: str = COMMITTED

    @property
    def id(self) -> str:
        """Names the check within its entry and mode. A case may have several spellings in one mode."""
        return self.case["id"] + (f":{self.case['call']}" if self.mode in RESPELLED else "")


class Result(NamedTuple):
    entry: str
    mode: str
    dtype: str
    group: str
    id: str
    scope: str = COMMITTED
    kind: str = ""
    detail: str = ""
    repro: str = ""
    # Of the integers in quantized results: how many are PyTorch's, and how many there are.
    integers: tuple[int, int] = (0, 0)
    entered: tuple[str, ...] = ()
    twin: bool = False
    # Whether it draws random numbers, whose values can be compared only on the CPU.
    draws: bool = False


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` items at even steps, or all of them when it is 0."""
    if not count or len(items) <= count:
        return list(items)
    return [items[(2 * step + 1) * len(items) // (2 * count)] for step in range(count)]


def variant_of(case: Record, variant: Record) -> Record:
    """The case as a variant spells it. What the variant does not replace is inherited."""
    return {**case, **variant, "inputs": {**case["inputs"], **variant.get("inputs", {})}}


def checks_of(case: Record) -> list[Check]:
    if "raises" in case["outcome"]:
        return [Check("errors", case)]
    return [Check("eager", case), *(Check(v["mode"], variant_of(case, v)) for v in case["variants"])]


def plan(entry: Record, options: Options) -> list[Check]:
    seed = options.sweep_seed
    sliced = _slice(entry) if seed is None or options.slice_only else set()
    wanted = {name.partition(":")[0] for name in options.case_ids}
    kept: dict[tuple[str, str, str], dict[str, Check]] = {}
    for case in entry["cases"]:
        if case["group"] not in options.groups or (wanted and case["id"] not in wanted):
            continue
        if options.dtypes and case["dtype"] not in (*options.dtypes, ANY):
            continue
        if case.get("twin") and options.library == "torch":
            continue
        for check in checks_of(case):
            if options.only and (entry["name"], check.mode, check.id) not in options.only:
                continue
            quick = (case["id"], check.mode) in sliced
            if check.mode in options.modes and (quick or not options.slice_only):
                scope = (SLICE if quick else COMMITTED) if seed is None else f"seed{seed}"
                kept.setdefault((check.mode, case["dtype"], case["group"]), {})[check.id] = check._replace(scope=scope)
    chosen = []
    for (_, _, group), checks in sorted(kept.items(), key=lambda item: MODES.index(item[0][0])):
        chosen += spread(list(checks.values()), options.max_samples if group == "sample" else 0)
    return chosen


def in_slice(name: str) -> bool:
    """Whether the slice has a check of this entry. A digest of the name decides, so a new entry changes no other."""
    family = family_of(name)
    step = _DIRECT_STEP if family == DIRECT else _TOPIC_STEP if family in TOPICS else 1
    return zlib.crc32(name.encode()) % step == 0


def _slice(entry: Record) -> set[tuple[str, str]]:
    """The checks that `make test` can afford: few new shapes, since each one costs a compilation."""
    turn = zlib.crc32(entry["name"].encode())
    if entry["family"] in TOPICS:
        working = [case for case in entry["cases"] if "raises" not in case["outcome"]] or entry["cases"]
        return {(working[0]["id"], checks_of(working[0])[0].mode)} if in_slice(entry["name"]) else set()
    chosen = set()
    for case in entry["cases"]:
        if case["group"] in ("written", "error", "refusal") or case.get("typical"):
            modes = {check.mode for check in checks_of(case)}
            rotated = sorted(modes - {"eager", "grad", "errors", "meta"})
            modes -= set(rotated)
            if case.get("compiled"):
                modes.add("compile")
            if rotated and case["group"] == "sample":
                modes.add(rotated[turn % len(rotated)])
            chosen |= {(case["id"], mode) for mode in modes}
    # Some operators are entered only by an alias, or by an unusual argument.
    calls = [check for case in entry["cases"] for check in checks_of(case) if check.mode in ("eager", *RESPELLED)]
    covered: set[str] = set()
    for check in sorted(calls, key=lambda check: (check.case["id"], check.mode) not in chosen):
        if operators := {operator_of(schema) for schema in check.case["schemas"]} - covered:
            covered |= operators
            chosen.add((check.case["id"], check.mode))
    return chosen


def operator_of(schema: str) -> str:
    """`add` for `add_.Tensor`, and for each of its other overloads and variants."""
    return schema.partition(".")[0].rstrip("_")


def blank_result(entry: Record, check: Check) -> Result:
    case = check.case
    marks: Record = {"twin": "twin" in case, "draws": placement.draws(case)}
    return Result(entry["name"], check.mode, case["dtype"], case["group"], check.id, check.scope, **marks)


def failed_result(entry: Record, check: Check, options: Options, kind: str, detail: str) -> Result:
    source = repro.source(entry["name"], check.case, check.mode, options.library, options.device, options.reference)
    note = f"({check.case['note']}) " if check.case.get("note") else ""
    return blank_result(entry, check)._replace(kind=kind, detail=note + detail, repro=source)


def run_check(torch: Any, entry: Record, check: Check, options: Options) -> Result:
    with contextlib.ExitStack() as stack:
        entered = stack.enter_context(probes.watching_overloads()) if options.attribute else set()
        faults = stack.enter_context(lowering.lowering_programs(check.case)) if options.lower else []
        result = _judged(torch, entry, check, options)
    # A fault of lowering comes first, or a known wrong answer would hide it.
    if faults:
        result = failed_result(entry, check, options, faults[0].kind, str(faults[0]))
    return result._replace(entered=tuple(sorted(entered)))


def _judged(torch: Any, entry: Record, check: Check, options: Options) -> Result:
    mode, case = check.mode, placement.with_outcome_on(check.case, "meta" if check.mode == "meta" else options.device)
    trace, integers = "", (0, 0)
    try:
        try:
            found = observe.observe(torch, entry["name"], case, mode, options.device)
        except Exception as error:
            trace = "\n" + traceback.format_exc() if options.tracebacks else ""
            if isinstance(error, observe.CallRaised):
                compare.judge_error(error.error, case["outcome"])
            else:
                compare.judge_error(error, {}, " (outside the call)")
        else:
            # The reference holds draws from the CPU's stream, and an accelerator has another.
            values = options.device == "cpu" or not placement.draws(case)
            if values and not case.get("uninitialised"):
                integers = compare.count_integers(found, case["outcome"])
            compare.judge(entry, case, mode, found, values, options.strides)
            if placement.is_accelerator(options.device):
                place = torch.empty(0, device=options.device).device.type
                compare.judge_devices(found, place, placement.host_results(case))
    except compare.Mismatch as mismatch:
        return failed_result(entry, check, options, mismatch.kind, f"{mismatch}{trace}")._replace(integers=integers)
    return blank_result(entry, check)._replace(integers=integers)
