"""optax transformations as optimizers."""

import copy

import jax
import numpy as np
import optax
import pytest

import tshim as torch
from tests.optim.optimizer_scenarios import parameters, set_gradients
from tests.optim.test_optimizer import run
from tshim import optim


def test_it_equals_optax_and_compiles_once():
    rule = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(optax.linear_schedule(0.1, 0.0, 10)))
    params = parameters(torch, [(2,), (2,)])
    arrays = [param.detach().numpy().copy() for param in params]
    optimizer, state, before = optim.from_optax(params, rule), rule.init(arrays), torch.stats().kernels_compiled
    for step in range(4):
        set_gradients(torch, params, step)
        with jax.enable_x64(True):  # as in a kernel: the bias corrections are then exact
            updates, state = rule.update([param.grad.numpy().copy() for param in params], state, arrays)
        arrays = optax.apply_updates(arrays, updates)
        optimizer.step()
    np.testing.assert_allclose([param.tolist() for param in params], arrays, rtol=1e-5)
    assert torch.stats().kernels_compiled - before == 2  # the state's first values, and the step


def test_names_select_parameters_and_the_rate_scales_updates():
    a, b, unused = (torch.ones(1, requires_grad=True) for _ in range(3))
    rule = optax.chain(optax.add_decayed_weights(1.0, {"z": True, "b": False, "c": True}), optax.sgd(0.25))
    optimizer = optim.from_optax([("z", a), ("b", b), ("c", unused)], rule)
    optim.lr_scheduler.ConstantLR(optimizer, 0.5)
    a.grad, b.grad = torch.ones(1), torch.ones(1)
    optimizer.step()
    assert (a.item(), b.item(), unused.item()) == (0.75, 0.875, 1.0)


def test_state_with_counts_and_keys_can_be_saved():
    rule = optax.chain(optax.add_noise(0.1, 0.5, key=0), optax.sgd(0.1))
    optimizer = optim.from_optax(params := parameters(torch, [(2,)]), rule)
    run(optimizer, range(2))
    other = optim.from_optax(copy.deepcopy(params), rule)
    other.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert run(other, [2, 3]) == run(optimizer, [2, 3])


def test_the_loss_reaches_transformations_that_need_it():
    param = torch.tensor([2.0], requires_grad=True)
    param.grad = torch.tensor([4.0])
    optim.from_optax([param], optax.polyak_sgd()).step(lambda: torch.tensor(4.0))
    assert param.item() == 1.0


def test_something_else_is_refused():
    with pytest.raises(TypeError, match="optax transformation"):
        optim.from_optax(parameters(torch), optax.adam)
