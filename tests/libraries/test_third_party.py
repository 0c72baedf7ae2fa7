"""Libraries against what they gave on PyTorch. Skipped unless `torch` means tshim and they are installed."""

import importlib.util

import pytest

import tshim
from tests import recordings
from tests.libraries import detection, ecosystem, hugging_face, tensorboard_events, third_party, training_tools, vision

MODULES = (third_party, tensorboard_events, hugging_face, vision, detection, training_tools, ecosystem)
CASES = [(module, name) for module in MODULES for name in module.SCENARIOS]
if not all(map(importlib.util.find_spec, ("torch", "transformers"))) or importlib.import_module("torch") is not tshim:
    pytest.skip("`make test-libraries` makes the environment that these need", allow_module_level=True)


@pytest.mark.parametrize("module, name", CASES, ids=[name for _, name in CASES])
def test_library(module, name, monkeypatch):
    # Rounding adds up over the hundreds of operators in a model.
    monkeypatch.setitem(recordings.TOLERANCES, "float32", (2e-4, 2e-5))
    recordings.check(tshim, module, name)
