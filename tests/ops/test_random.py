"""Eager CPU draws against values measured on PyTorch 2.13.0, and compiled draws against their distributions."""

import math
import pickle

import numpy as np
import pytest

import tshim as torch
import tshim.nn.functional as F

# After `manual_seed(0)`: a draw, its values, and the `randint(1000)` that follows, which shows how much it used up.
STREAMS = [
    (lambda: torch.rand(3), [0.49625659, 0.7682218, 0.088477433], 760),
    (lambda: torch.rand(2, dtype=torch.float64), [0.9700530018065531, 0.707819864399788], 963),
    (lambda: torch.empty(3).uniform_(-0.3, 1.7), [0.69251317, 1.2364435, -0.12304515], 760),
    (lambda: torch.empty(3, 2).t().uniform_()[0], [0.49625659, 0.088477433, 0.30742282], 427),
    (lambda: torch.rand(3, dtype=torch.bfloat16), [0.49609375, 0.76953125, 0.088378906], 760),
    (lambda: torch.randn(3), [1.5409961, -0.2934289, -2.1787894], 497),
    (lambda: torch.randn(20)[::8], [-1.1258398, 0.46809641, 0.93182659], 822),
    (lambda: torch.randn(20, dtype=torch.float16)[::8], [-1.1259766, 0.59863281, 1.3896484], 363),
    (lambda: torch.empty(5, 4).t().normal_()[0, :3], [1.5409961, -1.0845224, -0.71925759], 778),
    (lambda: torch.randint(-5, 100, (4,)), [69, 19, 93, 25], 963),
    (lambda: torch.randint(2**28, (2,)), [130329135, 136432832], 963),
    (lambda: torch.randint(2**28, (2,), dtype=torch.float32), [209652530.0, 130329280.0], 933),
    (lambda: torch.empty(2, dtype=torch.int64).random_(), [900450186894289455, 3969543146641149120], 963),
    (lambda: torch.empty(2, dtype=torch.int32).random_(), [209652396, 398764591], 933),
    (lambda: torch.randperm(9), [8, 0, 2, 3, 7, 1, 4, 5, 6], 497),
    (lambda: torch.randperm(5000)[::1200], [1044, 2860, 845, 1856, 2114], 479),
    (lambda: torch.bernoulli(torch.full((6,), 0.5)), [1.0, 0.0, 1.0, 1.0, 1.0, 0.0], 427),
    (lambda: F.dropout(torch.ones(6), 0.5), [0.0, 0.0, 2.0, 0.0, 0.0, 0.0], 756),
    (lambda: F.dropout(torch.ones(3, 2).t(), 0.5).flatten(), [0.0, 2.0, 0.0, 0.0, 0.0, 0.0], 756),
    (lambda: torch.empty(3).exponential_(2), [1.7541631, 0.61519235, 0.30752206], 427),
    (lambda: torch.empty(3).cauchy_(), [10.59773, 0.76476729, -0.12829934], 427),
    (lambda: torch.empty(3).log_normal_(), [59.263416, 1.51156, 0.034819461], 497),
    (lambda: torch.empty(4).geometric_(0.2), [1.0, 2.0, 4.0, 1.0], 497),
    (lambda: torch.multinomial(torch.arange(9.0), 4), [6, 7, 8, 4], 794),
    (lambda: torch.multinomial(torch.arange(9.0), 4, True), [8, 7, 6, 8], 497),
    (lambda: torch.poisson(torch.tensor([0.0, 3.0, 40.0, 7.0])), [0.0, 6.0, 37.0, 7.0], 995),
    (lambda: torch.poisson(torch.full((3000,), 9.0))[-4:], [7.0, 12.0, 7.0, 15.0], 272),
    (lambda: torch.binomial(torch.tensor([9.0, 90.0]), torch.tensor([0.3, 0.8])), [6.0, 74.0], 794),
    (lambda: torch._standard_gamma(torch.tensor([0.3, 4.0])), [5.9069516e-06, 1.9752418], 101),
]


