import warnings

import numpy as np
import pytest

import tshim
from tests import recordings
from tests.core import construction_scenarios, warning_scenarios
from tshim._core import mistakes

CASES = [(module, name) for module in (construction_scenarios, warning_scenarios) for name in module.SCENARIOS]


@pytest.mark.parametrize(("module", "name"), CASES, ids=[name for _, name in CASES])
def test_matches_pytorch(module, name):
    recordings.check(tshim, module, name)


@pytest.mark.parametrize("line", warning_scenarios.LINES)
def test_a_repeated_mistake_warns_again(line):
    warning_scenarios.SCENARIOS[line](tshim)
    recordings.check(tshim, warning_scenarios, line)


def test_a_deprecation_is_given_once_unless_all_are_asked_for(monkeypatch):
    monkeypatch.setattr(mistakes, "_given", set())
    counts = []
    for always in (False, True, False):
        tshim.set_warn_always(always)
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            for size in (2, 2, 3):
                tshim.qr(tshim.eye(size)), tshim.cholesky(tshim.eye(size))
        counts.append(len(seen))
    assert counts == [2, 6, 0]


def test_a_series_is_read_whatever_its_labels():
    series = construction_scenarios.Indexed({3: 1.1, 5: 2.0}, [1.1, 2.0])
    series.ndim, series.dtype = 1, np.dtype(np.float64)
    assert tshim.tensor(series).tolist() == [1.1, 2.0]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: tshim.ones(2)[tshim.ones(2, dtype=tshim.uint8)],
        lambda: tshim.ones(1).std(),
        lambda: tshim.meshgrid(tshim.ones(2), tshim.ones(2)),
        lambda: tshim.add(tshim.ones(2), 1, out=tshim.ones(5)),
    ],
)
def test_a_warning_names_the_line_of_the_mistake(mistake):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        mistake()
    assert [(each.filename, each.lineno) for each in seen] == [(__file__, mistake.__code__.co_firstlineno)]
