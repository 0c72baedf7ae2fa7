"""Which operators share their programs among sizes, forward and backward. The conformance suite has their values."""

import pytest

from tests.shapes import operators
from tests.shapes.common import DEVICE, compiles
from tshim._execute import fusion
from tshim._execute.padding import history

PADDED = operators.OF_LIBRARIES | operators.OTHERS
# The CPU has forms of its own for these. All else is checked on the GPU alone, where nothing runs on NumPy.
CPU_FORMS = "attention with a mask", "convolution", "depthwise", "lstm", "max_pool2d_with_indices", "patches", "stem"


@pytest.fixture(autouse=True)
def _padded_at_once(monkeypatch):
    monkeypatch.setattr(history, "mode", "always")
    monkeypatch.setattr(fusion, "mode", "off")


def compiles_at_new_sizes(case):
    operators.run(case, 35, 9, DEVICE)
    before = compiles()
    operators.run(case, 37, 10, DEVICE)
    return compiles() - before


@pytest.mark.parametrize("name", CPU_FORMS if DEVICE == "cpu" else PADDED)
def test_new_sizes_in_a_bucket_compile_nothing(name):
    assert compiles_at_new_sizes(PADDED[name]) == 0


@pytest.mark.parametrize("name", operators.UNPADDED)
def test_the_operators_that_compile_for_each_size(name):
    assert name not in operators.OF_LIBRARIES and compiles_at_new_sizes(operators.UNPADDED[name]) > 0
