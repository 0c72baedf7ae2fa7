"""Ever-new shapes: few compiles, bounded memory, and no trace of the padding."""

import gc
import warnings

import numpy as np
import pytest

import tshim
from tests.shapes.common import DEVICE, compiles, is_padded
from tshim import nn
from tshim._dispatch import dispatch, kernel_plans, retention
from tshim._execute import executables, fusion
from tshim._execute.padding import history
from tshim.nn import functional as F
from tshim.testing import assert_close


@pytest.fixture(autouse=True)
def _no_fused_programs(monkeypatch):
    """Another thread would compile them in the middle of the counts."""
    monkeypatch.setattr(fusion, "COMPILE_AT", 10**6)


def test_lengths_up_to_200_compile_at_most_5_times_what_one_does(example):
    model = example("gpt")["GPT"](symbols=13, context=216, width=12, depth=1, heads=3).to(DEVICE)

    def step(length):
        ids = tshim.randint(13, (1, length)).to(DEVICE)
        F.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()

    start = compiles()
    step(16)
    one = compiles() - start
    for length in [*range(17, 24), *range(24, 217, 7)]:
        step(length)
    assert compiles() - start - one <= 5 * one


def test_bags_of_ever_new_sizes_stop_compiling():
    table, totals = np.arange(21, dtype=np.float32).reshape(7, 3), []
    for count in range(10, 60):
        ids, weight = np.arange(count) % 7, tshim.tensor(table, requires_grad=count > 11)
        found = F.embedding_bag(tshim.tensor(ids), weight, tshim.tensor([0, 4]), mode="sum")
        assert found.tolist() == [table[part].sum(0).tolist() for part in (ids[:4], ids[4:])]
        if weight.requires_grad:
            found.backward(tshim.ones(2, 3))
            assert weight.grad.numpy()[:, 0].tolist() == np.bincount(ids).tolist()
        totals.append(compiles())
    assert totals[-1] == totals[5]


def test_counting_a_padded_mask_stops_compiling():
    totals = []
    for count in range(65, 128, 6):
        assert len((tshim.arange(float(count), device=DEVICE).sqrt().sinh() > 2).nonzero()) == count - 3
        totals.append(compiles())
    assert totals[-1] == totals[6]


def test_two_sizes_may_vary_at_once():
    tshim.manual_seed(0)
    before = compiles()
    for rows, columns in tshim.randint(65, 128, (100, 2)).tolist():
        x = tshim.rand(rows, columns, dtype=tshim.float64)
        assert_close(x.asinh().numpy(), np.arcsinh(x.numpy()))
    assert compiles() - before <= 12


def test_the_widths_of_a_model_are_not_padded():
    widths = 33, 35, 37, 39, 41, 43
    model = nn.Sequential(*(nn.Linear(a, b) for a, b in zip(widths, widths[1:], strict=False))).to(DEVICE)
    for dtype in (tshim.float64, tshim.float32):  # as transformers does around a model that it makes
        tshim.set_default_dtype(dtype)
    x = tshim.zeros(11, 33).to(DEVICE)
    for layer in model:
        x = layer(x).sinh()
        assert not is_padded(x)


def test_the_levels_of_a_pyramid_are_not_padded():
    for side in (111, 55, 27, 14, 7):
        assert not is_padded(tshim.ones(3, side, side).to(DEVICE).sinh())


def test_a_size_that_stays_gets_its_own_program():
    weight = tshim.ones(3, device=DEVICE, requires_grad=True)
    found = []
    for rows in [20, 21, 22, *[23] * 14]:
        result = (tshim.ones(rows, 3).to(DEVICE) * weight).sinh()
        found.append(is_padded(result))
        result.sum().backward()
    assert found[:4] == [False, True, True, True] and not found[-1]


def test_the_last_row_of_ever_new_lengths_compiles_nothing():
    counts = []
    for rows in range(20, 40):
        x = tshim.arange(rows * 3.0).view(rows, 3).to(DEVICE).sqrt()
        assert_close(x[-1].exp().cpu(), tshim.arange(rows * 3.0 - 3, rows * 3.0).sqrt().exp())
        counts.append(compiles())
    assert counts[6] == counts[-1]


def test_handing_a_mask_to_jax_compiles_nothing():
    """transformers does that in each forward pass, to see whether JAX is tracing."""
    counts = []
    for length in range(20, 30):
        mask = (tshim.arange(2.0 * length).view(2, length).to(DEVICE).sqrt() > 2).t()
        assert np.asarray(mask.jax()).tolist() == mask.tolist() and mask.sum().item() == 2 * length - 5
        waits = tshim.stats().waits
        assert np.asarray(tshim.arange(length).to(DEVICE).jax()).tolist() == list(range(length))
        assert tshim.stats().waits == waits
        counts.append(compiles())
    assert counts[4] == counts[-1]


def test_a_range_with_float_bounds_stops_compiling():
    counts = []
    for end in range(20, 32):
        found = tshim.arange(0, end / 2, 0.5, device=DEVICE)
        assert found.dtype == tshim.float32 and found.sum().item() == sum(range(end)) / 2
        counts.append(compiles())
    assert counts[5] == counts[-1]


def test_an_empty_tensor_may_have_a_padded_size(monkeypatch):
    monkeypatch.setattr(history, "mode", "always")
    x = tshim.from_numpy(np.ones((0, 4))).to(DEVICE).requires_grad_()
    (x.sin() * x).sum().backward()
    assert x.grad.shape == (0, 4)


