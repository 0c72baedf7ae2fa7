"""The edges of neural network operators, where a plain JAX formula differs from PyTorch."""

import importlib
from math import inf, nan

from tests.recordings import outcome

SCENARIOS = {}


def scenario(function):
    def seeded(torch):
        torch.manual_seed(0)
        return function(torch, torch.nn.functional)

    SCENARIOS[function.__name__] = seeded
    return function


def with_gradient(torch, function, x):
    y = function(x.requires_grad_())
    y.backward(torch.ones(y.shape))
    return y, x.grad


@scenario
def a_fully_masked_attention_row_is_zero(torch, F):
    mask = torch.tensor([[False, False], [True, False]])
    return with_gradient(torch, lambda x: F.scaled_dot_product_attention(x, x, x, mask), torch.randn(2, 2))


@scenario
def a_lower_right_causal_bias_with_grouped_heads(torch, F):
    bias = importlib.import_module(f"{torch.__name__}.nn.attention.bias").causal_lower_right(2, 3)
    query, key = torch.randn(1, 4, 2, 2), torch.randn(1, 2, 3, 2)
    return F.scaled_dot_product_attention(query, key, key, bias, enable_gqa=True)


@scenario
def softmax_of_a_long_row(torch, F):
    poisoned = torch.tensor([0.0] * 4096 + [nan]).softmax(0)
    return poisoned[:2], torch.zeros(1000, dtype=torch.bfloat16).softmax(0)[:2]


@scenario
def indices_out_of_range_raise(torch, F):
    tables = torch.ones(3, 2), torch.ones(3, 40_000).exp()  # one on the host, and one held by XLA
    lookups = [outcome(F.embedding, torch.tensor([index]), table) for table in tables for index in (-1, 3)]
    return lookups, outcome(F.cross_entropy, torch.ones(2, 2), torch.tensor([0, 2]))


@scenario
def embedding_bag_scales_its_gradient_by_frequency(torch, F):
    def pooled(table):
        ids = torch.tensor([[1, 4, 3, 1], [1, 0, 4, 5]])
        return F.embedding_bag(ids, table, scale_grad_by_freq=True, padding_idx=0)

    return with_gradient(torch, pooled, torch.randn(6, 1))


@scenario
def cross_entropy_with_ignored_rows(torch, F):
    def loss(*target):
        logits = torch.tensor([[1.0, 2.0], [0.0, -inf]])
        return with_gradient(torch, lambda x: F.cross_entropy(x, torch.tensor(target)), logits)

    return loss(-100, -100), loss(1, 0)


@scenario
def saturated_binary_cross_entropy(torch, F):
    target = torch.tensor([0.0, 1.0, 1.0, 0.0])
    saturated = torch.tensor([0.0, 1.0, 0.0, 1.0])
    return with_gradient(torch, lambda p: F.binary_cross_entropy(p, target, reduction="none"), saturated)


@scenario
def second_derivatives(torch, F):
    x, direction = torch.randn(3, 3, dtype=torch.float64).requires_grad_(), torch.randn(3, 3, dtype=torch.float64)
    normalised = F.batch_norm(F.layer_norm(x, [3]), None, None, training=True)
    (slope,) = torch.autograd.grad(F.cross_entropy(normalised, torch.tensor([0, 2, 2])), x, create_graph=True)
    return torch.autograd.grad(slope, x, direction)


@scenario
def running_statistics_may_change_before_backward(torch, F):
    x, mean, variance = torch.randn(3, 3, requires_grad=True), torch.zeros(3), torch.ones(3)
    first = F.batch_norm(x, mean, variance, training=True)
    F.batch_norm(x, mean, variance, training=True, momentum=0.5)
    return torch.autograd.grad(first, x, torch.randn(3, 3)), mean, variance


@scenario
def ctc_with_a_target_that_cannot_be_reached(torch, F):
    def loss(x):
        return F.ctc_loss(x, torch.tensor([1, 1, 2, 1]), (2, 3), (2, 2), reduction="none")

    return with_gradient(torch, loss, torch.randn(3, 2, 3))


@scenario
def distance_to_an_equal_row(torch, F):
    rows = torch.tensor([[0.0, 0.0], [1.0, 1.0]])
    return [with_gradient(torch, lambda x, p=p: torch.cdist(x, rows, p), torch.ones(1, 2)) for p in (2, inf)]


@scenario
def grouped_and_scaled_products(torch, F):
    a, ends = torch.randn(4, 4), torch.tensor([1, 4], dtype=torch.int32)
    small, recipe = a.to(torch.float8_e4m3fn), F.ScalingType.RowWise
    scaled = F.scaled_mm(small, small.T, torch.rand(4, 1), recipe, torch.rand(1, 4), recipe, output_dtype=torch.float32)
    return F.grouped_mm(a, torch.randn(2, 4, 4), offs=ends), scaled
