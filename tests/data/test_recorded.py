import pytest

import tshim
import tshim.utils.data
from tests import recordings
from tests.data import data_scenarios, datapipe_scenarios

CASES = [(module, name) for module in (data_scenarios, datapipe_scenarios) for name in module.SCENARIOS]


@pytest.mark.parametrize(("module", "name"), CASES, ids=[name for _, name in CASES])
def test_matches_pytorch(module, name):
    recordings.check(tshim, module, name)
