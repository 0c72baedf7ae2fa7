"""Libraries against what they gave on PyTorch. Skipped unless `torch` means tshim and they are installed."""

import importlib.util
import sys

import pytest

import tshim
from tests import recordings
from tests.libraries import architectures, tensorboard_events, third_party

CASES = [(module, name) for module in (third_party, tensorboard_events, architectures) for name in module.SCENARIOS]
if sys.modules.get("torch") is not tshim or importlib.util.find_spec("transformers") is None:
    pytest.skip("see docs/libraries.md for the environment that these need", allow_module_level=True)


@pytest.mark.parametrize("module, name", CASES, ids=[name for _, name in CASES])
def test_library(module, name, monkeypatch):
    # Rounding adds up over the hundreds of operators in a model.
    monkeypatch.setitem(recordings.TOLERANCES, "float32", (2e-4, 2e-5))
    recordings.check(tshim, module, name)
