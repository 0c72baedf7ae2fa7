"""Backward passes that read the forward pass's results, or hand on parts of a gradient with no kernel."""

import re
import weakref

import pytest

import tshim as torch
from tshim._execute import executables
from tshim.nn import functional as F
from tshim.testing import assert_close


@pytest.mark.parametrize(
    "function", [lambda x: x.sort(1)[0], lambda x: x.topk(2)[0], lambda x: x.median(1)[0], lambda x: x.max(1)[0]]
)
def test_a_backward_pass_does_not_search_again(function, monkeypatch):
    x, texts = torch.randn(2, 20011, requires_grad=True), []
    total = function(x).sum()
    monkeypatch.setattr(executables, "observers", [lambda made, operands: texts.append(made.stablehlo(operands))])
    total.backward()
    assert x.grad.sum() == function(x).numel()
    assert texts and not any(word in text for text in texts for word in ("stablehlo.sort", "top_k", "argmax"))


WITH_BY_PRODUCTS = [
    lambda x: F.layer_norm(x, x.shape[2:]),
    lambda x: F.batch_norm(x, x.new_zeros(2), x.new_ones(2), training=True),
    lambda x: F.group_norm(x, 1),
    lambda x: F.instance_norm(x),
    lambda x: F.max_pool1d(x, 2),
    lambda x: F.max_pool1d(x, 3, 1, 1),
]


@pytest.mark.parametrize("function", WITH_BY_PRODUCTS)
def test_a_backward_pass_reads_the_statistics_and_winners_of_the_forward_one(function, monkeypatch):
    x, texts, seen = torch.randn(3, 2, 5003, requires_grad=True), [], []
    y, grad = function(x), torch.ones(function(x).shape)
    y.grad_fn.register_prehook(seen.append)
    monkeypatch.setattr(executables, "observers", [lambda made, operands: texts.append(made.stablehlo(operands))])
    y.backward(grad)
    torch.cpu.synchronize()
    assert [len(grads) for grads in seen] == [1]
    assert texts and not any(len(re.findall(r"reduce\(.*5003x", text)) > 2 or "compare GT" in text for text in texts)


@pytest.mark.parametrize("function", WITH_BY_PRODUCTS[:2] + WITH_BY_PRODUCTS[-2:-1])
def test_higher_derivatives_flow_through_by_products(function):
    x = torch.randn(2, 2, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("function", WITH_BY_PRODUCTS[::4])
def test_by_products_do_not_excuse_an_overwritten_input(function):
    x = torch.randn(3, 2, 5003, requires_grad=True).clone()
    y = function(x)
    x.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward(torch.ones(y.shape))


def test_relu_keeps_its_result_and_not_its_operand():
    x = torch.randn(7, requires_grad=True)
    hidden = x * 2
    buffer, y = weakref.ref(hidden._storage.buffer), hidden.relu()
    del hidden
    torch.cpu.synchronize()
    assert buffer() is None
    assert_close(torch.autograd.grad(y.sum(), x)[0], 2.0 * (x > 0))


@pytest.mark.parametrize("function", [torch.tanh, lambda x: x.softmax(0), lambda x: (x * 1)[1:].sigmoid_()])
def test_higher_derivatives_flow_through_a_kept_result(function):
    x = torch.tensor([0.3, -0.7, 1.1], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True)


def test_sums_and_joins_pass_their_gradient_on_without_a_program():
    a, b, c = (torch.randn(300, width, requires_grad=True) for width in (200, 200, 100))
    y, grad = torch.cat([a + b, c], 1), torch.randn(300, 300).sin()
    before = torch.stats().programs_run
    grads = torch.autograd.grad(y, (a, b, c), grad)
    assert torch.stats().programs_run == before
    expected = grad.clone()
    grads[0].zero_()
    grads[2].add_(1)
    assert_close((grad, grads[1], grads[2]), (expected, expected[:, :200], expected[:, 200:] + 1))


def test_a_product_has_finite_slopes_where_partial_products_overflow():
    x = torch.tensor([1e25, 1e-20, 1e25, 1e-20], requires_grad=True)
    x.prod().backward()
    assert_close(x.grad, torch.tensor([1e-15, 1e30, 1e-15, 1e30]), rtol=1e-6, atol=0)
