import pytest

import tshim
from tests import recordings
from tests.autograd import amp_scenarios, derivative_scenarios, library_scenarios

CASES = [
    (module, name) for module in (amp_scenarios, derivative_scenarios, library_scenarios) for name in module.SCENARIOS
]


@pytest.mark.parametrize(("module", "name"), CASES, ids=[name for _, name in CASES])
def test_matches_pytorch(module, name):
    recordings.check(tshim, module, name)
