import pytest

import tshim
from tests import recordings
from tests.autograd import corner_scenarios, extension_scenarios, transform_scenarios
from tshim.utils.checkpoint import checkpoint

MODULES = extension_scenarios, transform_scenarios, corner_scenarios
CASES = [(module, name) for module in MODULES for name in module.SCENARIOS]


@pytest.mark.parametrize(("module", "name"), CASES, ids=[name for _, name in CASES])
def test_matches_pytorch(module, name):
    recordings.check(tshim, module, name)


def test_a_compiled_checkpoint_redraws_the_same_mask():
    @tshim.compile(fullgraph=True)
    def step(x):
        y = checkpoint(tshim.nn.functional.dropout, x * 1, 0.5, use_reentrant=False)
        y.sum().backward()
        return y.detach()

    x = tshim.ones(64, requires_grad=True)
    assert step(x).tolist() == x.grad.tolist() and 0 in x.grad and 2 in x.grad
