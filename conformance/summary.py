"""Counts results, and words them for the terminal."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable

from conformance import compare
from conformance.checks import ANY, MODES, Result
from conformance.store import Record


def describe_entry(results: list[Result], failures: list[Result], shown: int) -> str:
    """One line for the entry, then its first few distinct failures, the silent ones first."""
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(r.kind for r in failures).items())
    places = (
        " ".join(dict.fromkeys(r.mode for r in failures)) + "; " + " ".join(dict.fromkeys(r.dtype for r in failures))
    )
    lines = [f"FAIL {results[0].entry}: {kinds} of {len(results)} ({places})"]
    distinct: dict[tuple[str, ...], Result] = {}
    for failure in sorted(failures, key=lambda result: result.kind != compare.WRONG):
        distinct.setdefault((failure.mode, failure.dtype, failure.kind, failure.group), failure)
    for failure in list(distinct.values())[:shown]:
        lines.append(
            f"  {failure.kind} [{failure.mode} {failure.dtype} {failure.group} {failure.case_id}] {failure.detail}"
        )
        if failure.kind != compare.MISSING:
            lines.append(textwrap.indent(failure.repro, "    "))
    return "\n".join(lines)


def totals(results: list[Result]) -> list[Record]:
    """The headline figures. An entry matches only if every check of it that the row counts does."""
    rows: list[Record] = []

    def add(label: str, keep: Callable[[Result], bool]) -> None:
        if kept := [result for result in results if keep(result)]:
            rows.append({"label": label, **_count(kept)})

    dtypes = [dtype for dtype in dict.fromkeys(result.dtype for result in results) if dtype != ANY]
    for mode in ("eager", "grad"):
        for dtype in dtypes:
            add(f"OpInfo samples, {mode}, {dtype}", _only(mode=mode, group="sample", dtype=dtype))
    for mode in MODES[2:]:
        add(f"OpInfo samples, {mode}", _only(mode=mode, group="sample"))
    add("OpInfo error inputs", _only(group="error"))
    add("refused dtypes", _only(group="refusal"))
    add("generated edge cases", _only(group="edge"))
    add("written cases", _only(group="written"))
    add("everything", _only())
    return rows


def _only(**fields: str) -> Callable[[Result], bool]:
    return lambda result: all(getattr(result, field) == value for field, value in fields.items())


def _count(results: list[Result]) -> Record:
    entries = {result.entry for result in results}
    return {
        "entries": len(entries),
        "entries_matching": len(entries - {result.entry for result in results if result.kind}),
        "entries_silent": len({result.entry for result in results if result.kind in compare.SILENT}),
        "checks": len(results),
        "checks_matching": sum(not result.kind for result in results),
    }


def describe_totals(rows: Iterable[Record]) -> str:
    lines = [f"{'':36}{'entries matching':>20}{'silently off':>14}{'checks matching':>24}"]
    for row in rows:
        entries, checks = (
            f"{row[f'{n}_matching']}/{row[n]} {row[f'{n}_matching'] / row[n]:6.1%}" for n in ("entries", "checks")
        )
        lines.append(f"{row['label']:36}{entries:>20}{row['entries_silent']:>14}{checks:>24}")
    return "\n".join(lines)
