"""Replays the slice of the committed reference: every entry, on few enough shapes to compile quickly."""

import pytest

import tshim
from conformance import known, store, summary, workers
from conformance.checks import Options

ENTRIES = store.find_entries(store.COMMITTED)
KNOWN = known.read()


@pytest.mark.parametrize("name", ENTRIES)
def test_entry_matches_pytorch(name):
    results = list(workers.replay_entry(tshim, ENTRIES[name], Options(slice_only=True)))
    assert results
    if failures := known.unexpected_failures(KNOWN, results):
        pytest.fail(summary.describe_entry(results, failures, shown=3), pytrace=False)
    assert not known.unexpected_passes(KNOWN, results), "fixed: run `python -m conformance --slice --update_known`"
    if reasons := {KNOWN[known.key_of(result)].symptom for result in results if result.kind}:
        pytest.xfail("; ".join(sorted(reasons)))


def test_known_failures_name_entries_that_exist():
    assert {key[0] for key in KNOWN} <= ENTRIES.keys()
