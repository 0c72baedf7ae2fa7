"""Gathers, scatters and rearrangements: PyTorch's measured results, and NumPy's lane against JAX's."""

import numpy as np
import pytest

import tshim as torch


def moves(x, source, index, rows, mask):
    return [
        x.gather(1, index),
        x.take_along_dim(index[:1] - 2, 1),
        x.scatter(1, index, source),
        x.clone().scatter_(1, index, 7),
        x.scatter_add(1, index, source),
        *(x.scatter_reduce(1, index, source, how, include_self=False) for how in ("prod", "mean", "amin")),
        x.index_select(0, rows),
        x.clone().index_copy_(0, rows, source),
        x.index_add(0, rows, source),
        x.index_reduce(0, rows, source, "amax"),
        x.index_fill(1, rows - 2, 3),
        x.take(index - 3),
        x.t().clone().put_(rows, source[0, :3]),
        x.put(rows, source[0, :3], accumulate=True),
        x.index_put((rows // 2,), source[:1], accumulate=True),
        x.masked_scatter(mask, x.flip(0)),
        x.tril(1),
        x.triu(-1),
        x.roll((1, -7), (0, 1)),
        x.repeat(2, 1, 2),
        x.repeat_interleave(2, 1),
        source.repeat_interleave(torch.tensor([2, 0, 1]), 0, output_size=3),
        x.diag_embed(-1, 0, 2),
        torch.block_diag(x, source[0]),
        torch.eye(2, 3, dtype=x.dtype),
        torch.tril_indices(3, 4, 1),
        torch.triu_indices(4, 3, -1),
    ]


def test_the_host_lane_equals_the_jax_definitions():
    compiled = torch.compile(moves, fullgraph=True)
    for seed in range(10):
        random = np.random.default_rng(seed)
        values = [random.normal(0, 9, shape).astype(np.float32) for shape in ((4, 5), (3, 5))]
        indices = [random.integers(5, size=(3, 4)), random.integers(4, size=3), random.random(5) < 0.5]
        arguments = [torch.tensor(array) for array in (*values, *indices)]
        before = torch.stats()
        on_host = moves(*arguments)
        assert torch.stats() == before
        for number, (host, xla) in enumerate(zip(on_host, compiled(*arguments), strict=True)):
            assert (host.tolist(), host.dtype, host.stride()) == (xla.tolist(), xla.dtype, xla.stride()), number


@pytest.mark.parametrize("size", [3, 40000])
@pytest.mark.parametrize("bad", [-1, 40000])
def test_a_write_out_of_range_raises_and_writes_nothing(size, bad):
    x = torch.zeros(size).exp()  # held by XLA
    with pytest.raises(RuntimeError, match=f"index {bad} is out of bounds"):
        x.scatter_(0, torch.tensor([0, bad]), 5.0)
    with pytest.raises(IndexError, match="out of range"):
        x.index_copy_(0, torch.tensor([0, bad]), torch.zeros(2))
    assert set(x.tolist()) == {1}


def test_every_source_of_a_repeated_index_gets_the_gradient():
    x, source = torch.zeros(2, requires_grad=True), torch.tensor([5.0, 6.0], requires_grad=True)
    result = x.scatter(0, torch.tensor([1, 1]), source)
    result.backward(torch.tensor([2.0, 3.0]))
    assert (result.tolist(), x.grad.tolist(), source.grad.tolist()) == ([0, 6], [2, 0], [3, 3])


@pytest.mark.parametrize(
    ("how", "include_self", "x_grad", "source_grad"),
    [
        ("prod", True, [4, 0, 3, 1], [4, 4, 12, 0, 0]),
        ("amax", True, [1 / 3, 0, 0, 1], [1 / 3, 1 / 3, 0, 1, 1]),
        ("amax", False, [0, 0, 0, 1], [1 / 3, 1 / 3, 0, 1, 1]),
    ],
)
def test_reductions_differentiate_at_zeros_and_ties(how, include_self, x_grad, source_grad):
    x, source = (torch.tensor(values, requires_grad=True) for values in ([2.0, 3, 0, 5], [2.0, 2, 0, 4, 3]))
    x.scatter_reduce(0, torch.tensor([0, 0, 1, 1, 2]), source, how, include_self=include_self).backward(torch.ones(4))
    assert x.grad.tolist() == pytest.approx(x_grad)
    assert source.grad.tolist() == pytest.approx(source_grad)


def test_bfloat16_scatter_add_accumulates_in_float32():
    ones = torch.ones(600, dtype=torch.bfloat16)
    assert ones.new_zeros(1).scatter_add(0, torch.zeros(600, dtype=torch.int64), ones).item() == 600


def test_as_strided_scatter_passes_no_gradient_to_what_it_replaced():
    x = torch.zeros(4, requires_grad=True)
    x.as_strided_scatter(torch.ones(2), (2,), (2,), 1).backward(torch.tensor([1.0, 2.0, 3.0, 4.0]))
    assert x.grad.tolist() == [1, 0, 3, 0]


def test_linspace_rounds_as_pytorch_does():
    assert torch.linspace(0, 10, 4, dtype=torch.int64).tolist() == [0, 3, 6, 10]
    assert torch.logspace(0.9, 3.9, 4, dtype=torch.int64).tolist() == [1, 10, 100, 1000]
