"""Optimizers, schedulers and list operators against what PyTorch gave."""

import pytest

import tshim
from tests import recordings
from tests.optim import foreach_scenarios, optimizer_scenarios, scheduler_scenarios


@pytest.mark.parametrize("name", optimizer_scenarios.SCENARIOS)
def test_optimizer(name):
    recordings.check(tshim, optimizer_scenarios, name)


@pytest.mark.parametrize("name", scheduler_scenarios.SCENARIOS)
def test_scheduler(name):
    recordings.check(tshim, scheduler_scenarios, name)


@pytest.mark.parametrize("name", foreach_scenarios.SCENARIOS)
def test_foreach(name):
    recordings.check(tshim, foreach_scenarios, name)


def test_the_comparison_notices_a_slightly_wrong_option():
    expected = recordings.recorded(optimizer_scenarios)['Adam {"lr": 0.01}']
    found = recordings.plain(tshim, optimizer_scenarios.trajectory("Adam", {"lr": 0.01001}, tshim))
    with pytest.raises(AssertionError):
        recordings.assert_same(found[0], expected[0])
