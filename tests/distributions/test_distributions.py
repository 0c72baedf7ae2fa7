"""Distributions, transforms, constraints and divergences against what PyTorch gave."""

import math
import pickle

import pytest

import tshim
from tests import recordings
from tests.distributions import distribution_scenarios
from tshim.distributions import Beta, Gamma, Gumbel, Kumaraswamy, constraints, kl_divergence, register_kl


@pytest.mark.parametrize("name", distribution_scenarios.SCENARIOS)
def test_recorded(name):
    recordings.check(tshim, distribution_scenarios, name)


def float64(*values):
    return tshim.tensor(values, dtype=tshim.float64, requires_grad=True)


def test_a_beta_sample_moves_as_its_quantile_does():
    # Beta(a, 1) is u^(1/a), and Beta(1, b) is 1 - u^(1/b).
    shape = float64(0.05, 0.7, 40.0)
    tshim.manual_seed(0)
    for x in (Beta(shape, 1.0).rsample(), 1 - Beta(1.0, shape).rsample()):
        (grad,) = tshim.autograd.grad(x.sum(), shape)
        assert grad.tolist() == pytest.approx((-x * x.log() / shape).tolist(), rel=1e-6)


def test_a_gamma_sample_moves_as_its_quantile_does():
    shape = float64(0.7, 1.5, 6.0)
    tshim.manual_seed(0)
    x = Gamma(shape, 2.0).rsample()
    (grad,) = tshim.autograd.grad(x.sum(), shape)
    with tshim.no_grad():
        below, above = (Gamma(shape + h, 2.0).cdf(x + h * grad).tolist() for h in (-1e-4, 1e-4))
    assert below == pytest.approx(above, abs=1e-10)


def test_the_kumaraswamy_mode_is_where_the_density_peaks():
    distribution = Kumaraswamy(float64(1.5, 2.0, 6.0), 2.5)
    mode = distribution.mode.detach().requires_grad_()
    (slope,) = tshim.autograd.grad(distribution.log_prob(mode).sum(), mode)
    assert slope.tolist() == pytest.approx([0, 0, 0], abs=1e-9)


def test_pickling_keeps_transforms_and_constraints():
    distribution, value = Gumbel(float64(1.0, 2.0, 3.0), 2.0), float64(0.0, 1.0, 2.0)
    copy, support = pickle.loads(pickle.dumps((distribution, constraints.positive)))
    assert copy.cdf(value).tolist() == distribution.cdf(value).tolist()
    assert support.check(value).tolist() == [False, True, True]


def test_a_registered_divergence_wins_over_a_general_one():
    class Special(Gamma):
        pass

    p = Special(2.0, 1.0)
    assert kl_divergence(p, p).item() == pytest.approx(0, abs=1e-6)
    register_kl(Special, Special)(lambda p, q: tshim.tensor(7.0))
    assert kl_divergence(p, p).item() == 7


def test_validation_works_in_a_compiled_function():
    @tshim.compile(fullgraph=True)
    def density(rate):
        return Gamma(1.0, rate).log_prob(rate.new_zeros(()))

    assert [density(tshim.tensor(rate)).item() for rate in (1.0, 2.0)] == pytest.approx([0, math.log(2)])
    with pytest.raises(ValueError, match="constraint"):
        density(tshim.tensor(-1.0))
