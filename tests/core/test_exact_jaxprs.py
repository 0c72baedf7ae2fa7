"""Derivatives and checks that run on NumPy give the bits of XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tshim
from tshim._execute.exact_jaxprs import on_numpy

EXACT = {
    "products": lambda x, y: [x * y, -x * 3],
    "select": lambda x, y: [jnp.where((x > 0) & ~(y >= x), x - y, 0)],
    "moves": lambda x, y: [jnp.broadcast_to(x.T[1:, None, ::2], (4, 2, 3)), y.reshape(6, 5), x[:1].sum(0), y[0, 0]],
    "bounds": lambda x, y: [(jnp.where(x > y, jnp.arange(5), -1).max(0) < 4).all(), (x != x).any()],
    "constant": lambda x, y: [jnp.ones(3) * 2],
}
INEXACT = {
    "multiply-add": lambda x, y: [x * y + x],
    "sum": lambda x, y: [x.sum()],
    "maximum": lambda x, y: [x.max()],
    "to integers": lambda x, y: [x.astype(np.int32)],
    "half": lambda x, y: [x.astype(np.float16) * 2],
    "tanh": lambda x, y: [jnp.tanh(x)],
}


def operands():
    x, y = np.random.default_rng(0).normal(size=(2, 6, 5)).astype(np.float32)
    x[1, 1], y[2, 2] = np.nan, np.inf
    return x, y


def translated(function):
    closed = jax.make_jaxpr(function)(*operands())
    return on_numpy(closed.jaxpr, closed.consts)


@pytest.mark.parametrize("name", EXACT)
def test_exact_jaxprs_give_the_bits_of_xla(name):
    for found, expected in zip(translated(EXACT[name])(operands()), jax.jit(EXACT[name])(*operands()), strict=True):
        np.testing.assert_array_equal(found, np.asarray(expected), strict=True)


@pytest.mark.parametrize("name", INEXACT)
def test_inexact_jaxprs_are_refused(name):
    assert translated(INEXACT[name]) is None


def test_small_exact_derivatives_run_no_program():
    x, y = tshim.tensor([1.0, 2, 3], requires_grad=True), tshim.tensor([4.0, 5, 6], requires_grad=True)
    before, given = tshim.stats().programs_run, tshim.ones(3)
    (-(x * y) - 2 * y).backward(given)
    assert (x.grad.tolist(), y.grad.tolist()) == ([-4, -5, -6], [-3, -4, -5])
    assert tshim.stats().programs_run == before
    first, second = tshim.autograd.grad(x + y, (x, y), given)
    first.zero_()
    assert second.tolist() == given.tolist() == [1, 1, 1]
