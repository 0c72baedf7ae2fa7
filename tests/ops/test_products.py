"""`einsum` and the scaled products. Expected values were measured on PyTorch 2.13."""

import math

import pytest

import tshim as torch


@pytest.mark.parametrize(
    ("equation", "shapes", "strides"),
    [
        ("ij,jk->ki", [(2, 3), (3, 4)], (2, 1)),
        ("bhij,bjhd->bihd", [(2, 3, 4, 5), (2, 5, 3, 6)], (72, 6, 24, 1)),
        ("ij,ij->ji", [(2, 3), (2, 3)], (1, 3)),
        ("ijk->ki", [(4, 5, 6)], (4, 1)),
    ],
)
def test_einsum_has_pytorchs_strides(equation, shapes, strides):
    assert torch.einsum(equation, *(torch.empty(shape, device="meta") for shape in shapes)).stride() == strides


def test_einsum_promotes_only_where_it_multiplies_elementwise():
    single, double = torch.empty(2, device="meta"), torch.empty(2, dtype=torch.float64, device="meta")
    assert torch.einsum("i,i->i", single, double).dtype is torch.float64
    with pytest.raises(RuntimeError, match="expected scalar type Float but found Double"):
        torch.einsum("i,i", single, double)


def test_einsum_gives_a_view_when_it_sums_nothing():
    a = torch.zeros(2, 2)
    torch.einsum("ii->i", a).fill_(1)
    assert a.tolist() == [[1, 0], [0, 1]]


def test_einsum_takes_sublists():
    a, b = torch.tensor([[1, 2], [3, 4]]), torch.tensor([[0, 1], [10, 0]])
    assert torch.einsum(a, [0, 1], b, [1, ...], [..., 0]).tolist() == [[20, 40], [1, 3]]
    with pytest.raises(ValueError, match="valid range"):
        torch.einsum(a, [0, 52])


def test_a_beta_of_zero_drops_nan():
    ones = torch.ones(1, 1, 1)
    assert torch.baddbmm(torch.full((1,), math.nan), ones, ones, beta=0, alpha=2).item() == 2
