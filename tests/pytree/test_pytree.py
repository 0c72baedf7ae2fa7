"""`utils._pytree` against what PyTorch gave."""

import pytest

import tshim
from tests import recordings
from tests.pytree import pytree_scenarios


@pytest.mark.parametrize("name", pytree_scenarios.SCENARIOS)
def test_pytree(name):
    recordings.check(tshim, pytree_scenarios, name)