@pytest.mark.filterwarnings("ignore:random_")
@pytest.mark.parametrize(("draw", "values", "following"), STREAMS)
def test_a_seed_gives_pytorchs_draws(draw, values, following):
    torch.manual_seed(0)
    found = draw()
    assert found.tolist() == (pytest.approx(values, rel=5e-7) if found.is_floating_point() else values)
    assert torch.randint(1000, ()).item() == following


def test_everyday_draws_compile_nothing():
    before = torch.stats()
    torch.nn.Linear(37, 11)
    F.dropout(torch.randn(41, 3), 0.2)
    torch.multinomial(torch.rand(3, 43), 2), torch.randperm(47), torch.randint(5, (53,)), torch.rand(59).bernoulli()
    assert torch.stats() == before


@pytest.mark.parametrize("count", [0, 1, 2, 3, 17, 1000])
def test_randperm_equals_the_shuffle_done_swap_by_swap(count):
    expected = list(range(count))
    for place, word in enumerate(np.random.RandomState(count).randint(2**32, size=count, dtype=np.uint32).tolist()):
        other = place + word % (count - place)
        expected[place], expected[other] = expected[other], expected[place]
    assert torch.randperm(count, generator=torch.Generator().manual_seed(count)).tolist() == expected


def test_saved_state_includes_the_spare_normal():
    generator = torch.Generator().manual_seed(5)
    torch.randn(1, generator=generator)
    copies = [torch.Generator().set_state(generator.get_state()), pickle.loads(pickle.dumps(generator))]
    expected = torch.randn(4, generator=generator).tolist()
    assert [torch.randn(4, generator=copy).tolist() for copy in copies] == [expected, expected]


def test_fork_rng_meta_tensors_and_bad_arguments_leave_the_stream_alone():
    torch.manual_seed(1)
    before = torch.get_rng_state().tolist()
    with torch.random.fork_rng():
        torch.manual_seed(2)
        torch.rand(3)
    F.dropout(torch.randn(3, device="meta"))
    F.dropout(torch.ones(3), 0.0)
    with pytest.raises(RuntimeError, match="std >= 0"):
        torch.empty(3).normal_(0, -1)
    assert torch.get_rng_state().tolist() == before


def test_compiled_draws_have_the_right_moments():
    n = 20000
    # Each draw with its mean and variance.
    laws = [
        (lambda: torch.empty(n).uniform_(-1, 3), 1, 16 / 12),
        (lambda: torch.empty(n).normal_(2, 3), 2, 9),
        (lambda: torch.randint(-2, 4, (n,)), 0.5, 35 / 12),
        (lambda: F.dropout(torch.ones(n), 0.2), 1, 0.25),
        (lambda: torch.empty(n).exponential_(2), 0.5, 0.25),
        (lambda: torch.multinomial(torch.tensor([1.0, 0.0, 3.0]), n, True), 1.5, 0.75),
        (lambda: torch.poisson(torch.full((n,), 30.0)), 30, 30),
    ]
    draws = torch.compile(lambda: [draw() for draw, _, _ in laws], fullgraph=True)
    torch.manual_seed(0)
    for found, (_, mean, variance) in zip(draws(), laws, strict=True):
        assert found.numpy().mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / n))
        assert found.numpy().var() == pytest.approx(variance, rel=0.08)


def test_compiled_draws_are_fresh_reproducible_and_take_a_new_rate_without_compiling():
    drop = torch.compile(lambda x, p: F.dropout(x, p), fullgraph=True)
    x = torch.ones(200)
    torch.manual_seed(3)
    first, second = drop(x, 0.5).tolist(), drop(x, 0.5).tolist()
    torch.manual_seed(3)
    assert drop(x, 0.5).tolist() == first != second
    drop(x, 0.6)
    before = torch.stats()
    assert set(drop(x, 0.75).tolist()) == {0, 4}
    assert torch.stats() == before
    with pytest.raises(ValueError, match="between 0 and 1"):
        drop(x, 1.5)
