"""Optimizers inside `tshim.compile`."""

import numpy as np
import optax
import pytest

import tshim as torch
from tests.optim.optimizer_scenarios import parameters
from tshim import optim

OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(params, momentum=0.9, weight_decay=0.1),
    "AdamW": lambda params: optim.AdamW(params),
    "optax": lambda params: optim.from_optax(params, optax.lion(0.1)),
}


def train(name, wrap):
    (param,) = params = parameters(torch, [(3,)])
    optimizer = OPTIMIZERS[name](params)
    scheduler, counts = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 8, cycle_momentum=name != "optax"), []

    @wrap
    def step():
        optimizer.zero_grad()
        (param * param).sum().backward()
        optimizer.step()

    for _ in range(7):
        step()
        scheduler.step()
        counts.append(torch.stats().kernels_compiled)
    return param.tolist(), counts


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_compiled_step_equals_eager_while_rate_and_momentum_change(name):
    found, counts = train(name, torch.compile(fullgraph=True))
    np.testing.assert_allclose(found, train(name, lambda step: step)[0], rtol=1e-5)
    assert counts[-1] == counts[1]
