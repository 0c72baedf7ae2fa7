"""Packages of the census against what they gave on PyTorch. Skipped unless `torch` means tshim."""

import importlib.util

import pytest

import tshim
from tests import recordings
from tests.libraries import main_jobs

if not all(map(importlib.util.find_spec, ("torch", "captum"))) or importlib.import_module("torch") is not tshim:
    pytest.skip("`make test-census` makes the environment that these need", allow_module_level=True)

DIFFERENT = {"torchviz_draws_the_graph": "`linear` is one node, with none for transposing its weight"}


@pytest.mark.parametrize("name", main_jobs.SCENARIOS)
def test_main_job(name, request, monkeypatch):
    if name in DIFFERENT:
        request.applymarker(pytest.mark.xfail(reason=DIFFERENT[name], raises=AssertionError, strict=True))
    # Rounding adds up over the hundreds of operators in a model.
    monkeypatch.setitem(recordings.TOLERANCES, "float32", (2e-4, 2e-5))
    recordings.check(tshim, main_jobs, name)
