import warnings

import numpy as np
import pytest

import tshim
from tests import recordings
from tests.core import construction_scenarios, warning_scenarios

CASES = [(module, name) for module in (construction_scenarios, warning_scenarios) for name in module.SCENARIOS]


@pytest.mark.parametrize(("module", "name"), CASES, ids=[name for _, name in CASES])
def test_matches_pytorch(module, name):
    recordings.check(tshim, module, name)


def test_a_series_is_read_whatever_its_labels():
    series = construction_scenarios.Indexed({3: 1.1, 5: 2.0}, [1.1, 2.0])
    series.ndim, series.dtype = 1, np.dtype(np.float64)
    assert tshim.tensor(series).tolist() == [1.1, 2.0]


def test_a_warning_names_the_line_of_the_mistake():
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        tshim.ones(2)[tshim.ones(2, dtype=tshim.uint8)]
    assert [each.filename for each in seen] == [__file__]
