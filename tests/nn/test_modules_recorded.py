"""Modules, layers and initialisers against what PyTorch gave."""

import pytest

import tshim
from tests import recordings
from tests.nn import layer_scenarios, module_scenarios


@pytest.mark.parametrize("name", module_scenarios.SCENARIOS)
def test_module(name):
    recordings.check(tshim, module_scenarios, name)


@pytest.mark.parametrize("name", layer_scenarios.SCENARIOS)
def test_layer(name):
    recordings.check(tshim, layer_scenarios, name)
