"""Replays the slice of the modules' reference, and shows that each of its comparisons can fail."""

import pytest

import tshim
from conformance import modules, store
from conformance.modules import replay

ENTRIES = store.find_entries(modules.COMMITTED)


def failures(name):
    results = [r for case in replay.in_slice(store.read_entry(ENTRIES[name])) for r in replay.replay(tshim, name, case)]
    assert {result.aspect for result in results} >= {"repr", "weights", "outputs", "gradients", "state"}
    return [result for result in results if result.kind]


@pytest.mark.parametrize("name", ENTRIES)
def test_module_matches_pytorch(name):
    assert not list(map(str, failures(name)))


def _steeper(forward):
    def changed(self, x):
        y = forward(self, x)
        return y + (y - y.detach()) / 100

    return changed


def _counting_twice(forward):
    def changed(self, x):
        self.num_batches_tracked += 1
        return forward(self, x)

    return changed


@pytest.mark.parametrize(
    ("name", "method", "change", "aspect"),
    [
        ("Linear", "extra_repr", lambda old: lambda self: "", "repr"),
        ("Linear", "reset_parameters", lambda old: lambda self: (old(self), old(self)), "weights"),
        ("Tanh", "forward", lambda old: lambda self, x: old(self, x) + 1e-3, "outputs"),
        ("Tanh", "forward", _steeper, "gradients"),
        ("BatchNorm1d", "forward", _counting_twice, "state"),
        ("CircularPad1d", "forward", lambda old: lambda self, x: old(self, x) if x.ndim < 4 else x, "errors"),
    ],
)
def test_a_fault_is_found(monkeypatch, name, method, change, aspect):
    cls = getattr(tshim.nn, name)
    monkeypatch.setattr(cls, method, change(getattr(cls, method)))
    assert failures(name)[0].aspect == aspect
