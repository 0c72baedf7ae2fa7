import pytest

from conformance import names

# The settings and raw events of PyTorch's C++ profiler.
MAY_BE_MISSING = {"autograd": "ProfilerConfig ProfilerEvent ProfilerState"}


@pytest.mark.parametrize("space", ["nn", "nn.functional", "optim", "autograd", "distributions"])
def test_the_training_namespaces_are_whole(space):
    rows = names.rows()
    assert any(row["namespace"] == space for row in rows)
    assert set(names.missing(rows, space)) <= set(MAY_BE_MISSING.get(space, "").split())
