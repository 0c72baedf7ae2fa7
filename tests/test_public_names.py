import pytest

from conformance import names

# Quantization, and the profiler's internals.
MAY_BE_MISSING = {
    "nn": "intrinsic qat quantizable quantized",
    "autograd": """DeviceType ProfilerActivity ProfilerConfig ProfilerEvent ProfilerState kineto_available
        profiler_legacy""",
}


@pytest.mark.parametrize("space", ["nn", "nn.functional", "optim", "autograd", "distributions"])
def test_the_training_namespaces_are_whole(space):
    rows = names.rows()
    assert any(row["namespace"] == space for row in rows)
    assert set(names.missing(rows, space)) <= set(MAY_BE_MISSING.get(space, "").split())
