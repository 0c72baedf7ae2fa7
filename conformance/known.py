"""The list of known failures, in `known_failures.txt`.

A line excuses one kind of failure of one entry, in one mode and dtype. It names a case that shows the failure, so that
a run which leaves that case out is not mistaken for a fix.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from conformance import compare
from conformance.checks import Result

PATH = Path(__file__).parent / "known_failures.txt"
_HEADER = """\
# entry  mode  dtype  kind  case  reason
# `python -m conformance --update_known` adds and removes lines for what it ran. It keeps the reasons, so edit them.
"""

Key = tuple[str, str, str, str]


class Excuse(NamedTuple):
    case_id: str
    reason: str


def key_of(result: Result) -> Key:
    return result.entry, result.mode, result.dtype, result.kind


def read(path: Path = PATH) -> dict[Key, Excuse]:
    known = {}
    for number, line in enumerate(path.read_text().splitlines() if path.exists() else [], 1):
        if line.strip() and not line.startswith("#"):
            fields = line.split(maxsplit=5)
            if len(fields) < 6 or fields[3] not in compare.KINDS:
                raise ValueError(f"{path}:{number}: a line is an entry, mode, dtype, kind, case and reason")
            known[fields[0], fields[1], fields[2], fields[3]] = Excuse(fields[4], fields[5])
    return known


def write(known: dict[Key, Excuse], path: Path = PATH) -> None:
    path.write_text(_HEADER + "".join("  ".join([*key, *excuse]) + "\n" for key, excuse in sorted(known.items())))


def unexpected_failures(known: dict[Key, Excuse], results: Iterable[Result]) -> list[Result]:
    return [result for result in results if result.kind and key_of(result) not in known]


def unexpected_passes(known: dict[Key, Excuse], results: list[Result]) -> list[Key]:
    """The lines whose case ran, and whose failure did not happen."""
    ran = {(result.entry, result.mode, result.case_id) for result in results}
    failed = {key_of(result) for result in results}
    return [key for key, excuse in known.items() if (key[0], key[1], excuse.case_id) in ran and key not in failed]


def updated(known: dict[Key, Excuse], results: list[Result]) -> dict[Key, Excuse]:
    fixed = set(unexpected_passes(known, results))
    merged = {key: excuse for key, excuse in known.items() if key not in fixed}
    witnesses: dict[Key, Result] = {}
    # A case of the slice makes the best witness, since the tests then notice the fix.
    for result in sorted((result for result in results if result.kind), key=lambda result: not result.in_slice):
        witnesses.setdefault(key_of(result), result)
    for key, result in witnesses.items():
        merged[key] = Excuse(result.case_id, known[key].reason if key in known else result.detail.splitlines()[0])
    return merged