def test_padding_shows_in_no_hook_and_is_no_anomaly():
    shapes = []
    with warnings.catch_warnings(action="ignore"), tshim.autograd.detect_anomaly():
        for length in range(5, 10):
            x = tshim.randn(2, length, length, device=DEVICE, requires_grad=True)
            with tshim.autograd.graph.saved_tensors_hooks(lambda t: shapes.append(t.shape) or t, lambda t: t):
                y = x.softmax(-1)
            y.grad_fn.register_hook(lambda ins, outs: shapes.extend([ins[0].shape, outs[0].shape]))
            y.log().sum().backward()
            assert set(shapes) == {x.shape} and y.grad_fn.next_functions[0][0].variable is x
            shapes.clear()
    assert is_padded(y)


def test_an_infinite_gradient_stays_infinite(monkeypatch):
    monkeypatch.setattr(history, "mode", "always")
    scale = tshim.ones((), device=DEVICE, requires_grad=True)
    (tshim.full((5,), float("inf"), device=DEVICE) * scale).sum().backward()
    assert scale.grad.item() == float("inf")


def test_a_bad_index_is_checked_against_the_true_size():
    for rows in range(20, 26):
        x = tshim.ones(rows, 2).to(DEVICE).exp()
        x[tshim.tensor([0, rows - 1]).to(DEVICE)].tolist()
    assert is_padded(x)
    before = x.tolist()
    with pytest.raises(IndexError, match="index 25 is out of bounds for dimension 0 with size 25"):
        x.index_put_((tshim.tensor([0, 25]).to(DEVICE),), x[:2] * 2).tolist()
    assert x.tolist() == before


def test_a_wrong_shape_raises_and_leaves_later_calls_padded():
    for rows in range(20, 26):
        x = tshim.ones(rows, 2).to(DEVICE).exp()
        with pytest.raises(RuntimeError, match=rf"\({rows}x2 and {rows}x2\)"):
            x.mm(x)
        product = x.mm(x.t())
    assert is_padded(product)


def test_long_attention_is_padded_in_blocks(monkeypatch):
    monkeypatch.setattr("tshim._ops.nn.long_attention.MOST_SCORES", 64)
    monkeypatch.setattr("tshim._ops.nn.long_attention.FEWEST_ROWS", 4)
    found = []
    for mode in ("always", "off"):
        dispatch.forget_plans()
        monkeypatch.setattr(history, "mode", mode)
        tshim.manual_seed(0)
        x = tshim.randn(1, 1, 19, 1).to(DEVICE).requires_grad_()
        y = F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.5)
        assert is_padded(y) == (mode == "always")
        found.append([y, tshim.autograd.grad(y, x, y.detach())])
    assert_close(*found)


def test_plans_are_bounded_while_sizes_never_come_back(monkeypatch):
    monkeypatch.setattr(retention._current, "limit", 60)
    counts = []
    for rows in range(33, 64):
        for columns in range(33, 45):
            tshim.ones(rows, columns).to(DEVICE).sinh()
        counts.append(compiles())
    gc.collect()
    assert len(kernel_plans._PLANS) < 80 and counts[4] == counts[-1]


def test_the_bound_on_plans_grows_to_hold_sizes_that_come_back(monkeypatch):
    monkeypatch.setattr(retention._current, "limit", 16)
    for _ in range(6):
        for rows in range(33, 63):
            tshim.ones(rows).to(DEVICE).sinh()
    assert 64 <= retention._current.limit <= 512


def test_programs_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(executables, "most_bytes", 4.5 * executables._BYTES_EACH)
    x = tshim.ones(3, device=DEVICE)
    for name in ("sinh", "cosh", "tanh", "asinh", "atan", "exp2", "erf"):
        getattr(x, name)()
    assert 1 < tshim.stats().kernels_cached <= 4


def test_a_script_that_keeps_compiling_gets_one_warning(monkeypatch):
    monkeypatch.setattr("tshim._execute.recompiles._WHEN_CHANGING", 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in range(50, 57):
            tshim.linalg.cholesky(tshim.eye(size).to(DEVICE))
    (warning,) = caught
    assert "cholesky" in str(warning.message) and f"{__file__}, line" in str(warning.message)


def test_a_padded_call_sees_writes_to_what_it_saved(monkeypatch):
    monkeypatch.setattr(history, "mode", "always")
    x = tshim.ones(3, requires_grad=True)
    square = (x * x).sum()
    x.data.fill_(3)
    assert tshim.autograd.grad(square, x)[0].tolist() == [6] * 3
    for overwritten in range(2):
        y = x + 0
        z = y.exp() if overwritten else y * y
        (z if overwritten else y).detach().add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            z.sum().backward()


def test_a_value_that_escaped_from_vmap_leaves_other_tensors_their_buckets():
    escaped = []
    tshim.vmap(lambda row: escaped.append(row * 2) or row)(tshim.ones(3, 2))
    weight = tshim.ones(19, 23, requires_grad=True)

    def step(rows):
        (tshim.ones(rows, 19) @ weight).softmax(1).sum().backward()

    for rows in range(33, 48):
        step(rows)
    start = compiles()
    for rows in range(48, 64):
        step(rows)
    assert escaped and compiles() == start
